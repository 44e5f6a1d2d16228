/** `admit` for what a receiver has read. It touches no pipeline, so any thread can run it. */
import { MalformedRecord } from '../../../processors/projection/record.js';
import { encodeEntries } from '../../formats/avro.js';
import { packJson } from '../../formats/encoded-batch.js';
import { EVENT } from '../../record/event.js';
import { isNotice } from '../../record/notice.js';
import type { RawSpan, SpanData } from '../../record/span.js';
import { hasValidIds } from '../../record/trace.js';
import type { Entry } from '../../record/types.js';
import type { Arrival, Batch, Refusal } from '../contracts.js';
import { DecisionCounts } from '../decision-counts.js';
import type { EncodedItems } from './items.js';
import type { FoundRecords, Sanitizer } from './sanitizer.js';

/** All that an arrival held beside its entries and spans. */
export interface Remainder {
  /** For each entry, the index of the item that it came from. */
  origins: number[];
  /** For `admitNotices`. That needs zod, which would cost each thread 14 MB (measured). */
  uncheckedNotices: { index: number; value: object }[];
  malformed: Refusal[];
  /** Events that senders dropped from spans with records. */
  droppedEvents: number;
  emptyCarriers: number;
}

export interface AdmittedArrival<Items> {
  items: Items;
  remainder: Remainder;
}

const INVALID_IDS = 'a span must have a trace id and a span id; any record on it was taken';

const isOriginalRecord = ({ name, attributes }: RawSpan['events'][number]): boolean =>
  name === EVENT.name && attributes[EVENT.copy] !== true;

/** Sanitizes the items of one arrival, one at a time. */
class ArrivalReader {
  readonly spans: SpanData[] = [];
  readonly remainder: Remainder = {
    origins: [],
    uncheckedNotices: [],
    malformed: [],
    droppedEvents: 0,
    emptyCarriers: 0,
  };
  readonly #found: FoundRecords;
  #index = 0;

  constructor(
    private readonly sanitizer: Sanitizer,
    private readonly arrival: Arrival,
    private readonly takesSpans: boolean,
  ) {
    this.#found = { entries: [], malformed: [], boundFacts: arrival.boundFacts };
  }

  *entries(decisions?: DecisionCounts): Generator<Entry> {
    const { records = [], spans = [], carriers = [] } = this.arrival;
    for (const record of records) {
      this.#readRecord(record);
      for (const entry of this.#endItem(decisions)) yield entry;
    }
    for (const span of spans) {
      this.#readSpan(span);
      for (const entry of this.#endItem(decisions)) yield entry;
    }
    for (const carrier of carriers) {
      if (carrier.events.length === 0) this.remainder.emptyCarriers++;
      this.sanitizer.findRecords(carrier, this.#found);
      for (const entry of this.#endItem(decisions)) yield entry;
    }
  }

  #readRecord(record: unknown): void {
    try {
      if (isNotice(record)) this.remainder.uncheckedNotices.push({ index: this.#index, value: record as object });
      else this.#found.entries.push(this.sanitizer.received(record, this.arrival.boundFacts));
    } catch (error) {
      if (!(error instanceof MalformedRecord)) throw error;
      this.#found.malformed.push(error);
    }
  }

  #readSpan(span: RawSpan): void {
    const isValid = hasValidIds(span);
    if (!isValid) this.remainder.malformed.push({ index: this.#index, reason: INVALID_IDS });
    if (span.droppedEvents > 0 && span.events.some(isOriginalRecord))
      this.remainder.droppedEvents += span.droppedEvents;
    // The span of an entry is made anew by the `otlp` exporter.
    if (isValid && this.takesSpans && span.name !== EVENT.name) this.spans.push(this.sanitizer.span(span, this.#found));
    else this.sanitizer.findRecords(span, this.#found);
  }

  #endItem(decisions: DecisionCounts | undefined): Entry[] {
    const { entries, malformed } = this.#found;
    const index = this.#index++;
    for (let error = malformed.pop(); error; error = malformed.pop())
      this.remainder.malformed.push({ index, reason: error.message });
    for (const entry of entries) {
      this.remainder.origins.push(index);
      decisions?.addEntry(entry);
    }
    this.#found.entries = [];
    return entries;
  }
}

/** For pipelines with processors or a watch. It throws what the arrival's lists throw. */
export function admitAsObjects(sanitizer: Sanitizer, arrival: Arrival, takesSpans: boolean): AdmittedArrival<Batch> {
  const reader = new ArrivalReader(sanitizer, arrival, takesSpans);
  return { items: { entries: [...reader.entries()], spans: reader.spans }, remainder: reader.remainder };
}

/** Encodes each entry as soon as it is made, so that none lives long enough to cost the garbage collector anything. */
export function admitAsBytes(
  sanitizer: Sanitizer,
  arrival: Arrival,
  takesSpans: boolean,
): AdmittedArrival<EncodedItems> {
  const reader = new ArrivalReader(sanitizer, arrival, takesSpans);
  const decisions = new DecisionCounts();
  const records = encodeEntries(reader.entries(decisions));
  return {
    items: { records, spans: packJson(reader.spans), decisions: decisions.series },
    remainder: reader.remainder,
  };
}
