/** From a decoded request, which may have any shape if it was JSON, to spans. Throws `HttpError`. */
import { type HrTime, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { EVENT } from '../../src/record/event.js';
import { isObject, setMember } from '../../src/record/json.js';
import type { RawSpan } from '../../src/record/span.js';
import { cutId } from '../../src/record/text.js';
import { HttpError } from './http-error.js';

type Part = Record<string, unknown>;

const NONE: readonly Part[] = [];
const KINDS = [
  SpanKind.INTERNAL,
  SpanKind.INTERNAL,
  SpanKind.SERVER,
  SpanKind.CLIENT,
  SpanKind.PRODUCER,
  SpanKind.CONSUMER,
];
const KIND_NAMES = ['UNSPECIFIED', 'INTERNAL', 'SERVER', 'CLIENT', 'PRODUCER', 'CONSUMER'].map(
  (name) => `SPAN_KIND_${name}`,
);
const STATUSES = [SpanStatusCode.UNSET, SpanStatusCode.OK, SpanStatusCode.ERROR];
const STATUS_NAMES = ['UNSET', 'OK', 'ERROR'].map((name) => `STATUS_CODE_${name}`);
const PARENT_IS_REMOTE = 0x200;
const HUGE_TEXT = 1024;
const MANY_EVENTS = 16;
/** Projection reads a resource once for each of its spans. */
const MAX_RESOURCE_READS = 5_000_000;

function parts(value: unknown, name: string): readonly Part[] {
  if (value == null) return NONE;
  if (Array.isArray(value) && value.every(isObject)) return value;
  throw new HttpError(400, `${name} must be a list of objects`);
}

const text = (value: unknown): string => (typeof value === 'string' ? value : '');
const count = (value: unknown): number =>
  typeof value === 'number' || typeof value === 'string' ? Number(value) >>> 0 : 0;
const hexId = (value: unknown): string => (Buffer.isBuffer(value) ? value.toString('hex') : text(value).toLowerCase());
const choice = <Value>(value: unknown, names: string[], values: Value[]): Value =>
  values[typeof value === 'number' ? value : names.indexOf(value as string)] ?? (values[0] as Value);

/** A 64-bit integer is a `Long` from protobuf, and a string or a number in JSON. */
const isLong = (value: unknown): value is { low: number; high: number } =>
  isObject(value) && typeof value.low === 'number' && typeof value.high === 'number';

function integer(value: unknown): number {
  if (isLong(value)) return value.high * 2 ** 32 + (value.low >>> 0);
  return typeof value === 'number' || (typeof value === 'string' && value !== '') ? Number(value) : Number.NaN;
}

function time(value: unknown): HrTime {
  if (isLong(value)) {
    // 2^32 is 4 seconds and 294,967,296 ns. In two halves of 16 bits, no product leaves the exact doubles.
    const high = value.high >>> 0;
    const upper = (high >>> 16) * 294_967_296;
    const rest = (upper % 1e9) * 65_536 + (high & 0xffff) * 294_967_296 + (value.low >>> 0);
    return [high * 4 + Math.floor(upper / 1e9) * 65_536 + Math.floor(rest / 1e9), rest % 1e9];
  }
  const digits = typeof value === 'number' ? value.toFixed() : text(value);
  return /^\d{1,20}$/.test(digits) ? [Number(digits.slice(0, -9)), Number(digits.slice(-9))] : [0, 0];
}

/** protobufjs keeps its defaults on the prototype, so only an own member was sent. */
function plainValue(value: unknown): unknown {
  if (!isObject(value)) return undefined;
  if (Object.hasOwn(value, 'stringValue')) return value.stringValue;
  if (Object.hasOwn(value, 'boolValue')) return value.boolValue;
  if (Object.hasOwn(value, 'intValue')) return integer(value.intValue);
  if (Object.hasOwn(value, 'doubleValue')) return integer(value.doubleValue);
  if (!isObject(value.arrayValue)) return undefined;
  return parts(value.arrayValue.values, 'values').map((item) =>
    Object.hasOwn(item, 'stringValue') ? item.stringValue : undefined,
  );
}

function attributesOf(holder: unknown): Part {
  const attributes: Part = {};
  if (!isObject(holder)) return attributes;
  for (const { key, value } of parts(holder.attributes, 'attributes'))
    setMember(attributes, text(key), plainValue(value));
  return attributes;
}

/** Cuts huge values now, to the same text as truncation, which would hash them again for each record under them. */
function shared(attributes: Part): Part {
  for (const [key, value] of Object.entries(attributes))
    if (typeof value === 'string' && value.length > HUGE_TEXT) setMember<unknown>(attributes, key, cutId(value));
  return attributes;
}

function spanOf(span: Part, resource: Part, scope: RawSpan['scope']): RawSpan {
  const attributes = attributesOf(span);
  const events = parts(span.events, 'events');
  return {
    traceId: hexId(span.traceId),
    spanId: hexId(span.spanId),
    parentSpanId: hexId(span.parentSpanId) || undefined,
    parentIsRemote: (count(span.flags) & PARENT_IS_REMOTE) !== 0,
    name: text(span.name),
    kind: choice(span.kind, KIND_NAMES, KINDS),
    startTime: time(span.startTimeUnixNano),
    endTime: time(span.endTimeUnixNano),
    statusCode: choice((span.status as Part | null | undefined)?.code, STATUS_NAMES, STATUSES),
    attributes: events.length > MANY_EVENTS ? shared(attributes) : attributes,
    events: events.map((event) => ({
      name: text(event.name),
      time: time(event.timeUnixNano),
      attributes: attributesOf(event),
    })),
    links: parts(span.links, 'links').map((link) => ({ traceId: hexId(link.traceId), spanId: hexId(link.spanId) })),
    resource,
    scope,
    droppedAttributes: count(span.droppedAttributesCount),
    droppedEvents: count(span.droppedEventsCount),
    droppedLinks: count(span.droppedLinksCount),
  };
}

/** JSON that is meant as something else would otherwise be an empty request, and be acknowledged. */
function groups(request: unknown, name: string): readonly Part[] {
  if (!isObject(request) || (!(name in request) && Object.keys(request).length > 0)) {
    throw new HttpError(400, `the body must be an object with ${name}, and all its keys in lowerCamelCase`);
  }
  return parts(request[name], name);
}

export function* spansIn(request: unknown): Generator<RawSpan> {
  let resourceReads = 0;
  for (const group of groups(request, 'resourceSpans')) {
    const resource = shared(attributesOf(group.resource));
    const width = Object.keys(resource).length;
    for (const scoped of parts(group.scopeSpans, 'scopeSpans')) {
      const { name, version } = isObject(scoped.scope) ? scoped.scope : ({} as Part);
      const scope = { name: text(name), version: text(version) };
      const spans = parts(scoped.spans, 'spans');
      resourceReads += width * spans.length;
      if (resourceReads > MAX_RESOURCE_READS)
        throw new HttpError(413, 'the request has too many spans for the size of their resource: send smaller batches');
      for (const span of spans) yield spanOf(span, resource, scope);
    }
  }
}

/** Each log record that is our event, as a span that carries it. Other log records are none of our business. */
export function carriersIn(request: unknown): RawSpan[] {
  const carriers: RawSpan[] = [];
  for (const group of groups(request, 'resourceLogs')) {
    const resource = shared(attributesOf(group.resource));
    for (const log of parts(group.scopeLogs, 'scopeLogs').flatMap((scoped) => parts(scoped.logRecords, 'logRecords'))) {
      const carrier = spanOf(log, resource, { name: '' });
      const { attributes } = carrier;
      if ((log.eventName || attributes['event.name']) !== EVENT.name) continue;
      carrier.events = [{ name: EVENT.name, time: carrier.startTime, attributes }];
      carriers.push(carrier);
    }
  }
  return carriers;
}
