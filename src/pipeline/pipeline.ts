import type { MalformedRecord } from '../../processors/projection/record.js';
import { encodeEntries } from '../formats/avro.js';
import type { Notice } from '../record/notice.js';
import type { RawSpan, SpanData } from '../record/span.js';
import type { Entry } from '../record/types.js';
import { ignore, messageOf } from '../support/errors.js';
import { Log } from '../support/log.js';
import { Acknowledgement } from './acknowledgement.js';
import type { Batch } from './contracts.js';
import { encodeJson } from './lanes.js';
import type { PipelineSettings } from './options.js';
import { Outlet } from './outlet.js';
import { processBatch, processNotices } from './processing.js';
import { type Harvest, Sanitizer } from './sanitizer.js';
import { type Deadline, type FlushResult, flushResult, type PipelineStats } from './stats.js';
import { Watch, type Watched } from './watch/watch.js';

const FLUSH_MS = 10_000;
const SHUTDOWN_MS = 5000;

const NOTHING_TO_WAIT_FOR = new Acknowledgement(() => Promise.resolve());

/** A pipeline's place among others. */
export interface Standing extends Pick<Watched, 'name'>, Partial<Pick<Watched, 'isService' | 'hasPredecessor'>> {
  /** The ids that other pipelines of this process serve in the same directory. */
  siblingExporters?: readonly string[];
}

/** From sanitized items, through the processors, into the outlet. Every way in (sink, spans, `ship`) ends here. */
export class Pipeline {
  readonly sanitizer: Sanitizer;
  readonly #log: Log;
  readonly #outlet: Outlet;
  /** Exists if an exporter takes notices, or gaps are to be judged. */
  readonly watch: Watch | undefined;
  readonly #counts = { accepted: 0, refused: 0, filtered: 0, setAside: 0, dropped: 0 };
  readonly #spanCounts = { accepted: 0, dropped: 0, attributesRemoved: 0 };
  #shutdown: Promise<FlushResult> | undefined;

