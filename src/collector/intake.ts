import { projectNotice } from '../../processors/projection/notice.js';
import { MalformedRecord } from '../../processors/projection/record.js';
import type { Loss } from '../pipeline/acknowledgement.js';
import type { FoundRecords, Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Arrival, Intake, Refusal } from '../pipeline/contracts.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/spool/spool.js';
import { EVENT } from '../record/event.js';
import { isNotice, type Notice, withIdsOfItsKind } from '../record/notice.js';
import type { RawSpan, SpanData } from '../record/span.js';
import { hasValidIds } from '../record/trace.js';
import type { Entry } from '../record/types.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { LogCode } from '../support/log-codes.js';

const isOriginalRecord = ({ name, attributes }: RawSpan['events'][number]): boolean =>
  name === EVENT.name && attributes[EVENT.copy] !== true;

export interface IntakeOptions {
  /** Names the sender in the log, such as `receiver "otlp"`. */
  name: string;
  /** Its id, if it is a receiver. */
  receiver?: string;
  sanitizer: Sanitizer;
  pipelines: readonly Pipeline[];
  log: Log;
  /** For the receiver's own state. */
  directory?: string | undefined;
  /** Tells of each refusal, in place of the log, which counts repeats instead of writing them. */
  reportRefusal?(place: string, reason: string): void;
}

interface Sorted {
  entries: Entry[];
  /** For each entry, the index of the item that it came from. */
  origins: number[];
  spans: SpanData[];
  notices: Notice[];
  malformed: Refusal[];
}

/** An arrival that is in the spools, and may not be safe yet. It holds none of the entries. */
interface Spooled {
  ids: string[];
  origins: number[];
  malformed: Refusal[];
  acknowledgements: PromiseLike<Loss[]>[];
}

/** The way into some pipelines for one receiver, or for `ship`. It sanitizes once, for all of them. */
export class PipelineIntake implements Intake {
  readonly counts = { accepted: 0, refused: 0, deferred: 0 };
  readonly discarded = { logs: 0, metrics: 0 };
  readonly directory: string | undefined;
  readonly #takesSpans: boolean;

  constructor(private readonly options: IntakeOptions) {
    this.directory = options.directory;
    this.#takesSpans = options.pipelines.some(({ takesSpans }) => takesSpans);
  }

  /** Not `async`, so that nothing of the arrival stays in memory while the acknowledgement is awaited. */
  accept(arrival: Arrival): Promise<Refusal[]> {
    try {
      return this.#acknowledged(this.#spool(arrival), arrival.placeOf);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** As `accept`, for a caller that acknowledges to nobody, and so need not wait for each fsync. Throws `SpoolUnavailable`. */
  acceptWithoutWaiting(arrival: Arrival): void {
    this.#count(this.#spool(arrival), arrival.placeOf);
  }

  refuse(place: string, reason: string): void {
    const { name, receiver, pipelines, log, reportRefusal } = this.options;
    this.counts.refused++;
    for (const pipeline of pipelines) pipeline.countRefusal();
    if (reportRefusal) reportRefusal(place, reason);
    else
      log.write('error', 'input_refused', `${name} refused ${place}: ${reason}`, {
        receiver,
        place,
        cause: reason,
        count: 1,
      });
  }

  lose(count: number, cause: string): void {
    const { name, receiver, pipelines, log } = this.options;
    for (const pipeline of pipelines) pipeline.countDrops(count);
    log.write('error', 'input_lost', `${name} missed ${count} records: ${cause}`, { receiver, count, cause });
  }

  discard(kind: 'logs' | 'metrics', count: number): void {
    this.discarded[kind] += count;
  }

  readsAttribute(key: string): boolean {
    return this.options.sanitizer.readsAttribute(key);
  }

  warn(message: string, code: LogCode = 'receiver_message'): void {
    const { name, receiver, log } = this.options;
    log.write('warn', code, `${name}: ${message}`, { receiver, cause: message });
  }

  stall(): void {
    for (const { watch } of this.options.pipelines) watch?.delay();
  }

  #spool(arrival: Arrival): Spooled {
    const { pipelines } = this.options;
    try {
      // Otherwise each retry for a full pipeline would give the others a duplicate.
      for (const pipeline of pipelines) pipeline.checkRoom();
      const { entries, origins, spans, notices, malformed } = this.#sort(arrival);
      const acknowledgements: PromiseLike<Loss[]>[] = [];
      // A full disk shows only when an append fails, so the pipeline that failed last is tried first.
      const inOrder = pipelines.toSorted((a, b) => Math.sign(b.failedAt - a.failedAt) || 0);
      for (const pipeline of inOrder) acknowledgements.push(pipeline.accept(entries, spans));
      for (const { watch } of pipelines) watch?.forward(notices);
      return { ids: entries.map(({ id }) => id), origins, malformed, acknowledgements };
    } catch (error) {
      if (error instanceof SpoolUnavailable) this.#defer(error);
      throw error;
    }
  }

  async #acknowledged(spooled: Spooled, placeOf: Arrival['placeOf']): Promise<Refusal[]> {
    let losses: Loss[];
    try {
      losses = (await Promise.all(spooled.acknowledgements)).flat();
    } catch (error) {
      this.#defer(error);
      throw error;
    }
    this.#count(spooled, placeOf);
    const { ids, origins, malformed } = spooled;
    if (losses.length === 0) return malformed;
    // The sender gets a final answer for these. If it were told to try again, it would bring them for ever.
    const reasons = new Map(losses.map(({ id, reason }) => [id, reason]));
    const lost = ids.flatMap((id, at) =>
      reasons.has(id) ? [{ index: origins[at] as number, reason: `it is lost: ${reasons.get(id)}` }] : [],
    );
    return [...malformed, ...lost].sort((a, b) => a.index - b.index);
  }

