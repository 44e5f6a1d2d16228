/** Decodes OTLP's JSON, which may have any shape. */
import { type HrTime, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { MAX_DEPTH, measureJson } from '../../src/formats/json-scan.js';
import { isObject, parseJson, setMember } from '../../src/record/json.js';
import type { RawSpan } from '../../src/record/span.js';
import {
  type Attributes,
  alsoEventName,
  cutHugeValues,
  type Decoder,
  emptySpan,
  finishLog,
  finishSpan,
  type IsRead,
  KINDS,
  MAX_PARTS,
  NO_TIME,
  PARENT_IS_REMOTE,
  STATUSES,
  Tally,
  tooManyParts,
} from './decoder.js';
import { HttpError } from './http-error.js';
import { listIn, objectIn, type Part, SHAPES, textIn, understood } from './json-shapes.js';

const KIND_NAMES = ['UNSPECIFIED', 'INTERNAL', 'SERVER', 'CLIENT', 'PRODUCER', 'CONSUMER'].map(
  (name) => `SPAN_KIND_${name}`,
);
const STATUS_NAMES = ['UNSET', 'OK', 'ERROR'].map((name) => `STATUS_CODE_${name}`);
const METRIC_TYPES = ['gauge', 'sum', 'histogram', 'exponentialHistogram', 'summary'];

const text = (value: unknown): string => (typeof value === 'string' ? value : '');
const hexId = (value: unknown): string => text(value).toLowerCase();
const enumNumber = (value: unknown, names: string[]): number =>
  typeof value === 'number' ? value : names.indexOf(text(value));

/** A 64-bit number comes as a string or as a number. */
function number(value: unknown): number {
  return typeof value === 'number' || (typeof value === 'string' && value !== '') ? Number(value) : Number.NaN;
}

const count = (value: unknown): number => number(value) >>> 0;

function time(value: unknown): HrTime {
  const digits = typeof value === 'number' ? value.toFixed() : text(value);
  return /^\d{1,20}$/.test(digits) ? [Number(digits.slice(0, -9)), Number(digits.slice(-9))] : NO_TIME;
}

function plainValue(value: Part): unknown {
  if (value.stringValue != null) return value.stringValue;
  if (value.boolValue != null) return value.boolValue;
  if (value.intValue != null) return number(value.intValue);
  if (value.doubleValue != null) return number(value.doubleValue);
  if (value.arrayValue != null) return listIn(objectIn(value, 'arrayValue'), 'values').map((item) => item.stringValue);
  understood(value, SHAPES.value);
  return undefined;
}

function parse(body: Buffer): Part {
  const { containers, depth } = measureJson(body);
  if (containers > MAX_PARTS) throw tooManyParts();
  if (depth > MAX_DEPTH) throw new HttpError(400, `the body is nested deeper than ${MAX_DEPTH} levels`);
  const request = parseJson(new TextDecoder().decode(body));
  if (request === undefined) throw new HttpError(400, 'the body is not valid JSON');
  if (!isObject(request)) throw new HttpError(400, 'the body must be a JSON object');
  return request;
}

type Placed = [item: Part, resource: Attributes, scope: RawSpan['scope']];

class JsonRequest {
  readonly #tally = new Tally();

  constructor(
    private readonly request: Part,
    private readonly isRead: IsRead,
  ) {}

  *spans(): Generator<RawSpan> {
    for (const [given, resource, scope] of this.#items('spans')) {
      const span = this.#carrier(understood(given, SHAPES.span), resource, scope);
      span.parentSpanId = hexId(given.parentSpanId) || undefined;
      span.parentIsRemote = (count(given.flags) & PARENT_IS_REMOTE) !== 0;
      span.name = text(given.name);
      span.kind = KINDS[enumNumber(given.kind, KIND_NAMES)] ?? SpanKind.INTERNAL;
      span.startTime = time(given.startTimeUnixNano);
      span.endTime = time(given.endTimeUnixNano);
      span.statusCode = STATUSES[enumNumber(objectIn(given, 'status').code, STATUS_NAMES)] ?? SpanStatusCode.UNSET;
      span.droppedAttributes = count(given.droppedAttributesCount);
      span.droppedEvents = count(given.droppedEventsCount);
      span.droppedLinks = count(given.droppedLinksCount);
      for (const event of this.#counted(given, 'events')) {
        understood(event, SHAPES.event);
        const attributes = this.#attributes(event);
        span.events.push({ name: textIn(event, 'name'), time: time(event.timeUnixNano), attributes });
      }
      for (const link of this.#counted(given, 'links'))
        span.links.push({ traceId: hexId(link.traceId), spanId: hexId(link.spanId) });
      yield finishSpan(span);
    }
  }

  *logs(): Generator<RawSpan> {
    for (const [given, resource] of this.#items('logs')) {
      const carrier = this.#carrier(understood(given, SHAPES.log), resource, { name: '' });
      yield finishLog(carrier, textIn(given, 'eventName'));
    }
  }

  countDataPoints(): number {
    let points = 0;
    for (const [metric] of this.#items('metrics'))
      for (const type of METRIC_TYPES) points += listIn(objectIn(metric, type), 'dataPoints').length;
    return points;
  }

  /** Every signal groups its items by resource, and then by scope. */
  *#items(signal: 'spans' | 'logs' | 'metrics'): Generator<Placed> {
    const { request, resourceGroup, scopeGroup } = SHAPES[signal];
    for (const group of this.#counted(understood(this.request, request), request.content)) {
      understood(group, resourceGroup);
      const resource = cutHugeValues(this.#attributes(understood(objectIn(group, 'resource'), SHAPES.resource)));
      const width = Object.keys(resource).length;
      for (const scoped of this.#counted(group, resourceGroup.content)) {
        const { name, version } = objectIn(understood(scoped, scopeGroup), 'scope');
        const scope = { name: text(name), version: text(version) };
        for (const item of this.#counted(scoped, scopeGroup.content)) {
          if (signal === 'spans') this.#tally.addResourceReads(width);
          yield [item, resource, scope];
        }
      }
    }
  }

  #counted(holder: Part, name: string): readonly Part[] {
    const items = listIn(holder, name);
    for (const _ of items) this.#tally.addItem();
    return items;
  }

  #carrier(given: Part, resource: Attributes, scope: RawSpan['scope']): RawSpan {
    const span = emptySpan(resource, scope);
    span.traceId = hexId(given.traceId);
    span.spanId = hexId(given.spanId);
    span.attributes = this.#attributes(given);
    return span;
  }

  #attributes(holder: Part): Attributes {
    const attributes: Attributes = {};
    for (const attribute of listIn(holder, 'attributes')) {
      const key = textIn(understood(attribute, SHAPES.attribute), 'key');
      setMember(attributes, key, this.isRead(key) ? plainValue(objectIn(attribute, 'value')) : undefined);
    }
    return attributes;
  }
}

/** Nothing is parsed until the first item is read, since a thread may read the request in this one's place. */
export const FROM_JSON: Decoder = {
  *spans(body, isRead) {
    yield* new JsonRequest(parse(body), isRead).spans();
  },
  *logs(body, isRead) {
    yield* new JsonRequest(parse(body), alsoEventName(isRead)).logs();
  },
  countDataPoints: (body) => new JsonRequest(parse(body), () => false).countDataPoints(),
};
