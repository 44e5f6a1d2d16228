import { setImmediate as nextTurn } from 'node:timers/promises';
import { context, ROOT_CONTEXT } from '@opentelemetry/api';
import { suppressTracing } from '@opentelemetry/core';
import { firstItem } from '../formats/items.js';
import { deferred, TimedOut, unlessAborted } from '../support/deadline.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Exporter, Refusal } from './contracts.js';
import type { Lane } from './lanes.js';
import { type Chunk, READ_BYTES, type Reader } from './spool/reader.js';
import type { Range } from './spool/spool.js';

/** How long a few items wait for company when nobody waits for them. */
const LINGER_MS = 20;
const FULL_BATCH = 1000;
const SMALLEST_BATCH_BYTES = 4096;
const EXPORT_TIMEOUT_MS = 30_000;
const BACKOFF_MS = { first: 100, longest: 5000 } as const;

const UNTRACED = suppressTracing(ROOT_CONTEXT);

interface Waiter extends Range {
  reader: Reader;
  resolve(): void;
  reject(error: Error): void;
}

/**
 * The one delivery loop: it batches, sends, retries without end, and moves the cursor after the acknowledgement.
 * Its timers do not keep the process alive.
 */
export class Delivery<Item> {
  delivered = 0;
  setAside = 0;
  /** Items that this exporter will never get: lost to damage, or refused with nowhere to keep them. */
  lost = 0;
  failures = 0;
  lastError: string | null = null;
  #failuresInARow = 0;
  #failingSince = 0;
  /** The time of the first item of the batch that is under way, or has failed. */
  #oldestAt: number | undefined;
  /** Adopted spools, oldest first, and then the pipeline's own, so that a session's older records go first. */
  readonly #readers: Reader[];
  readonly #waiters = new Set<Waiter>();
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;
  #attempt: AbortController | undefined;
  /** Shrinks when a batch takes too long, since the same batch would never get through. */
  #batchBytes: number;
  readonly #fullBatchBytes: number;
  #hurried = false;
  #stopped = false;

  constructor(
    private readonly exporter: Exporter,
    private readonly own: Reader,
    private readonly lane: Lane<Item>,
    private readonly log: Log,
    private readonly onFinished: (reader: Reader) => void,
  ) {
    this.#readers = [own];
    this.#fullBatchBytes = Math.max(SMALLEST_BATCH_BYTES, Number(exporter.batchBytes) || READ_BYTES);
    this.#batchBytes = this.#fullBatchBytes;
  }

  get backlog(): number {
    return this.#readers.reduce((sum, reader) => sum + reader.backlog, 0);
  }

  get oldestMs(): number {
    return this.backlog > 0 && this.#oldestAt !== undefined ? Math.max(0, Date.now() - this.#oldestAt) : 0;
  }

  get failing(): boolean {
    return this.#failuresInARow > 0;
  }