  constructor(
    private readonly settings: PipelineSettings,
    { name, isService = false, hasPredecessor = false, siblingExporters = [] }: Standing,
  ) {
    this.sanitizer = new Sanitizer(settings);
    this.#log = new Log(settings.logger);
    this.#outlet = new Outlet(settings, this.#log, siblingExporters, () => this.watch?.conclude());
    if (!this.#outlet.notices && !settings.watch.wholeSessions) return;
    const watched = { name, isService, hasPredecessor, stats: () => this.stats(), publish: this.#publish.bind(this) };
    this.watch = new Watch(settings.watch, watched, this.#log);
    this.watch.look();
  }

  /** For a sender that can try again: takes all of the entries or, throwing `SpoolUnavailable`, none. */
  accept(entries: readonly Entry[], spans: readonly SpanData[] = []): Acknowledgement {
    return this.#take({ entries, spans: this.takesSpans ? spans : [] }, false);
  }

  get takesSpans(): boolean {
    return this.#outlet.spans !== undefined;
  }

  /** Throws `SpoolUnavailable` if it is known that a batch would not be acknowledged now. */
  checkRoom(): void {
    this.#outlet.records.checkRoom();
  }

  /** False at the cap, and from a failed append until one succeeds or a while has passed. */
  get isTaking(): boolean {
    try {
      this.checkRoom();
      return !this.#outlet.records.hasJustFailed;
    } catch {
      return false;
    }
  }

  /** For a sender that cannot: never throws, and holds the entries in memory while the spool takes none. */
  offer(entries: readonly Entry[], spans: readonly SpanData[] = []): Acknowledgement {
    return this.#take({ entries, spans }, true);
  }

  /** Offers the records on a span that are no copies and, if it is sampled, the span. */
  offerSpan(raw: RawSpan, sampled: boolean): void {
    const harvest: Harvest = { entries: [], malformed: [] };
    const span = this.sanitizer.span(raw, harvest);
    for (const error of harvest.malformed) this.refuse(error, `on span ${span.spanId}`);
    this.#spanCounts.attributesRemoved += span.droppedAttributes - raw.droppedAttributes;
    this.offer(harvest.entries, sampled && this.#outlet.spans ? [span] : []);
  }

  /** Counts and logs a record that is malformed. */
  refuse(error: MalformedRecord, place: string): void {
    this.countRefusal();
    this.#log.write('error', 'malformed', `refused a record ${place}: ${error.message}`);
  }

  /** For something that was meant for this pipeline, and that its reader has refused and logged. */
  countRefusal(): void {
    this.#counts.refused++;
  }

  /** For records that were lost before a receiver could read them. */
  countDrops(count: number): void {
    this.#counts.dropped += count;
  }

  /** Gives false if the spool does not take them. */
  #publish(notices: readonly Notice[]): boolean {
    try {
      this.#outlet.notices?.append(encodeJson(processNotices(this.settings.processors, notices)));
      return true;
    } catch (error) {
      this.#log.write('error', 'notices', `cannot keep ${notices.length} notices: ${messageOf(error)}`);
      return false;
    }
  }

  dropSpans(count: number, cause: string): void {
    this.#spanCounts.dropped += count;
    this.#log.write('warn', 'spans', `dropped ${count} spans, ${this.#spanCounts.dropped} in all: ${cause}`);
  }

  async flush({ timeoutMs = FLUSH_MS }: Deadline = {}): Promise<FlushResult> {
    if (!this.#outlet.closed) await this.#outlet.flush(timeoutMs);
    return flushResult(this.stats());
  }

  shutdown({ timeoutMs = SHUTDOWN_MS }: Deadline = {}): Promise<FlushResult> {
    this.watch?.stop();
    this.#shutdown ??= this.#outlet.shutdown(timeoutMs).then(() => flushResult(this.stats()));
    return this.#shutdown;
  }

  stats(): PipelineStats {
    const { records, spans, waiting } = this.#outlet;
    return {
      ...this.#counts,
      truncated: this.sanitizer.truncated,
      waiting: waiting.size,
      dropped: this.#counts.dropped + waiting.dropped,
      gaps: this.watch?.sequences.counts.gaps ?? 0,
      conflicts: this.watch?.sequences.counts.conflicts ?? 0,
      spoolBytes: records.bytes,
      capBytes: records.maxBytes,
      spans: { ...this.#spanCounts, spoolBytes: spans?.bytes ?? 0, capBytes: spans?.maxBytes ?? 0 },
      exporters: this.#outlet.exporterStats(),
      unreadableSpools: records.unreadableSpools,
      stranded: Object.fromEntries(records.stranded),
    };
  }

  #take(given: Batch, mayWait: boolean): Acknowledgement {
    let batch: Batch;
    let encoded: Buffer;
    try {
      batch = processBatch(this.settings.processors, given);
      // Only a processor can have made an entry that does not encode.
      encoded = encodeEntries(batch.entries);
    } catch (error) {
      return this.#processorFailed(given, error, mayWait);
    }
    const acknowledgement =
      batch.entries.length > 0 ? this.#spool(encoded, batch.entries.length, mayWait) : NOTHING_TO_WAIT_FOR;
    this.#counts.accepted += given.entries.length;
    this.watch?.see(given.entries);
    this.#counts.filtered += Math.max(0, given.entries.length - batch.entries.length);
    const spansSynced = batch.spans.length > 0 ? this.#spoolSpans(batch.spans) : undefined;
    return spansSynced
      ? new Acknowledgement(async () => void (await Promise.all([acknowledgement, spansSynced()])))
      : acknowledgement;
  }

  #spool(entries: Buffer, count: number, mayWait: boolean): Acknowledgement {
    const { records, waiting } = this.#outlet;
    try {
      const appended = waiting.append(entries);
      return new Acknowledgement(() => records.acknowledged(appended));
    } catch (error) {
      if (!mayWait) throw error;
      if (this.#outlet.closed) this.#drop(count, messageOf(error));
      else waiting.hold(entries, error);
      return Acknowledgement.refused(error);
    }
  }

  /** Gives what waits for their fsync. No fault of spans ever keeps a record from being acknowledged. */
  #spoolSpans(spans: readonly SpanData[]): (() => Promise<void>) | undefined {
    try {
      const appended = this.#outlet.spans?.append(encodeJson(spans));
      this.#spanCounts.accepted += spans.length;
      return appended && (() => appended.spool.sync(appended.range).catch(ignore));
    } catch (error) {
      this.dropSpans(spans.length, messageOf(error));
      return undefined;
    }
  }

  /** What a processor did not finish may not ship, since the processor may be there to hide something. */
  #processorFailed({ entries, spans }: Batch, error: unknown, mayWait: boolean): Acknowledgement {
    const cause = `a processor failed: ${messageOf(error)}`;
    if (spans.length > 0) this.dropSpans(spans.length, cause);
    if (entries.length === 0) return NOTHING_TO_WAIT_FOR;
    this.#counts.accepted += entries.length;
    try {
      const path = this.#outlet.setAside?.keep('processors', entries, { sync: !mayWait });
      if (!path) throw new Error('there is no directory');
      this.#counts.setAside += entries.length;
      this.#log.write('error', 'processor', `${cause}. Its records are set aside in ${path}`);
      // A sender that was told to try again would bring the same batch for ever.
      if (!mayWait) return NOTHING_TO_WAIT_FOR;
    } catch (keepError) {
      this.#drop(entries.length, `${cause}, and they cannot be set aside: ${messageOf(keepError)}`);
    }
    return Acknowledgement.refused(new Error(cause));
  }

  #drop(count: number, cause: string): void {
    this.#counts.dropped += count;
    this.#log.write('error', 'dropped', `dropped ${count} records: ${cause}`);
  }
}
