import type { Readable } from 'node:stream';
import { HttpError, tooLarge } from './http-error.js';

/** A body up to this size never waits for the large ones. */
const SMALL_BYTES = 256 * 1024;
/** While the bodies under way have more than this together, only the oldest large one is read on. */
const CROWDED_BYTES = 32 * 2 ** 20;

interface Body {
  stream: Readable;
  bytes: number;
  /** Set while it is paused. */
  waiting: NodeJS.Timeout | undefined;
}

const crowded = (): HttpError => new HttpError(503, 'too many large requests are under way');

/**
 * Bounds the memory of the bodies that are being read, over both protocols. It counts the bytes that have come, not
 * those that a header announces, so a slow sender holds no more room than it has filled.
 */
export class BodyBudget {
  /** Oldest first. */
  readonly #large = new Set<Body>();
  #heldBytes = 0;

  constructor(
    private readonly maxBytes: number,
    /** Senders retry a 503 and never a 408, so a body that waits is sent back well before its request times out. */
    private readonly maxWaitMs: number,
  ) {}

  /**
   * Watches a body as its reader takes it, and pauses it while there is no room. Gives the function to call when the
   * bytes are no longer held, which is safe twice. `framingBytes` of the stream are no part of the body.
   */
  meter(stream: Readable, refuse: (error: HttpError) => void, framingBytes = 0): () => void {
    const body: Body = { stream, bytes: 0, waiting: undefined };
    const release = (): void => {
      stream.off('data', count);
      this.#heldBytes -= body.bytes;
      body.bytes = 0;
      this.#resume(body);
      if (this.#large.delete(body)) for (const other of this.#large) if (this.#mayGrow(other)) this.#resume(other);
    };
    const count = (chunk: Buffer): void => {
      body.bytes += chunk.length;
      this.#heldBytes += chunk.length;
      if (body.bytes - framingBytes > this.maxBytes) refuse(tooLarge(this.maxBytes));
      else if (this.#heldBytes > 2 * (CROWDED_BYTES + this.maxBytes)) refuse(crowded());
      else if (body.bytes > SMALL_BYTES) {
        this.#large.add(body);
        if (this.#mayGrow(body)) return;
        stream.pause();
        body.waiting ??= setTimeout(() => refuse(crowded()), this.maxWaitMs);
      }
    };
    stream.on('data', count);
    return release;
  }

  #mayGrow(body: Body): boolean {
    return this.#heldBytes <= CROWDED_BYTES || this.#large.values().next().value === body;
  }

  #resume(body: Body): void {
    if (!body.waiting) return;
    clearTimeout(body.waiting);
    body.waiting = undefined;
    body.stream.resume();
  }
}
