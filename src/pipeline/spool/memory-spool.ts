import { randomUUID } from 'node:crypto';
import { type EncodedBatch, LENGTH_BYTES } from '../../formats/encoded-batch.js';
import { type Deferred, deferred } from '../../support/deadline.js';
import type { Refusal } from '../contracts.js';
import { type Backlog, type Chunk, type Spool, segmentBytesFor, type WaitUntilSafe } from './spool.js';

/** Whole batches in one buffer, outside the JavaScript heap. */
interface Segment {
  /** The bytes that were appended before it. */
  start: number;
  buffer: Buffer;
  used: number;
  /** By number, why an item was lost. Whoever may still ask keeps this, and not the buffer. */
  losses: Map<number, string>;
  /** The number after its last item. */
  end: number;
}

/** The spool of a pipeline with no directory. An item is safe only once every exporter has it. */
export class MemorySpool implements Spool {
  end = 0;
  readonly id = randomUUID();
  readonly #segmentBytes: number;
  readonly #segments: Segment[] = [];
  /** For each exporter, the number of its next item, and the bytes that were appended before that. */
  readonly #cursors: Map<string, { next: number; offset: number }>;
  readonly #waiting = new Map<Deferred<void>, number>();
  #appendedBytes = 0;
  #isClosed = false;

  constructor(exporters: readonly string[], maxBytes: number) {
    this.#segmentBytes = segmentBytesFor(maxBytes);
    this.#cursors = new Map(exporters.map((exporter) => [exporter, { next: 0, offset: 0 }]));
  }

  get bytes(): number {
    return this.#appendedBytes - (this.#segments[0]?.start ?? this.#appendedBytes);
  }

  append({ bytes, count }: EncodedBatch): WaitUntilSafe {
    if (this.#isClosed) throw new Error('the pipeline has shut down');
    const segment = this.#segmentFor(bytes.length);
    segment.used += bytes.copy(segment.buffer, segment.used);
    this.#appendedBytes += bytes.length;
    this.end += count;
    segment.end = this.end;
    return this.#waiterFor(this.end - count, this.end, segment.losses);
  }

  backlog(exporter: string): Backlog {
    const { next, offset } = this.#cursorOf(exporter);
    return { items: this.end - next, orphanedItems: 0, bytes: this.#appendedBytes - offset, next };
  }

  async read(exporter: string, aboutBytes: number): Promise<Chunk | undefined> {
    const cursor = this.#cursorOf(exporter);
    const parts: Buffer[] = [];
    const from = cursor.next;
    let to = from;
    let offset = cursor.offset;
    for (const { start, buffer, end } of this.#segments) {
      const partStart = offset;
      for (; to < end && offset - cursor.offset < aboutBytes; to++)
        offset += LENGTH_BYTES + buffer.readUInt32LE(offset - start);
      if (offset > partStart) parts.push(buffer.subarray(partStart - start, offset - start));
    }
    if (to === from) return undefined;
    const acknowledge = (lost: readonly Refusal[]): void => {
      for (const { index, reason } of lost)
        this.#segments.find(({ end }) => from + index < end)?.losses.set(from + index, reason);
      this.#cursors.set(exporter, { next: to, offset });
      this.#release();
    };
    const batch = { bytes: Buffer.concat(parts), count: to - from };
    return { spoolId: this.id, from, to, batch, schema: undefined, isCurrent: true, acknowledge };
  }

  async ready(): Promise<void> {}

  async idle(): Promise<void> {}

  async close(): Promise<void> {
    this.closeNow();
  }

  closeNow(): void {
    this.#isClosed = true;
    this.#segments.length = 0;
    for (const waiter of this.#waiting.keys()) waiter.resolve();
    this.#waiting.clear();
  }

  get #lowestCursor(): number {
    return Math.min(...[...this.#cursors.values()].map(({ next }) => next));
  }

  #cursorOf(exporter: string): { next: number; offset: number } {
    return this.#cursors.get(exporter) as { next: number; offset: number };
  }

  #segmentFor(length: number): Segment {
    const last = this.#segments.at(-1);
    if (last && last.used + length <= last.buffer.length) return last;
    const buffer = Buffer.allocUnsafeSlow(Math.max(this.#segmentBytes, length));
    const segment = { start: this.#appendedBytes, buffer, used: 0, losses: new Map(), end: this.end };
    this.#segments.push(segment);
    return segment;
  }

  /** It gives the same answer before and after the destinations have given theirs. */
  #waiterFor(from: number, to: number, losses: Segment['losses']): WaitUntilSafe {
    return async () => {
      if (this.#lowestCursor < to && !this.#isClosed) {
        const waiter = deferred();
        this.#waiting.set(waiter, to);
        await waiter.promise;
      }
      if (this.#lowestCursor < to) throw new Error('the pipeline shut down before every destination had answered');
      const lost: Refusal[] = [];
      for (let number = from; number < to && losses.size > 0; number++) {
        const reason = losses.get(number);
        if (reason !== undefined) lost.push({ index: number - from, reason });
      }
      return lost;
    };
  }

  /** Frees what every cursor has passed. The last segment stays, to be filled. */
  #release(): void {
    const lowest = this.#lowestCursor;
    while (this.#segments.length > 1 && (this.#segments[0] as Segment).end <= lowest) this.#segments.shift();
    for (const [waiter, to] of this.#waiting) {
      if (to > lowest) continue;
      waiter.resolve();
      this.#waiting.delete(waiter);
    }
  }
}
