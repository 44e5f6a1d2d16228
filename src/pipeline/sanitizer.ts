import { z } from 'zod';
import { MalformedRecord, projectFacts, projectRecord } from '../../processors/projection/record.js';
import { allowSchema, SpanProjection } from '../../processors/projection/span.js';
import { RecordTruncation } from '../../processors/truncation/record.js';
import { truncateSpan } from '../../processors/truncation/span.js';
import { EVENT, eventAttributes } from '../record/event.js';
import { canonicalRecord, entryId, isEntryId } from '../record/id.js';
import { isObject, parseJson } from '../record/json.js';
import { factsOf, RESOURCE_FACTS, SPAN_FACTS } from '../record/semconv.js';
import type { RawSpan, SpanAttributes, SpanData } from '../record/span.js';
import { now } from '../record/time.js';
import { hasValidIds } from '../record/trace.js';
import { DECISIONS, type Entry, INTERCEPTION_POINTS, MODES, type TraceIds } from '../record/types.js';

export const sanitizerSchema = z.strictObject({
  /** `drop` removes the messages of verdicts and warnings. */
  messages: z.enum(['truncate', 'drop']).default('truncate'),
  allow: allowSchema.prefault({}),
});

/** An entry as some sender gave it. Only `record` is required. */
type Draft = { [Member in keyof Entry]?: unknown };

/** Where the records on a span go, in a pipeline that makes entries of them. */
export interface Harvest {
  entries: Entry[];
  malformed: MalformedRecord[];
}

function observedAt(given: unknown): string {
  const time = typeof given === 'string' ? Date.parse(given) : Number.NaN;
  return Number.isNaN(time) ? now() : new Date(time).toISOString();
}

const parsed = (attribute: unknown): unknown => (typeof attribute === 'string' ? parseJson(attribute) : undefined);

/** What is certainly clean on an event whose record cannot be read, as when a length limit has cut it. */
function remnant(given: Record<string, unknown>): SpanAttributes {
  const attributes: SpanAttributes = {};
  for (const [name, values] of Object.entries({
    interception_point: INTERCEPTION_POINTS,
    decision: DECISIONS,
    mode: MODES,
  })) {
    const value = values.find((known) => known === given[`agent_hooks.${name}`]);
    if (value) attributes[`agent_hooks.${name}`] = value;
  }
  const id = given[EVENT.id];
  if (isEntryId(id)) attributes[EVENT.id] = id;
  return attributes;
}

/** Projection and then truncation: the only way for a record or a span to enter a pipeline. */
export class Sanitizer {
  /** Records that were cut. */
  truncated = 0;
  readonly #truncation: RecordTruncation;
  readonly #spans: SpanProjection;

  constructor({ messages, allow }: z.output<typeof sanitizerSchema> = sanitizerSchema.parse({})) {
    this.#truncation = new RecordTruncation(messages);
    this.#spans = new SpanProjection(allow);
  }

  /** A record without `trace` gets the carrier's. Throws `MalformedRecord`. */
  entry(draft: Draft, carrier?: TraceIds): { entry: Entry; canonical: string } {
    const [record, facts] = [projectRecord(draft.record), projectFacts(draft.facts)];
    const known = isEntryId(draft.id) ? draft.id : undefined;
    if (carrier && !known) record.trace ??= carrier;
    const cuts = this.#truncation.cuts;
    this.#truncation.record(record);
    this.#truncation.facts(facts);
    if (this.#truncation.cuts > cuts) this.truncated++;
    const canonical = canonicalRecord(record);
    const entry = { id: known ?? entryId(canonical), observed_at: observedAt(draft.observed_at), record, facts };
    return { entry, canonical };
  }

  /** Takes a saved record, or a saved entry, which keeps its id. Throws `MalformedRecord`. */
  saved(value: unknown): Entry {
    if (!isObject(value) || 'interception_point' in value) return this.entry({ record: value }).entry;
    if ('class_uid' in value || 'ecs' in value)
      throw new MalformedRecord('it', 'in the encoding json or avro: an OCSF or ECS event lacks parts of its entry');
    return this.entry('record' in value ? value : { record: value }).entry;
  }

  /** With a `harvest`, each record that is no copy becomes an entry, and its event becomes a copy. */
  span(raw: RawSpan, harvest?: Harvest): SpanData {
    const span = this.#spans.project(raw, (given) => {
      const isCopy = given[EVENT.copy] === true;
      const attributes = this.#recordEvent(given, raw, isCopy ? undefined : harvest);
      if (isCopy || harvest) attributes[EVENT.copy] = true;
      return attributes;
    });
    truncateSpan(span);
    return span;
  }

  /** Makes entries of the records on a span that goes no further itself. */
  harvest(span: RawSpan, harvest: Harvest): void {
    for (const { name, attributes } of span.events) {
      if (name === EVENT.name && attributes[EVENT.copy] !== true) this.#entryOn(attributes, span, harvest);
    }
  }

  #recordEvent(given: Record<string, unknown>, span: RawSpan, harvest?: Harvest): SpanAttributes {
    const { entry, canonical } = this.#entryOn(given, span, harvest) ?? {};
    if (!entry) return remnant(given);
    const attributes = eventAttributes(entry.record, entry.facts, canonical);
    attributes[EVENT.id] = entry.id;
    if (given[EVENT.observedAt] !== undefined) attributes[EVENT.observedAt] = entry.observed_at;
    return attributes;
  }

  #entryOn(
    given: Record<string, unknown>,
    span: RawSpan,
    harvest?: Harvest,
  ): { entry: Entry; canonical: string } | undefined {
    const draft: Draft = {
      id: given[EVENT.id],
      observed_at: given[EVENT.observedAt],
      record: parsed(given[EVENT.record]),
      facts: parsed(given[EVENT.facts]) ?? factsOf(span.attributes, SPAN_FACTS, factsOf(span.resource, RESOURCE_FACTS)),
    };
    try {
      if (draft.record === undefined)
        throw new MalformedRecord(EVENT.record, 'whole JSON text; a length limit may have cut it');
      const sanitized = this.entry(
        draft,
        hasValidIds(span) ? { trace_id: span.traceId, span_id: span.spanId } : undefined,
      );
      harvest?.entries.push(sanitized.entry);
      return sanitized;
    } catch (error) {
      if (!(error instanceof MalformedRecord)) throw error;
      harvest?.malformed.push(error);
      return undefined;
    }
  }
}
