/** What the decoders of protobuf and of JSON share. */
import { type HrTime, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { EVENT } from '../../src/record/event.js';
import { setMember } from '../../src/record/json.js';
import type { RawSpan } from '../../src/record/span.js';
import { cutId } from '../../src/record/text.js';
import { HttpError } from './http-error.js';

export type Attributes = Record<string, unknown>;

/** Says whether the pipeline reads the value of an attribute. The others are decoded as `undefined`. */
export type IsRead = (key: string) => boolean;

/** Reads a request one span or log record at a time. Each method throws `HttpError`. */
export interface Decoder {
  spans(body: Buffer, isRead: IsRead): Iterable<RawSpan>;
  /** Each log record becomes a span, which has an event only if the record is our event. */
  logs(body: Buffer, isRead: IsRead): Iterable<RawSpan>;
  countDataPoints(body: Buffer): number;
}

/** By their numbers in OTLP. */
export const KINDS: readonly SpanKind[] = [
  SpanKind.INTERNAL,
  SpanKind.INTERNAL,
  SpanKind.SERVER,
  SpanKind.CLIENT,
  SpanKind.PRODUCER,
  SpanKind.CONSUMER,
];
export const STATUSES: readonly SpanStatusCode[] = [SpanStatusCode.UNSET, SpanStatusCode.OK, SpanStatusCode.ERROR];
export const PARENT_IS_REMOTE = 0x200;
export const NO_TIME: HrTime = [0, 0];

/** Two bytes of a request can ask for an object, so the size of the body alone does not bound the memory. */
export const MAX_PARTS = 2_500_000;
const MAX_ITEMS = 500_000;
/** Projection reads a resource once for each of its spans. */
const MAX_RESOURCE_READS = 5_000_000;
const HUGE_TEXT = 1024;
const MANY_EVENTS = 16;
/** Senders that cannot set a log record's event name give it as this attribute. */
const EVENT_NAME_ATTRIBUTE = 'event.name';

const tooMany = (what: string): HttpError => new HttpError(413, `the request has ${what}: send smaller batches`);
export const tooManyParts = (): HttpError => tooMany(`more than ${MAX_PARTS} parts`);

export const retiredFormat = (): HttpError =>
  new HttpError(400, 'the request groups by instrumentation library, as OTLP did before 0.15: upgrade the sender');

/** Holds one request to the limits. */
export class Tally {
  #parts = 0;
  #items = 0;
  #resourceReads = 0;

  /** An attribute, or a value in a list. */
  addPart(): void {
    if (++this.#parts > MAX_PARTS) throw tooManyParts();
  }

  /** A span, a log record, an event, a link, or a group of those. */
  addItem(): void {
    if (++this.#items > MAX_ITEMS) throw tooMany(`more than ${MAX_ITEMS} spans, events, links and log records`);
  }

  addResourceReads(attributes: number): void {
    this.#resourceReads += attributes;
    if (this.#resourceReads > MAX_RESOURCE_READS) throw tooMany('too many spans for the size of their resource');
  }
}

/** Cuts huge values now, to the same text as truncation, which would hash them again for each record under them. */
export function cutHugeValues(attributes: Attributes): Attributes {
  for (const [key, value] of Object.entries(attributes))
    if (typeof value === 'string' && value.length > HUGE_TEXT) setMember<unknown>(attributes, key, cutId(value));
  return attributes;
}

export function emptySpan(resource: Attributes, scope: RawSpan['scope']): RawSpan {
  return {
    traceId: '',
    spanId: '',
    parentSpanId: undefined,
    parentIsRemote: false,
    name: '',
    kind: SpanKind.INTERNAL,
    startTime: NO_TIME,
    endTime: NO_TIME,
    statusCode: SpanStatusCode.UNSET,
    attributes: {},
    events: [],
    links: [],
    resource,
    scope,
    droppedAttributes: 0,
    droppedEvents: 0,
    droppedLinks: 0,
  };
}

export function finishSpan(span: RawSpan): RawSpan {
  if (span.events.length > MANY_EVENTS) cutHugeValues(span.attributes);
  return span;
}

export const alsoEventName =
  (isRead: IsRead): IsRead =>
  (key) =>
    isRead(key) || key === EVENT_NAME_ATTRIBUTE;

/** A log record with a record in it is ours even if it has no name, since some logging bridges cannot give one. */
export function finishLog(carrier: RawSpan, eventName: string): RawSpan {
  const { attributes } = carrier;
  const name = eventName || attributes[EVENT_NAME_ATTRIBUTE];
  if (name === EVENT.name || Object.hasOwn(attributes, EVENT.record))
    carrier.events.push({ name: EVENT.name, time: NO_TIME, attributes });
  return carrier;
}
