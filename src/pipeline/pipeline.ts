import { join, resolve } from 'node:path';
import type { MalformedRecord } from '../../processors/projection/record.js';
import { type EncodedBatch, packJson } from '../formats/encoded-batch.js';
import type { Notice } from '../record/notice.js';
import type { RawSpan, SpanData } from '../record/span.js';
import type { Entry } from '../record/types.js';
import { within } from '../support/deadline.js';
import { ignore, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import {
  Acknowledgement,
  ignoringFailure,
  type Loss,
  rejectingOnLoss,
  type WaitForLosses,
  waitForAll,
  waitForDestinations,
} from './acknowledgement.js';
import type { KeySource } from './admit/identities.js';
import { cannotUseDirectory } from './admit/identities.js';
import type { EncodedItems } from './admit/items.js';
import { type Admitted, processAndEncode, processNotices } from './admit/process.js';
import type { FoundRecords, Sanitizer } from './admit/sanitizer.js';
import { type Exporter, isTrusted, type Offsets } from './contracts.js';
import { DecisionCounts, type DecisionLabels } from './decision-counts.js';
import { closeExporters, openExporters } from './delivery/exporters.js';
import type { ItemKind } from './delivery/item-codec.js';
import { Ending } from './ending.js';
import { DEFAULT_CAPS, type PipelineSettings } from './options.js';
import { OverflowBuffer } from './overflow-buffer.js';
import { appendTo, checkCap, drain, openRoute, type Route } from './route.js';
import { SetAside } from './set-aside.js';
import { SpoolUnavailable, type WaitUntilSafe } from './spool/spool.js';
import { type Deadline, exporterStats, type FlushResult, flushResult, type PipelineStats } from './stats.js';
import { Watch, type Watched } from './watch/watch.js';

const FLUSH_MS = 10_000;
const SHUTDOWN_MS = 5000;
/** The start waits this long for the first search for orphans, so that `stats()` is right at once in the usual case. */
const FIRST_SEARCH_MS = 250;
/** Only an append can tell that a disk has room again, and none comes while a load balancer keeps senders away. */
const FAILURE_MEMORY_MS = 10_000;

/** What a pipeline shares with others of its process, and what it knows of them. */
export interface Surroundings
  extends Pick<Watched, 'name'>,
    Partial<Pick<Watched, 'isService' | 'hasPredecessor' | 'siblings'>> {
  sanitizer: Sanitizer;
  log: Log;
  /**
   * Keys the identities that wait in a spool of format 1, which does not mark the salted ones. So those are keyed too: the
   * key's holder can still find them, while an unsalted one that shipped as it is would confirm a guess.
   */
  firstFormatKey?: KeySource | undefined;
  /** The ids that other pipelines of this process serve in the same directory. */
  siblingExporters?: readonly string[];
  /** Hears of each decision that is counted. */
  onDecision?(labels: DecisionLabels, count: number): void;
}

export type Settings = Pick<PipelineSettings, 'directory' | 'spool' | 'processors' | 'exporters' | 'watch'>;

/** Takes sanitized entries and spans through the processors into the spools. The sink, receivers and `ship` all end here. */
export class Pipeline {
  readonly name: string;
  readonly sanitizer: Sanitizer;
  /** Of the entries that the processors have left, since a processor may be there to hide a name. */
  readonly decisions: DecisionCounts;
  /** Exists if an exporter takes notices, or gaps are to be judged. */
  readonly watch: Watch | undefined;
  readonly #log: Log;
  readonly #directory: string | undefined;
  readonly #records: Route;
  /** Each of these two exists only if an exporter takes that kind. */
  readonly #spans: Route | undefined;
  readonly #notices: Route | undefined;
  readonly #overflow: OverflowBuffer;
  readonly #setAside: SetAside | undefined;
  readonly #ending: Ending;
  readonly #counts = { accepted: 0, refused: 0, filtered: 0, setAside: 0, dropped: 0 };
  readonly #spanCounts = { accepted: 0, dropped: 0, attributesRemoved: 0 };
  /** Exporter ids that need no report of stranded records: reported already, or served by a sibling pipeline. */
  readonly #explainedExporters: Set<string>;
  /** When it last failed to take records, or -Infinity if it has taken some since. */
  failedAt = -Infinity;

  /** Rejects with `ConfigError` on a directory that cannot be written, and with what an exporter's `open` throws. */
  static async open(settings: Settings, surroundings: Surroundings): Promise<Pipeline> {
    const directory = settings.directory === false ? undefined : resolve(settings.directory);
    await openExporters(settings.exporters, directory, surroundings.log);
    const routes: Route[] = [];
    try {
      const pipeline = new Pipeline(settings, surroundings, directory, routes);
      await within(Promise.all(routes.map(({ spool }) => spool.ready())), FIRST_SEARCH_MS).catch(ignore);
      return pipeline;
    } catch (error) {
      await Promise.all([closeExporters(settings.exporters), ...routes.map(({ spool }) => spool.close())]);
      throw directory ? cannotUseDirectory(directory, error) : error;
    }
  }

  /** It adds each route to `routes` as it opens, so that the caller can close them if a later one fails. */
  private constructor(
    private readonly settings: Settings,
    surroundings: Surroundings,
    directory: string | undefined,
    routes: Route[],
  ) {
    const { name, sanitizer, log, firstFormatKey, siblingExporters = [] } = surroundings;
    this.name = name;
    this.sanitizer = sanitizer;
    this.decisions = new DecisionCounts(surroundings.onDecision);
    this.#log = log;
    this.#directory = directory;
    this.#explainedExporters = new Set(siblingExporters);
    this.#setAside = directory ? new SetAside(join(directory, 'set-aside')) : undefined;
    const caps = DEFAULT_CAPS[directory ? 'disk' : 'memory'];
    const open = (kind: ItemKind, exporters: Settings['exporters'], maxBytes: number): Route => {
      const setAside = kind === 'records' ? this.#setAside : undefined;
      const onSearched = (): void => this.#reportStranded();
      routes.push(openRoute({ kind, exporters, directory, maxBytes, setAside, log, firstFormatKey, onSearched }));
      return routes.at(-1) as Route;
    };
    const { exporters, spool } = settings;
    const spanTakers = exporters.filter(({ takesSpans }) => takesSpans);
    const noticeTakers = exporters.filter(({ takesNotices }) => takesNotices);
    this.#records = open('records', exporters, spool.maxBytes ?? caps.maxBytes);
    if (spanTakers.length > 0) this.#spans = open('spans', spanTakers, spool.maxSpanBytes ?? caps.maxSpanBytes);
    if (noticeTakers.length > 0) this.#notices = open('notices', noticeTakers, caps.maxNoticeBytes);
    this.#overflow = new OverflowBuffer((batch, pastCap) => this.#appendRecords(batch, pastCap), log);
    if (this.#notices || settings.watch.wholeSessions) {
      const publish = (notices: readonly Notice[]): boolean => this.#publish(notices);
      const { isService = false, hasPredecessor = false, siblings = () => [] } = surroundings;
      const watched = { name, isService, hasPredecessor, siblings, stats: () => this.stats(), publish };
      this.watch = new Watch(settings.watch, watched, log);
    }
    this.#ending = new Ending({ routes, exporters, overflow: this.#overflow, watch: this.watch, directory, log });
    this.watch?.look();
  }

  get takesSpans(): boolean {
    return this.#spans !== undefined;
  }

  /** If not, `acceptEncoded` serves. */
  get readsEntries(): boolean {
    return this.settings.processors.length > 0 || this.watch !== undefined;
  }

  /** Whether a batch is always taken or refused whole. Only then can no sender's items cost another's anything. */
  get takesBatchWhole(): boolean {
    return Boolean(this.#directory) && this.settings.processors.every(isTrusted);
  }

  /** False at the cap, and from a failed append until one succeeds or a while has passed. */
  get isTaking(): boolean {
    try {
      this.checkRoom();
      return performance.now() - this.failedAt >= FAILURE_MEMORY_MS;
    } catch {
      return false;
    }
  }

  /** Throws `SpoolUnavailable` at the cap and, in memory, while a destination is failing. */
  checkRoom(): void {
    checkCap(this.#records);
    const failing = this.#directory ? undefined : this.#records.deliveries.find((delivery) => delivery.failing);
    if (!failing) return;
    const { exporter, lastError } = failing;
    throw new SpoolUnavailable(`there is no directory, and exporter "${exporter.id}" is failing: ${lastError}`);
  }

  /** The pipeline has taken all that a source had before these offsets. */
  mark(offsets: Offsets): void {
    for (const delivery of this.#records.deliveries) {
      const { exporter } = delivery;
      if (exporter.storedOffsets)
        delivery.mark(new Map([...offsets].map(([name, offset]) => [this.#nameFor(exporter, name), offset])));
    }
  }

  /** For each exporter that keeps count, the offset that it has for each of these names. */
  storedOffsets(names: readonly string[]): Promise<number[]>[] {
    const ask = async (exporter: Exporter): Promise<number[]> => {
      const stored = await exporter.storedOffsets?.();
      return names.map((name) => stored?.get(this.#nameFor(exporter, name)) ?? 0);
    };
    return this.settings.exporters.filter((exporter) => exporter.storedOffsets).map(ask);
  }

  /** Two pipelines may fill one destination from one source, each through a filter of its own. */
  #nameFor({ id }: Exporter, source: string): string {
    return `${this.name}/${id} ${source}`;
  }

  /** Whether an exporter is at work, with at least so many records still to go. */
  isBehind(records: number): boolean {
    return this.#records.deliveries.some(
      ({ isSending, failing, backlog }) => isSending && !failing && backlog >= records,
    );
  }

  /**
   * For a sender that can try again. It throws `SpoolUnavailable`, or its result rejects, if the sender should.
   * Otherwise the result gives the entries that no retry would help.
   */
  accept(entries: readonly Entry[], spans: readonly SpanData[] = []): Acknowledgement<Loss[]> {
    const admitted = processAndEncode(this.settings.processors, { entries, spans: this.takesSpans ? spans : [] });
    // In this order, a file for failed entries that cannot be written makes no duplicates of the others.
    const waitForFailed = this.#keepFailed(admitted);
    const waitForRecords = this.#spoolRecords(admitted.records);
    const waitForSpans = this.#spoolSpans(admitted);
    this.#count(entries, admitted);
    return new Acknowledgement(waitForAll(waitForRecords, waitForFailed, waitForSpans));
  }

  /** As `accept`, for a pipeline that does not read entries. */
  acceptEncoded({ records, spans, decisions }: EncodedItems): Acknowledgement<Loss[]> {
    const waitForRecords = this.#spoolRecords(records);
    const waitForSpans = this.#spoolSpans({ spans });
    this.#counts.accepted += records.count;
    for (const { labels, count } of decisions) this.decisions.add(labels, count);
    return new Acknowledgement(waitForAll(waitForRecords, waitForSpans));
  }

  /**
   * For the application, which cannot be told to come back. It never throws, and holds the entries in memory while
   * the spool takes none. Its result rejects unless every entry is safe and on its way.
   */
  offer(entries: readonly Entry[], spans: readonly SpanData[] = []): Acknowledgement {
    const admitted = processAndEncode(this.settings.processors, { entries, spans });
    this.#count(entries, admitted);
    this.#spoolSpans(admitted);
    const { records, failure } = admitted;
    if (failure) this.#keepFailedOrDrop(admitted);
    try {
      const waitForRecords = this.#spoolRecords(admitted.records);
      return failure?.entries.length
        ? Acknowledgement.refused(new Error(failure.cause))
        : new Acknowledgement(rejectingOnLoss(waitForRecords));
    } catch (error) {
      if (this.#ending.hasEnded) this.#drop(records.count, messageOf(error));
      else this.#overflow.hold(records, error);
      return Acknowledgement.refused(error);
    }
  }

  /** Offers the records on a span that are no copies and, if it is sampled, the span. */
  offerSpan(raw: RawSpan, sampled: boolean): void {
    const found: FoundRecords = { entries: [], malformed: [] };
    const span = this.sanitizer.span(raw, found);
    for (const error of found.malformed) this.refuse(error, `on span ${span.spanId}`);
    this.#spanCounts.attributesRemoved += span.droppedAttributes - raw.droppedAttributes;
    this.offer(found.entries, sampled && this.#spans ? [span] : []);
  }

  /** Counts and logs a record that is malformed. */
  refuse({ message: cause }: MalformedRecord, place: string): void {
    this.countRefusal();
    this.#log.write('error', 'input_refused', `refused a record ${place}: ${cause}`, { place, cause, count: 1 });
  }

  /** For something that was meant for this pipeline, and that its reader has refused and logged. */
  countRefusal(): void {
    this.#counts.refused++;
  }

  /** For records that were lost before a receiver could read them. */
  countDrops(count: number): void {
    this.#counts.dropped += count;
  }

  dropSpans(count: number, cause: string): void {
    this.#spanCounts.dropped += count;
    this.#log.write('warn', 'spans_dropped', `dropped ${count} spans, ${this.#spanCounts.dropped} in all: ${cause}`, {
      count,
      cause,
    });
  }

  async flush({ timeoutMs = FLUSH_MS }: Deadline = {}): Promise<FlushResult> {
    await this.#ending.flush(timeoutMs);
    return flushResult(this.stats());
  }

  /** Waits without end until the records so far are delivered, or the pipeline shuts down. It keeps no process alive. */
  deliverRecords(): Promise<void> {
    return drain(this.#records, new AbortController().signal);
  }

  async shutdown({ timeoutMs = SHUTDOWN_MS }: Deadline = {}): Promise<FlushResult> {
    await this.#ending.shutdown(timeoutMs);
    return flushResult(this.stats());
  }

  stats(): PipelineStats {
    const { spool, maxBytes } = this.#records;
    return {
      ...this.#counts,
      ...this.sanitizer.counts,
      waiting: this.#overflow.size,
      dropped: this.#counts.dropped + this.#overflow.dropped,
      gaps: this.watch?.sequences.counts.gaps ?? 0,
      conflicts: this.watch?.sequences.counts.conflicts ?? 0,
      spoolBytes: spool.bytes,
      capBytes: maxBytes,
      spans: { ...this.#spanCounts, spoolBytes: this.#spans?.spool.bytes ?? 0, capBytes: this.#spans?.maxBytes ?? 0 },
      exporters: exporterStats(this.#records.deliveries, this.#spans?.deliveries, this.#notices?.deliveries),
      unreadableSpools: spool.orphans?.unreadable.size ?? 0,
      stranded: Object.fromEntries(spool.orphans?.stranded ?? []),
    };
  }

  #count(given: readonly Entry[], { entries, records, failure }: Admitted): void {
    for (const entry of entries) this.decisions.addEntry(entry);
    this.#counts.accepted += given.length;
    this.#counts.filtered += Math.max(0, given.length - records.count - (failure?.entries.length ?? 0));
    this.watch?.see(given);
  }

  /** Appends behind whatever waits in memory. Throws `SpoolUnavailable`. */
  #spoolRecords(records: EncodedBatch): WaitForLosses | undefined {
    if (records.count === 0) return undefined;
    this.#overflow.empty();
    const waitUntilSafe = this.#appendRecords(records, false);
    // On a disk nothing is lost before it is safe, so there is no need to keep the ids.
    if (this.#directory) return waitUntilSafe as () => Promise<never[]>;
    return waitForDestinations(this.#records, waitUntilSafe, records);
  }

  #appendRecords(batch: EncodedBatch, pastCap: boolean): WaitUntilSafe {
    if (!pastCap && !this.#ending.hasEnded) checkCap(this.#records);
    try {
      const waitUntilSafe = appendTo(this.#records, batch);
      this.failedAt = -Infinity;
      return waitUntilSafe;
    } catch (error) {
      this.failedAt = performance.now();
      throw error;
    }
  }

  /** No fault of spans ever keeps a record from being acknowledged. */
  #spoolSpans({ spans, failure }: Pick<Admitted, 'spans' | 'failure'>): WaitForLosses | undefined {
    if (failure?.spans) this.dropSpans(failure.spans, failure.cause);
    if (!this.#spans || spans.count === 0) return undefined;
    try {
      checkCap(this.#spans);
      const waitUntilSafe = appendTo(this.#spans, spans);
      this.#spanCounts.accepted += spans.count;
      return this.#directory ? ignoringFailure(waitUntilSafe) : undefined;
    } catch (error) {
      this.dropSpans(spans.count, messageOf(error));
      return undefined;
    }
  }

  /** Sets aside the entries on which a processor failed or, with no directory, drops them. Throws `SpoolUnavailable`. */
  #keepFailed({ failure }: Admitted): WaitForLosses | undefined {
    if (!failure?.entries.length) return undefined;
    const { entries, cause } = failure;
    if (!this.#setAside) {
      this.#drop(entries.length, `${cause}, and there is no directory to set them aside in`);
      const losses = entries.map(({ id }) => ({ id, reason: 'a processor failed on it' }));
      return async () => losses;
    }
    try {
      const { path, sync } = this.#setAside.keep('processors', entries);
      this.#counts.setAside += entries.length;
      this.#log.write('error', 'processor_failed', `${cause}. Its records are set aside in ${path}`, {
        count: entries.length,
        cause,
        path,
      });
      return () => sync().then(() => []);
    } catch (error) {
      this.failedAt = performance.now();
      throw new SpoolUnavailable(`${cause}, and its records cannot be set aside: ${messageOf(error)}`);
    }
  }

  #keepFailedOrDrop(admitted: Admitted): void {
    try {
      this.#keepFailed(admitted);
    } catch (error) {
      this.#drop(admitted.failure?.entries.length ?? 0, messageOf(error));
    }
  }

  /** Gives false if the spool does not take them. */
  #publish(notices: readonly Notice[]): boolean {
    if (!this.#notices) return true;
    try {
      checkCap(this.#notices);
      appendTo(this.#notices, packJson(processNotices(this.settings.processors, notices)));
      return true;
    } catch (error) {
      const fields = { count: notices.length, cause: messageOf(error) };
      this.#log.write('error', 'notices_dropped', `cannot keep ${fields.count} notices: ${fields.cause}`, fields);
      return false;
    }
  }

  #reportStranded(): void {
    for (const [id, count] of this.#records.spool.orphans?.stranded ?? []) {
      if (this.#explainedExporters.has(id)) continue;
      this.#explainedExporters.add(id);
      const fix = 'They stay until a process starts with an exporter of that id';
      this.#log.write(
        'warn',
        'records_stranded',
        `an ended process left ${count} records for exporter "${id}". ${fix}`,
        { exporter: id, count },
      );
    }
  }

  #drop(count: number, cause: string): void {
    this.#counts.dropped += count;
    this.#log.write('error', 'records_dropped', `dropped ${count} records: ${cause}`, { count, cause });
  }
}
