import { setImmediate as nextTurn } from 'node:timers/promises';
import { context, ROOT_CONTEXT } from '@opentelemetry/api';
import { suppressTracing } from '@opentelemetry/core';
import { UNDECODABLE } from '../../formats/avro.js';
import { type EncodedBatch, firstItem, mapItems } from '../../formats/encoded-batch.js';
import { MAX_TIMER_MS } from '../../support/config.js';
import { type Deferred, deferred, TimedOut, unlessAborted } from '../../support/deadline.js';
import { codeOf, ignore, messageOf, retryAfterOf } from '../../support/errors.js';
import type { Level, Log, LogFields } from '../../support/log.js';
import type { LogCode } from '../../support/log-codes.js';
import type { KeySource } from '../admit/identities.js';
import type { Exporter, Offsets, Refusal } from '../contracts.js';
import type { SetAside } from '../set-aside.js';
import type { Chunk, Spool } from '../spool/spool.js';
import type { ItemCodec } from './item-codec.js';
import { readableForm, recode } from './recode.js';
import { checkedRefusals, countByReason } from './refusals.js';

/** Without `batchAgeMs`: how long a few items wait for more, and how many need not wait. */
const LINGER_MS = 20;
const FULL_BATCH_ITEMS = 1000;
const DEFAULT_BATCH_BYTES = 512 * 1024;
const SMALLEST_BATCH_BYTES = 4096;
const EXPORT_TIMEOUT_MS = 30_000;
const BACKOFF_MS = { first: 100, longest: 5000, longestAskedFor: 300_000 } as const;

const UNTRACED = suppressTracing(ROOT_CONTEXT);

/**
 * Takes one kind of item from the spool to one exporter. It batches, sends, retries without end, sets aside what can
 * never be sent, and moves the cursor after the acknowledgement. Its timers do not keep the process alive.
 */
export class Delivery {
  delivered = 0;
  setAside = 0;
  /** Items that this exporter will never get: lost to damage, or refused with nowhere to keep them. */
  lost = 0;
  failures = 0;
  lastError: string | null = null;
  #failuresInARow = 0;
  #failingSince = 0;
  /** When the first item of the batch that is under way, or has failed, was received. */
  #oldestAt: number | undefined;
  /** Since when the oldest item that is in no batch yet has waited, at the most. */
  #waitingSince: number | undefined;
  /** Items below this number do not wait for a fuller batch. */
  #urgentBelow = 0;
  /** Those who wait for the cursor to reach a number. */
  readonly #drains = new Map<Deferred<void>, number>();
  /** A chunk that the destination has answered, and whose refusals could not be set aside yet. */
  #answered: { chunk: Chunk; refusals: Refusal[] } | undefined;
  /** In order: offsets of a source, each with the number before which the spool has all that came before them. */
  #marks: { end: number; offsets: Offsets }[] = [];
  #suspectsUndecodable = false;
  #timer: { handle: NodeJS.Timeout; delayMs: number } | undefined;
  #running: Promise<void> | undefined;
  #attempt: AbortController | undefined;
  /** Shrinks when a batch takes too long, since the same batch would never get through. */
  #batchBytes: number;
  readonly #fullBatchBytes: number;
  #isStopped = false;

  constructor(
    readonly exporter: Exporter,
    private readonly spool: Spool,
    private readonly codec: ItemCodec,
    /** Only entries are set aside, and only with a directory. */
    private readonly setAsideFiles: SetAside | undefined,
    private readonly log: Log,
    private readonly firstFormatKey: KeySource | undefined,
  ) {
    this.#fullBatchBytes = Math.max(SMALLEST_BATCH_BYTES, Number(exporter.batchBytes) || DEFAULT_BATCH_BYTES);
    this.#batchBytes = this.#fullBatchBytes;
  }

  get backlog(): number {
    return this.spool.backlog(this.exporter.id).items;
  }