  #count({ ids, malformed }: Spooled, placeOf: Arrival['placeOf']): void {
    this.counts.accepted += ids.length;
    for (const { index, reason } of malformed) this.refuse(placeOf?.(index) ?? `item ${index + 1}`, reason);
  }

  #defer(error: unknown): void {
    const { name, receiver, log } = this.options;
    this.counts.deferred++;
    this.stall();
    const cause = messageOf(error);
    log.write('warn', 'input_deferred', `${name} takes nothing for now: ${cause}`, { receiver, cause });
  }

  #sort({ records = [], spans = [], carriers = [], boundFacts }: Arrival): Sorted {
    const { sanitizer } = this.options;
    const found: FoundRecords = { entries: [], malformed: [], boundFacts };
    const sorted: Sorted = { entries: found.entries, origins: [], spans: [], notices: [], malformed: [] };
    let index = 0;
    const endItem = (): void => {
      while (sorted.origins.length < found.entries.length) sorted.origins.push(index);
      for (let error = found.malformed.pop(); error; error = found.malformed.pop())
        sorted.malformed.push({ index, reason: error.message });
      index++;
    };
    for (const record of records) {
      try {
        if (isNotice(record)) sorted.notices.push(withIdsOfItsKind(projectNotice(record as object)));
        else found.entries.push(sanitizer.received(record, boundFacts));
      } catch (error) {
        if (!(error instanceof MalformedRecord)) throw error;
        found.malformed.push(error);
      }
      endItem();
    }
    for (const span of spans) {
      const isValid = hasValidIds(span);
      if (!isValid)
        sorted.malformed.push({
          index,
          reason: 'a span must have a trace id and a span id; any record on it was taken',
        });
      if (span.droppedEvents > 0 && span.events.some(isOriginalRecord))
        this.lose(
          span.droppedEvents,
          'a sender dropped that many events of a span with records, and each may have been one: raise its limit on events',
        );
      // The span of an entry is made anew by the `otlp` exporter.
      if (isValid && this.#takesSpans && span.name !== EVENT.name) sorted.spans.push(sanitizer.span(span, found));
      else sanitizer.findRecords(span, found);
      endItem();
    }
    for (const carrier of carriers) {
      sanitizer.findRecords(carrier, found);
      endItem();
    }
    return sorted;
  }
}