  get failingMs(): number {
    return this.failing ? Math.round(performance.now() - this.#failingSince) : 0;
  }

  adopt(reader: Reader): void {
    this.#readers.splice(-1, 0, reader);
    this.wake();
  }

  /** There is more to read. */
  wake(): void {
    this.#startAfter(LINGER_MS);
  }

  /** Starts now, even during a backoff. Resolves when the backlog is gone or an attempt has failed. */
  hurry(): Promise<void> {
    this.#hurried = true;
    return this.#start();
  }

  /** Resolves when the exporter has these items of the pipeline's own spool. Rejects if one of them is lost. */
  acknowledged(range: Range): Promise<void> {
    const passed = this.#passed(this.own, range);
    if (!this.failing) void this.#start();
    return passed;
  }

  /** Resolves when the present backlog is gone, the signal aborts, or the loop stops. */
  async drain(signal: AbortSignal): Promise<void> {
    const marks = this.#readers.map((reader) => this.#passed(reader, { from: Infinity, to: reader.spool.end }, signal));
    void this.#start();
    await Promise.allSettled(marks);
  }

  /** Gives up the attempt in flight. It is retried later. */
  interrupt(): void {
    this.#attempt?.abort(new Error('the deadline passed before the destination answered'));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    this.interrupt();
    await this.#running;
    for (const waiter of this.#waiters)
      waiter.reject(new Error(`the pipeline shut down before "${this.exporter.id}" answered`));
  }

  #passed(reader: Reader, range: Range, signal?: AbortSignal): Promise<void> {
    if (reader.index >= range.to) return Promise.resolve();
    if (this.#stopped) return Promise.reject(new Error('the pipeline has shut down'));
    const { promise, ...settle } = deferred();
    const waiter: Waiter = { ...range, reader, ...settle };
    this.#waiters.add(waiter);
    return (signal ? unlessAborted(promise, signal) : promise).finally(() => this.#waiters.delete(waiter));
  }

  #startAfter(delayMs: number): void {
    if (this.#running || this.#timer || this.#stopped) return;
    this.#timer = setTimeout(() => this.#start(), delayMs).unref();
  }

  #start(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#running ??= context.with(UNTRACED, () => this.#run());
    return this.#running;
  }

  async #run(): Promise<void> {
    // Lets the caller finish first, and store this promise.
    await undefined;
    let delayMs = LINGER_MS;
    try {
      do {
        const reader = this.#readers.find(({ backlog }) => backlog > 0);
        if (!reader || this.#stopped) break;
        // An exporter that answers without I/O must not keep the event loop from its turn.
        await Promise.all([this.#deliverFrom(reader), nextTurn()]);
      } while (this.#hurried || this.#waiters.size > 0 || this.backlog >= FULL_BATCH);
    } catch (error) {
      delayMs = this.#failed(error);
    }
    this.#running = undefined;
    this.#hurried = false;
    if (this.backlog > 0) this.#startAfter(delayMs);
    else this.#oldestAt = undefined;
  }

  async #deliverFrom(reader: Reader): Promise<void> {
    const chunk = reader.read(this.#batchBytes);
    if (chunk.items.length === 0)
      this.#lose(reader, chunk, `the spool ${reader.spool.store.id} is damaged, or a part of it was removed`);
    else await this.#send(reader, chunk);
    try {
      reader.commit(chunk);
    } finally {
      for (const waiter of this.#waiters) if (waiter.reader === reader && waiter.to <= reader.index) waiter.resolve();
      if (reader !== this.own && reader.backlog === 0) {
        this.#readers.splice(this.#readers.indexOf(reader), 1);
        this.onFinished(reader);
      }
    }
  }

  async #send(reader: Reader, chunk: Chunk): Promise<void> {
    const [attempt, began] = [new AbortController(), performance.now()];
    this.#attempt = attempt;
    this.#oldestAt = this.lane.timeOf(this.lane.decode(firstItem(chunk.items))[0] as Item);
    const timer = setTimeout(() => attempt.abort(new TimedOut(EXPORT_TIMEOUT_MS)), EXPORT_TIMEOUT_MS).unref();
    try {
      const { signal } = attempt;
      const position = { spool: reader.spool.store.id, index: chunk.from };
      const sending = this.exporter.export(this.lane.batch(chunk.items), { signal, position });
      const result = await unlessAborted(sending, signal);
      const refusals: readonly Refusal[] = Array.isArray(result) ? result : [];
      if (refusals.length > 0) this.#refused(reader, chunk, refusals);
      this.delivered += chunk.to - chunk.from - refusals.length;
    } finally {
      clearTimeout(timer);
      this.#attempt = undefined;
    }
    if (this.failing) this.#write('info', 'recovered', `is delivering ${this.lane.noun} again`);
    this.#failuresInARow = 0;
    if (performance.now() - began < EXPORT_TIMEOUT_MS / 4)
      this.#batchBytes = Math.min(this.#fullBatchBytes, this.#batchBytes * 2);
  }

  #refused(reader: Reader, chunk: Chunk, refusals: readonly Refusal[]): void {
    const indexes = new Set(refusals.map(({ index }) => index));
    const place = this.lane.setAside(
      this.exporter.id,
      this.lane.decode(chunk.items).filter((_, index) => indexes.has(index)),
    );
    if (place === undefined) {
      for (const { index, reason } of refusals)
        this.#lose(reader, { from: chunk.from + index, to: chunk.from + index + 1 }, reason);
      return;
    }
    this.setAside += refusals.length;
    const what = `${refusals.length} ${this.lane.noun} (${refusals[0]?.reason})`;
    this.#write(
      'error',
      'refused',
      `refused ${what}. They are set aside in ${place}; "verdictlog ship" sends them again`,
    );
  }

  #lose(reader: Reader, { from, to }: Range, cause: string): void {
    this.lost += to - from;
    const message = `lost ${to - from} ${this.lane.noun}: ${cause}`;
    this.#write('error', 'lost', message);
    for (const waiter of this.#waiters) {
      if (waiter.reader === reader && waiter.from < to && from < waiter.to) waiter.reject(new Error(message));
    }
  }

  /** Gives the time to wait, with jitter so that many processes do not return at once. */
  #failed(error: unknown): number {
    if (this.#stopped) return 0;
    if (error instanceof TimedOut) this.#batchBytes = Math.max(SMALLEST_BATCH_BYTES, this.#batchBytes / 4);
    if (!this.failing) this.#failingSince = performance.now();
    this.failures++;
    this.lastError = messageOf(error);
    this.#write('warn', 'failed', `failed, and holds ${this.backlog} ${this.lane.noun} to retry: ${this.lastError}`);
    return Math.min(BACKOFF_MS.longest, BACKOFF_MS.first * 2 ** this.#failuresInARow++) * (0.75 + Math.random() / 4);
  }

  #write(level: 'info' | 'warn' | 'error', topic: string, message: string): void {
    this.log.write(
      level,
      `${topic} ${this.lane.noun} ${this.exporter.id}`,
      `exporter "${this.exporter.id}" ${message}`,
    );
  }
}