  get oldestMs(): number {
    if (this.backlog === 0) return 0;
    if (this.#oldestAt !== undefined) return Math.max(0, Date.now() - this.#oldestAt);
    return Math.round(performance.now() - (this.#waitingSince ?? performance.now()));
  }

  get isSending(): boolean {
    return this.#running !== undefined;
  }

  get failing(): boolean {
    return this.#failuresInARow > 0;
  }

  get failingMs(): number {
    return this.failing ? Math.round(performance.now() - this.#failingSince) : 0;
  }

  /** There may be more to read. */
  wake(): void {
    this.#waitingSince ??= performance.now();
    if (this.#running || this.failing) return;
    if (this.exporter.batchAgeMs === undefined) this.#startWithin(LINGER_MS);
    else this.#startWithin(this.#dueInMs());
  }

  /** The spool now has all that came before these offsets. The exporter hears of it with the batch that gets there. */
  mark(offsets: Offsets): void {
    const { end } = this.spool;
    const same = this.#marks.at(-1)?.end === end ? this.#marks.pop() : undefined;
    this.#marks.push({ end, offsets: new Map([...(same?.offsets ?? []), ...offsets]) });
  }

  /** What the spool has now does not wait for a fuller batch. A backoff still holds. */
  hurry(): void {
    this.#urgentBelow = this.spool.end;
    if (!this.failing) void this.#start();
  }

  /** Starts now, even during a backoff. Resolves when the present backlog is gone or an attempt has failed. */
  tryNow(): Promise<void> {
    this.#urgentBelow = this.spool.end;
    return this.#start();
  }

  /** Resolves when the present backlog is gone, the signal aborts, or the delivery stops. */
  async drain(signal: AbortSignal): Promise<void> {
    if (this.#isStopped) return;
    const drained = deferred();
    this.#drains.set(drained, this.spool.end);
    this.#endDrains();
    void this.tryNow();
    await unlessAborted(drained.promise, signal).catch(ignore);
    this.#drains.delete(drained);
  }

  /** Gives up the attempt in flight. It is retried later. */
  interrupt(): void {
    this.#attempt?.abort(new Error('the deadline passed before the destination answered'));
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer?.handle);
    this.interrupt();
    await this.#running;
    for (const drained of this.#drains.keys()) drained.resolve();
  }

  /** How long the backlog may still wait for more items. */
  #dueInMs(): number {
    const { items, orphanedItems, bytes, next } = this.spool.backlog(this.exporter.id);
    const { batchAgeMs } = this.exporter;
    if (items === 0) return Infinity;
    if (orphanedItems > 0 || next < this.#urgentBelow) return 0;
    if (batchAgeMs === undefined) return items >= FULL_BATCH_ITEMS ? 0 : LINGER_MS;
    if (bytes >= this.#fullBatchBytes) return 0;
    return Math.max(0, (this.#waitingSince ?? 0) + batchAgeMs - performance.now());
  }

  /** A timer that is set already stays, unless the items are due now. */
  #startWithin(delayMs: number): void {
    if (this.#isStopped || delayMs === Infinity) return;
    if (this.#timer && (delayMs > 0 || this.#timer.delayMs === 0)) return;
    clearTimeout(this.#timer?.handle);
    this.#timer = { handle: setTimeout(() => this.#start(), Math.min(delayMs, MAX_TIMER_MS)).unref(), delayMs };
  }

  #start(): Promise<void> {
    clearTimeout(this.#timer?.handle);
    this.#timer = undefined;
    this.#running ??= context.with(UNTRACED, () => this.#run());
    return this.#running;
  }

  async #run(): Promise<void> {
    // Lets the caller finish first, and store this promise.
    await undefined;
    let backoffMs: number | undefined;
    try {
      let isDue = this.backlog > 0;
      while (isDue && !this.#isStopped) {
        // An exporter that answers without I/O must not keep the event loop from its turn.
        await Promise.all([this.#deliverNext(), nextTurn()]);
        isDue = this.#dueInMs() === 0;
      }
    } catch (error) {
      backoffMs = this.#failed(error);
    }
    this.#running = undefined;
    if (this.backlog === 0) {
      this.#waitingSince = undefined;
      // Another process may have delivered what this one failed on.
      this.#failuresInARow = 0;
      this.#endDrains();
    } else this.#startWithin(backoffMs ?? this.#dueInMs());
  }

  async #deliverNext(): Promise<void> {
    const attempt = new AbortController();
    this.#attempt = attempt;
    try {
      this.#answered ??= await this.#sendNext(attempt);
      if (this.#answered) await this.#finish(this.#answered, attempt.signal);
      this.#answered = undefined;
    } finally {
      this.#attempt = undefined;
    }
    this.#oldestAt = undefined;
    if (this.failing) this.#write('info', 'export_recovered', `is delivering ${this.codec.kind} again`);
    this.#failuresInARow = 0;
    this.#endDrains();
  }

  /** Gives the chunk with those of its items that the exporter will never get. */
  async #sendNext(attempt: AbortController): Promise<{ chunk: Chunk; refusals: Refusal[] } | undefined> {
    const chunk = await unlessAborted(this.spool.read(this.exporter.id, this.#batchBytes), attempt.signal);
    if (!chunk || chunk.batch.count === 0) return chunk && { chunk, refusals: [] };
    if (chunk.to === this.spool.end) this.#waitingSince = undefined;
    if (chunk.isCurrent && !this.#suspectsUndecodable)
      return { chunk, refusals: await this.#export(chunk, chunk.batch, attempt) };

    const { batch, places, undecodable } = await recode(this.codec, chunk.batch, chunk.schema, this.firstFormatKey);
    const refused = batch.count > 0 ? await this.#export(chunk, batch, attempt) : [];
    this.#suspectsUndecodable = false;
    const refusals = refused.map(({ index, reason }) => ({ index: places[index] as number, reason }));
    return { chunk, refusals: [...undecodable, ...refusals] };
  }

  async #export({ spoolId, from, to }: Chunk, batch: EncodedBatch, attempt: AbortController): Promise<Refusal[]> {
    const { signal } = attempt;
    signal.throwIfAborted();
    const began = performance.now();
    const timer = setTimeout(() => attempt.abort(new TimedOut(EXPORT_TIMEOUT_MS)), EXPORT_TIMEOUT_MS).unref();
    try {
      this.#oldestAt = this.#timeOfFirst(batch);
      const position = { spool: spoolId, index: from, count: to - from };
      const reached = spoolId === this.spool.id ? this.#marks.filter(({ end }) => end <= to) : [];
      const given =
        reached.length > 0 ? { offsets: new Map(reached.flatMap(({ offsets }) => [...offsets])) } : undefined;
      const answer = await unlessAborted(
        this.exporter.export(this.codec.toBatch(batch), { signal, position, ...given }),
        signal,
      );
      const last = reached.at(-1);
      this.#marks = this.#marks.slice(last ? this.#marks.indexOf(last) + 1 : 0);
      if (performance.now() - began < EXPORT_TIMEOUT_MS / 4)
        this.#batchBytes = Math.min(this.#fullBatchBytes, this.#batchBytes * 2);
      return checkedRefusals(answer, batch);
    } finally {
      clearTimeout(timer);
    }
  }

  #timeOfFirst(batch: EncodedBatch): number | undefined {
    try {
      return this.codec.timeOf(firstItem(batch)) || undefined;
    } catch {
      // Only a statistic needs it. If the exporter cannot read the item either, it is set aside.
      return undefined;
    }
  }

  /** Moves the cursor, once what the exporter did not get is kept in a file or counted as lost. */
  async #finish({ chunk, refusals }: { chunk: Chunk; refusals: Refusal[] }, signal: AbortSignal): Promise<void> {
    const { kind } = this.codec;
    let lost: Refusal[] = [];
    if (chunk.batch.count === 0) {
      this.#lose(chunk.to - chunk.from, `the spool ${chunk.spoolId} is damaged, or a part of it was removed`);
    } else if (refusals.length > 0 && this.setAsideFiles) {
      const items = mapItems(chunk.batch, (item) => item);
      const entries = refusals.map(({ index }) =>
        readableForm(this.codec, items[index] as Buffer, chunk.schema, this.firstFormatKey),
      );
      const { path, sync } = this.setAsideFiles.keep(this.exporter.id, entries);
      await unlessAborted(sync(), signal);
      this.setAside += refusals.length;
      const fix = `They are set aside in ${path}; "verdictlog ship" sends them again`;
      for (const [cause, count] of countByReason(refusals))
        this.#write('error', 'export_refused', `refused ${count} ${kind} (${cause}). ${fix}`, { count, cause, path });
    } else if (refusals.length > 0) {
      lost = refusals;
      for (const [cause, count] of countByReason(lost)) this.#lose(count, cause);
    }
    this.delivered += chunk.batch.count - refusals.length;
    chunk.acknowledge(lost);
  }

  #endDrains(): void {
    if (this.#drains.size === 0) return;
    const { orphanedItems, next } = this.spool.backlog(this.exporter.id);
    for (const [drained, end] of this.#drains) if (orphanedItems === 0 && next >= end) drained.resolve();
  }

  #lose(count: number, cause: string): void {
    this.lost += count;
    this.#write('error', 'export_lost', `lost ${count} ${this.codec.kind}: ${cause}`, { count, cause });
  }

  /** Gives the time to wait, with jitter so that many processes do not return at once. */
  #failed(error: unknown): number {
    if (this.#isStopped) return 0;
    if (error instanceof TimedOut) this.#batchBytes = Math.max(SMALLEST_BATCH_BYTES, this.#batchBytes / 4);
    // Checking every failed batch would cost the application time all through an outage.
    if (codeOf(error) === UNDECODABLE) this.#suspectsUndecodable = true;
    if (!this.failing) this.#failingSince = performance.now();
    this.failures++;
    this.lastError = `${this.#answered ? 'what it refused cannot be set aside: ' : ''}${messageOf(error)}`;
    const { backlog, lastError: cause } = this;
    this.#write('warn', 'export_failed', `failed, and holds ${backlog} ${this.codec.kind} to retry: ${cause}`, {
      backlog,
      cause,
    });
    const ownMs = Math.min(BACKOFF_MS.longest, BACKOFF_MS.first * 2 ** this.#failuresInARow++);
    const askedMs = Math.min(BACKOFF_MS.longestAskedFor, retryAfterOf(error) ?? 0);
    return Math.max(ownMs * (0.75 + Math.random() / 4), askedMs);
  }

  #write(level: Level, code: LogCode, message: string, fields?: LogFields): void {
    const { id } = this.exporter;
    this.log.write(level, code, `exporter "${id}" ${message}`, { exporter: id, kind: this.codec.kind, ...fields });
  }
}
