import { type EncodedBatch, slicesOf } from '../formats/encoded-batch.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { Ring } from '../support/ring.js';

const CAPACITY = 10_000;
const RETRY_MS = 100;

/** Holds the sink's entries in memory while the spool takes none, since the sink cannot tell its caller to come back. */
export class OverflowBuffer {
  /** Each entry is a batch of its own. */
  readonly #entries = new Ring<EncodedBatch>(CAPACITY);
  #droppedAtEnd = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    /** Throws if the spool takes nothing. */
    private readonly append: (batch: EncodedBatch, pastCap: boolean) => unknown,
    private readonly log: Log,
  ) {}

  get size(): number {
    return this.#entries.size;
  }

  get dropped(): number {
    return this.#entries.dropped + this.#droppedAtEnd;
  }

  /** Keeps entries whose append failed. Past the capacity, the oldest go. */
  hold(batch: EncodedBatch, error: unknown): void {
    const cause = messageOf(error);
    const droppedBefore = this.dropped;
    this.log.write('error', 'records_in_memory', `records wait in memory: ${cause}`, { cause });
    // A copy, since a small buffer keeps the whole of Node's shared pool alive.
    for (const { bytes } of slicesOf(batch, 1)) this.#entries.push({ bytes: Buffer.from(bytes), count: 1 });
    this.#logDrops(this.dropped - droppedBefore, `more than ${CAPACITY} were waiting, and ${cause}`);
    this.#timer ??= setInterval(() => this.retry(), RETRY_MS).unref();
  }

  /** Appends what it holds, in order. Throws what the spool throws. */
  empty({ pastCap = false } = {}): void {
    if (this.size === 0) return;
    for (let oldest = this.#entries.oldest; oldest; oldest = this.#entries.oldest) {
      this.append(oldest, pastCap);
      this.#entries.shift();
    }
    this.#stopRetrying();
    this.log.write('info', 'records_spooled', 'the spool has taken the records that waited in memory');
  }

  retry(): void {
    try {
      this.empty();
    } catch {
      // `hold` has logged the cause, and the timer tries again.
    }
  }

  /** The last try, in which the cap does not count. What still cannot be appended is dropped. */
  close(): void {
    try {
      this.empty({ pastCap: true });
    } catch (error) {
      const count = this.#entries.takeAll().length;
      this.#droppedAtEnd += count;
      this.#logDrops(count, messageOf(error));
    }
    this.#stopRetrying();
  }

  #logDrops(count: number, cause: string): void {
    if (count > 0)
      this.log.write('error', 'records_dropped', `dropped ${count} records, ${this.dropped} in all: ${cause}`, {
        count,
        cause,
      });
  }

  #stopRetrying(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
