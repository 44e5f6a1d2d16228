import { MalformedRecord, projectFacts, projectRecord } from '../../../processors/projection/record.js';
import { SpanProjection } from '../../../processors/projection/span.js';
import { RecordTruncation } from '../../../processors/truncation/record.js';
import { truncateSpan } from '../../../processors/truncation/span.js';
import { EVENT, eventAttributes } from '../../record/event.js';
import { canonicalRecord, entryId, idOf, isEntryId } from '../../record/id.js';
import { hasUnkeyedIdentity } from '../../record/identity-key.js';
import { parseJson } from '../../record/json.js';
import { factsOf, RESOURCE_FACTS, SPAN_FACTS } from '../../record/semconv.js';
import { isNumbered } from '../../record/sequence.js';
import type { RawSpan, SpanAttributes, SpanData } from '../../record/span.js';
import { isReadableTime, now } from '../../record/time.js';
import { hasValidIds } from '../../record/trace.js';
import { DECISIONS, type Entry, type Facts, INTERCEPTION_POINTS, MODES, type TraceIds } from '../../record/types.js';
import type { Log } from '../../support/log.js';
import { FailureTimes } from './failure-times.js';
import type { KeySource } from './identities.js';
import type { SanitizerSettings } from './sanitizer-schema.js';
import { type Draft, draftOf, timeIn } from './stored-entry.js';

/** All that another thread needs to sanitize alike. */
export interface SanitizerSetup {
  settings: SanitizerSettings;
  identitySecret: string | undefined;
}

export interface Sanitized {
  entry: Entry;
  /** The RFC 8785 form of its record. */
  canonical: string;
}

/** What the events of spans gave, for a pipeline that makes entries of them. */
export interface FoundRecords {
  entries: Entry[];
  malformed: MalformedRecord[];
  /** As in `Arrival`. */
  boundFacts?: Facts | undefined;
}

const parsed = (attribute: unknown): unknown => (typeof attribute === 'string' ? parseJson(attribute) : undefined);

const EVENT_ENUMS = {
  'agent_hooks.interception_point': INTERCEPTION_POINTS,
  'agent_hooks.decision': DECISIONS,
  'agent_hooks.mode': MODES,
};

/** The attributes from which entries are made, whether or not projection keeps them on a span. */
const ENTRY_ATTRIBUTES: ReadonlySet<string> = new Set([
  ...Object.values(EVENT),
  ...Object.keys(EVENT_ENUMS),
  ...[...SPAN_FACTS, ...RESOURCE_FACTS].flatMap(([, ...keys]) => keys),
]);

/**
 * The facts of the event, over those of its span and resource. An event that is a whole entry gets none added, since a
 * processor of its pipeline may have taken them out or replaced them on purpose.
 */
function claimedFacts(given: Record<string, unknown>, span: RawSpan): Facts {
  const onEvent = parsed(given[EVENT.facts]);
  if (onEvent && (given[EVENT.id] !== undefined || given[EVENT.copy] === true)) return projectFacts(onEvent);
  const derived = factsOf(span.attributes, SPAN_FACTS, factsOf(span.resource, RESOURCE_FACTS));
  return onEvent ? Object.assign(derived, projectFacts(onEvent)) : derived;
}

/** What is certainly clean on an event whose record cannot be read, as when a length limit has cut it. */
function safeAttributesOf(given: Record<string, unknown>): SpanAttributes {
  const attributes: SpanAttributes = {};
  for (const [key, values] of Object.entries(EVENT_ENUMS)) {
    const value = values.find((known) => known === given[key]);
    if (value) attributes[key] = value;
  }
  const id = given[EVENT.id];
  if (isEntryId(id)) attributes[EVENT.id] = id;
  return attributes;
}

/** The first half of `admit`: it projects, truncates, keys the identities and makes the id. It trusts no sender. */
export class Sanitizer {
  readonly counts = { truncated: 0, unreadableTimes: 0 };
  readonly #truncation: RecordTruncation;
  readonly #spans: SpanProjection;
  readonly failureTimes = new FailureTimes();

  constructor(
    private readonly settings: SanitizerSettings,
    /** Without one, identities stay as they are. */
    private readonly identityKey: KeySource | undefined,
    private readonly log: Pick<Log, 'write'>,
  ) {
    this.#truncation = new RecordTruncation(settings.messages);
    this.#spans = new SpanProjection(settings.allow);
  }

  get setup(): SanitizerSetup {
    return { settings: this.settings, identitySecret: this.identityKey?.().revealSecret() };
  }

