import { projectNotice } from '../../processors/projection/notice.js';
import { MalformedRecord } from '../../processors/projection/record.js';
import type { Arrival, Intake, Refusal } from '../pipeline/contracts.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/queue.js';
import type { Harvest, Sanitizer } from '../pipeline/sanitizer.js';
import { EVENT } from '../record/event.js';
import { isNotice, type Notice } from '../record/notice.js';
import type { RawSpan, SpanData } from '../record/span.js';
import { hasValidIds } from '../record/trace.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';

const isOriginalRecord = ({ name, attributes }: RawSpan['events'][number]): boolean =>
  name === EVENT.name && attributes[EVENT.copy] !== true;

/** One receiver's way into the pipelines that list it. It projects once, for all of them. */
export class FanOut implements Intake {
  readonly counts = { accepted: 0, refused: 0, deferred: 0 };
  readonly #takesSpans: boolean;

  constructor(
    private readonly id: string,
    private readonly sanitizer: Sanitizer,
    private readonly pipelines: readonly Pipeline[],
    private readonly log: Log,
    readonly directory: string | undefined,
  ) {
    this.#takesSpans = pipelines.some(({ takesSpans }) => takesSpans);
  }

  /** Not `async`, so that nothing of the batch stays in memory while the acknowledgement is awaited. */
  accept(arrival: Arrival): Promise<Refusal[]> {
    try {
      // Otherwise each retry for a full pipeline would give the others a duplicate.
      for (const pipeline of this.pipelines) pipeline.checkRoom();
      const { entries, spans, notices, refusals } = this.#sanitize(arrival);
      const acknowledgements: PromiseLike<void>[] = [];
      for (const pipeline of this.pipelines) acknowledgements.push(pipeline.accept(entries, spans));
      if (notices.length > 0) for (const pipeline of this.pipelines) pipeline.watch?.forward(notices);
      return this.#acknowledged(acknowledgements, entries.length, refusals, arrival.placeOf);
    } catch (error) {
      return Promise.reject(error instanceof SpoolUnavailable ? this.#deferred(error) : error);
    }
  }

  async #acknowledged(
    all: PromiseLike<void>[],
    count: number,
    refusals: Refusal[],
    placeOf: Arrival['placeOf'],
  ): Promise<Refusal[]> {
    await Promise.all(all).catch((error) => Promise.reject(this.#deferred(error)));
    this.counts.accepted += count;
    for (const { index, reason } of refusals) this.refuse(placeOf?.(index) ?? `item ${index + 1}`, reason);
    return refusals;
  }

  #deferred(error: unknown): unknown {
    this.counts.deferred++;
    for (const { watch } of this.pipelines) watch?.delay();
    this.log.write('warn', `deferred ${this.id}`, `receiver "${this.id}" takes nothing for now: ${messageOf(error)}`);
    return error;
  }

  refuse(place: string, reason: string): void {
    this.counts.refused++;
    for (const pipeline of this.pipelines) pipeline.countRefusal();
    this.log.write('error', `refused ${this.id}`, `receiver "${this.id}" refused ${place}: ${reason}`);
  }

  lose(count: number, cause: string): void {
    for (const pipeline of this.pipelines) pipeline.countDrops(count);
    this.log.write('error', `lost ${this.id}`, `receiver "${this.id}" missed ${count} records: ${cause}`);
  }

  warn(message: string): void {
    for (const { watch } of this.pipelines) watch?.delay();
    this.log.write('warn', `warning ${this.id}`, `receiver "${this.id}": ${message}`);
  }

  #sanitize({
    records = [],
    spans: raw = [],
    carriers = [],
  }: Arrival): Pick<Harvest, 'entries'> & { spans: SpanData[]; notices: Notice[]; refusals: Refusal[] } {
    const harvest: Harvest = { entries: [], malformed: [] };
    const [spans, notices, refusals]: [SpanData[], Notice[], Refusal[]] = [[], [], []];
    let index = 0;
    const next = (): void => {
      for (let error = harvest.malformed.pop(); error; error = harvest.malformed.pop())
        refusals.push({ index, reason: error.message });
      index++;
    };
    for (const record of records) {
      try {
        if (isNotice(record)) notices.push(projectNotice(record as object));
        else harvest.entries.push(this.sanitizer.saved(record));
      } catch (error) {
        if (!(error instanceof MalformedRecord)) throw error;
        harvest.malformed.push(error);
      }
      next();
    }
    for (const span of raw) {
      const isValid = hasValidIds(span);
      if (!isValid)
        refusals.push({ index, reason: 'a span must have a trace id and a span id; any record on it was taken' });
      if (span.droppedEvents > 0 && span.events.some(isOriginalRecord))
        this.lose(
          span.droppedEvents,
          'a sender dropped that many events of a span with records, and each may have been one: raise its limit on events',
        );
      // The span of an entry is made anew by the `otlp` exporter.
      if (isValid && this.#takesSpans && span.name !== EVENT.name) spans.push(this.sanitizer.span(span, harvest));
      else this.sanitizer.harvest(span, harvest);
      next();
    }
    for (const carrier of carriers) {
      this.sanitizer.harvest(carrier, harvest);
      next();
    }
    return { entries: harvest.entries, spans, notices, refusals };
  }
}