  /** A record with no `trace` and no id gets the ids of the span that carries it. Throws `MalformedRecord`. */
  entry(draft: Draft, carrier?: TraceIds): Sanitized {
    const record = projectRecord(draft.record);
    const facts = projectFacts(draft.facts);
    const givenId = isEntryId(draft.id) ? draft.id : undefined;
    if (carrier && !givenId) record.trace ??= carrier;

    const isSalted = draft.salted === true;
    const key = !isSalted && hasUnkeyedIdentity(record) ? this.identityKey?.() : undefined;
    // An id that was made from the unkeyed record would confirm a guess, as the unkeyed identity does.
    const revealingIds = key && givenId ? [idOf(record)] : undefined;
    const cuts = this.#truncation.cuts;
    this.#truncation.record(record);
    this.#truncation.facts(facts);
    if (this.#truncation.cuts > cuts) this.counts.truncated++;
    revealingIds?.push(idOf(record));
    key?.replaceIdentities(record);

    const canonical = canonicalRecord(record);
    const entry: Entry = { id: entryId(canonical), observed_at: now(), record, facts };
    if (givenId && givenId !== entry.id && !revealingIds?.includes(givenId)) facts.claimed_id = givenId;
    this.#readTimes(entry, draft.observed_at);
    if (!isNumbered(record) && entry.received_at === undefined) this.failureTimes.makeDistinct(entry);
    if (isSalted) entry.salted = true;
    return { entry, canonical };
  }

  /** Takes a record or an entry, as parsed JSON or Avro. Throws `MalformedRecord`. */
  received(value: unknown, boundFacts?: Facts): Entry {
    const draft = draftOf(value);
    if (boundFacts) return this.entry({ ...draft, facts: { ...projectFacts(draft.facts), ...boundFacts } }).entry;
    return this.entry(draft).entry;
  }

  /** As `Intake.readsAttribute`. */
  readsAttribute(key: string): boolean {
    return ENTRY_ATTRIBUTES.has(key) || this.#spans.reads(key);
  }

  /** With `found`, each record that is no copy becomes an entry, and its event becomes a copy. */
  span(raw: RawSpan, found?: FoundRecords): SpanData {
    const span = this.#spans.project(raw, (given) => {
      const isCopy = given[EVENT.copy] === true;
      const attributes = this.#recordEvent(given, raw, found?.boundFacts, isCopy ? undefined : found);
      if (isCopy || found) attributes[EVENT.copy] = true;
      return attributes;
    });
    for (const [fact, ...keys] of RESOURCE_FACTS) {
      const bound = found?.boundFacts?.[fact];
      for (const key of keys) if (bound !== undefined && key in span.resource) span.resource[key] = bound;
    }
    truncateSpan(span);
    return span;
  }

  /** Makes entries of the records on a span that goes no further itself. */
  findRecords(span: RawSpan, found: FoundRecords): void {
    for (const { name, attributes } of span.events) {
      if (name === EVENT.name && attributes[EVENT.copy] !== true)
        this.#entryOn(attributes, span, found.boundFacts, found);
    }
  }

  /** The sender's `observed_at` stays, and then our own time stands beside it. */
  #readTimes(entry: Entry, givenObservedAt: unknown): void {
    const observedAt = timeIn(givenObservedAt);
    if (observedAt) {
      entry.received_at = entry.observed_at;
      entry.observed_at = observedAt;
    }
    const { timestamp } = entry.record;
    if (timestamp !== undefined && !isReadableTime(timestamp)) this.#cannotRead('timestamp', entry);
    else if (givenObservedAt != null && !observedAt) this.#cannotRead('observed_at', entry);
  }

  #cannotRead(member: string, { id }: Entry): void {
    this.counts.unreadableTimes++;
    const fix = 'Have its sender write a date and a time with a zone, such as 2027-01-31T09:00:00Z';
    this.log.write(
      'warn',
      'time_unreadable',
      `cannot read the ${member} of the entry ${id}, so the time of its arrival stands in. ${fix}`,
      { entry_id: id, cause: member, count: 1 },
    );
  }

  #recordEvent(
    given: Record<string, unknown>,
    span: RawSpan,
    boundFacts?: Facts,
    found?: FoundRecords,
  ): SpanAttributes {
    const { entry, canonical } = this.#entryOn(given, span, boundFacts, found) ?? {};
    if (!entry) return safeAttributesOf(given);
    const attributes = eventAttributes(entry, canonical);
    attributes[EVENT.id] = entry.id;
    if (given[EVENT.observedAt] !== undefined) attributes[EVENT.observedAt] = entry.observed_at;
    return attributes;
  }

  #entryOn(
    given: Record<string, unknown>,
    span: RawSpan,
    boundFacts?: Facts,
    found?: FoundRecords,
  ): Sanitized | undefined {
    const draft: Draft = {
      id: given[EVENT.id],
      observed_at: given[EVENT.observedAt],
      salted: given[EVENT.salted],
      record: parsed(given[EVENT.record]),
      facts: Object.assign(claimedFacts(given, span), boundFacts),
    };
    const counts = found ? undefined : { ...this.counts };
    try {
      if (draft.record === undefined)
        throw new MalformedRecord(EVENT.record, 'whole JSON text; a length limit may have cut it');
      const carrier = hasValidIds(span) ? { trace_id: span.traceId, span_id: span.spanId } : undefined;
      const sanitized = this.entry(draft, carrier);
      found?.entries.push(sanitized.entry);
      return sanitized;
    } catch (error) {
      if (!(error instanceof MalformedRecord)) throw error;
      found?.malformed.push(error);
      return undefined;
    } finally {
      // A copy is no second record, so it counts for nothing.
      if (counts) Object.assign(this.counts, counts);
    }
  }
}
