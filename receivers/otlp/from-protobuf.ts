/** Decodes OTLP's protobuf. The field numbers are those of opentelemetry-proto. */
import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { setMember } from '../../src/record/json.js';
import type { RawSpan, SpanLink } from '../../src/record/span.js';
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
  NO_TIME,
  PARENT_IS_REMOTE,
  retiredFormat,
  STATUSES,
  Tally,
} from './decoder.js';
import { HttpError } from './http-error.js';
import { Fields } from './protobuf-fields.js';

const REQUEST = { groups: 1 } as const;
/** A group by resource and a group by scope have one layout: what its members share, and the members. */
const GROUP = { shared: 1, members: 2, schemaUrl: 3, byInstrumentationLibrary: 1000 } as const;
const RESOURCE = { attributes: 1 } as const;
const SCOPE = { name: 1, version: 2 } as const;
const SPAN = {
  traceId: 1,
  spanId: 2,
  parentSpanId: 4,
  name: 5,
  kind: 6,
  startTime: 7,
  endTime: 8,
  attributes: 9,
  droppedAttributes: 10,
  events: 11,
  droppedEvents: 12,
  links: 13,
  droppedLinks: 14,
  status: 15,
  flags: 16,
} as const;
const SPAN_EVENT = { time: 1, name: 2, attributes: 3 } as const;
const LINK = { traceId: 1, spanId: 2 } as const;
const STATUS = { code: 3 } as const;
const LOG = { time: 1, attributes: 6, traceId: 9, spanId: 10, eventName: 12 } as const;
const ATTRIBUTE = { key: 1, value: 2 } as const;
const VALUE = { string: 1, bool: 2, int: 3, double: 4, list: 5 } as const;
const LIST = { values: 1 } as const;
/** The fields of a metric for a gauge, a sum, the two histograms and a summary. */
const METRIC_TYPES = new Set([5, 7, 9, 10, 11]);
const METRIC_DATA = { points: 1 } as const;

type Scope = RawSpan['scope'];
type ItemReader<Item> = (end: number, resource: Attributes, scope: Scope) => Item;

const withoutContent = (): HttpError =>
  new HttpError(400, 'a message of the request has unknown fields in the place of its content');

class ProtobufRequest {
  readonly #fields: Fields;
  readonly #tally = new Tally();
  #resourceWidth = 0;

  constructor(
    private readonly body: Buffer,
    private readonly isRead: IsRead,
  ) {
    this.#fields = new Fields(body);
  }

  spans(): Generator<RawSpan> {
    return this.#items('traces', (end, resource, scope) => this.#span(end, resource, scope));
  }

  logs(): Generator<RawSpan> {
    return this.#items('logs', (end, resource) => this.#log(end, resource));
  }

  countDataPoints(): number {
    let points = 0;
    for (const count of this.#items('metrics', (end) => this.#dataPointsOfMetric(end))) points += count;
    return points;
  }

  /** Every signal groups its items by resource, and then by scope. */
  *#items<Item>(signal: string, read: ItemReader<Item>): Generator<Item> {
    const fields = this.#fields;
    try {
      let hasGroups = false;
      while (this.#find(REQUEST.groups, this.body.length)) {
        hasGroups = true;
        const resourceEnd = this.#enterItem();
        const resource: Attributes = {};
        this.#readShared(resourceEnd, (end) => this.#addResource(end, resource));
        this.#resourceWidth = Object.keys(cutHugeValues(resource)).length;
        while (this.#find(GROUP.members, resourceEnd)) {
          const scopeEnd = this.#enterItem();
          const scope = { name: '', version: '' };
          this.#readShared(scopeEnd, (end) => this.#addScope(end, scope));
          while (this.#find(GROUP.members, scopeEnd)) yield read(this.#enterItem(), resource, scope);
        }
      }
      if (!hasGroups && this.body.length > 0) throw withoutContent();
    } catch (error) {
      if (error instanceof HttpError) throw error;
      const fault = `it is cut or wrong near byte ${fields.position}`;
      throw new HttpError(400, `the body is no OTLP ${signal} request in protobuf: ${fault}`);
    }
  }

  /** Skips to the next field of this number, if there is one before `end`. */
  #find(number: number, end: number): boolean {
    const fields = this.#fields;
    while (fields.next(end)) {
      if (fields.number === number) return true;
      fields.skip();
    }
    return false;
  }

  #enterItem(): number {
    this.#tally.addItem();
    return this.#fields.enter();
  }

  /** Reads a group's resource or scope, which may stand after its members, and goes back to the group's start. */
  #readShared(end: number, read: (end: number) => void): void {
    const fields = this.#fields;
    const start = fields.position;
    let hasMembers = false;
    let unknownField: number | undefined;
    while (fields.next(end)) {
      if (fields.number === GROUP.shared) {
        read(fields.enter());
        continue;
      }
      if (fields.number === GROUP.members) hasMembers = true;
      else if (fields.number !== GROUP.schemaUrl) unknownField = fields.number;
      fields.skip();
    }
    if (!hasMembers && unknownField !== undefined)
      throw unknownField === GROUP.byInstrumentationLibrary ? retiredFormat() : withoutContent();
    fields.position = start;
  }

  #addResource(end: number, resource: Attributes): void {
    while (this.#find(RESOURCE.attributes, end)) this.#addAttribute(resource);
  }

  #addScope(end: number, scope: Scope): void {
    const fields = this.#fields;
    while (fields.next(end)) {
      if (fields.number === SCOPE.name) scope.name = fields.text();
      else if (fields.number === SCOPE.version) scope.version = fields.text();
      else fields.skip();
    }
  }

  #span(end: number, resource: Attributes, scope: Scope): RawSpan {
    const fields = this.#fields;
    const span = emptySpan(resource, scope);
    this.#tally.addResourceReads(this.#resourceWidth);
    while (fields.next(end)) {
      const { number } = fields;
      if (number === SPAN.attributes) this.#addAttribute(span.attributes);
      else if (number === SPAN.events) span.events.push(this.#event(this.#enterItem()));
      else if (number === SPAN.traceId) span.traceId = fields.text('hex');
      else if (number === SPAN.spanId) span.spanId = fields.text('hex');
      else if (number === SPAN.parentSpanId) span.parentSpanId = fields.text('hex') || undefined;
      else if (number === SPAN.name) span.name = fields.name();
      else if (number === SPAN.kind) span.kind = KINDS[fields.uint32()] ?? SpanKind.INTERNAL;
      else if (number === SPAN.startTime) span.startTime = fields.time();
      else if (number === SPAN.endTime) span.endTime = fields.time();
      else if (number === SPAN.status) span.statusCode = this.#statusCode(fields.enter());
      else if (number === SPAN.flags) span.parentIsRemote = (fields.fixed32() & PARENT_IS_REMOTE) !== 0;
      else if (number === SPAN.links) span.links.push(this.#link(this.#enterItem()));
      else if (number === SPAN.droppedAttributes) span.droppedAttributes = fields.uint32();
      else if (number === SPAN.droppedEvents) span.droppedEvents = fields.uint32();
      else if (number === SPAN.droppedLinks) span.droppedLinks = fields.uint32();
      else fields.skip();
    }
    return finishSpan(span);
  }

  #event(end: number): RawSpan['events'][number] {
    const fields = this.#fields;
    const event = { name: '', time: NO_TIME, attributes: {} };
    while (fields.next(end)) {
      if (fields.number === SPAN_EVENT.attributes) this.#addAttribute(event.attributes);
      else if (fields.number === SPAN_EVENT.name) event.name = fields.name();
      else if (fields.number === SPAN_EVENT.time) event.time = fields.time();
      else fields.skip();
    }
    return event;
  }

  #link(end: number): SpanLink {
    const fields = this.#fields;
    const link = { traceId: '', spanId: '' };
    while (fields.next(end)) {
      if (fields.number === LINK.traceId) link.traceId = fields.text('hex');
      else if (fields.number === LINK.spanId) link.spanId = fields.text('hex');
      else fields.skip();
    }
    return link;
  }

  #statusCode(end: number): SpanStatusCode {
    let code = 0;
    while (this.#find(STATUS.code, end)) code = this.#fields.uint32();
    return STATUSES[code] ?? SpanStatusCode.UNSET;
  }

  #log(end: number, resource: Attributes): RawSpan {
    const fields = this.#fields;
    const carrier = emptySpan(resource, { name: '' });
    let eventName = '';
    while (fields.next(end)) {
      if (fields.number === LOG.attributes) this.#addAttribute(carrier.attributes);
      else if (fields.number === LOG.traceId) carrier.traceId = fields.text('hex');
      else if (fields.number === LOG.spanId) carrier.spanId = fields.text('hex');
      else if (fields.number === LOG.eventName) eventName = fields.name();
      // The time is read only for its type, which refuses spans that were sent as logs.
      else if (fields.number === LOG.time) fields.time();
      else fields.skip();
    }
    return finishLog(carrier, eventName);
  }

  #dataPointsOfMetric(end: number): number {
    const fields = this.#fields;
    let points = 0;
    while (fields.next(end)) {
      if (!METRIC_TYPES.has(fields.number)) {
        fields.skip();
        continue;
      }
      const dataEnd = fields.enter();
      for (; this.#find(METRIC_DATA.points, dataEnd); points++) fields.skip();
    }
    return points;
  }

  /** The value is found first and read last, since it may stand before the key that says whether it is wanted. */
  #addAttribute(attributes: Attributes): void {
    const fields = this.#fields;
    const end = fields.enter();
    let key = '';
    let valueStart = end;
    let valueEnd = end;
    this.#tally.addPart();
    while (fields.next(end)) {
      if (fields.number === ATTRIBUTE.key) key = fields.name();
      else if (fields.number === ATTRIBUTE.value) {
        valueEnd = fields.enter();
        valueStart = fields.position;
        fields.position = valueEnd;
      } else fields.skip();
    }
    fields.position = valueStart;
    setMember(attributes, key, this.isRead(key) ? this.#value(valueEnd) : undefined);
    fields.position = end;
  }

  #value(end: number): unknown {
    const fields = this.#fields;
    let value: unknown;
    while (fields.next(end)) {
      if (fields.number === VALUE.string) value = fields.text();
      else if (fields.number === VALUE.int) value = fields.int64();
      else if (fields.number === VALUE.bool) value = fields.uint32() !== 0;
      else if (fields.number === VALUE.double) value = fields.double();
      else if (fields.number === VALUE.list) value = this.#strings(fields.enter());
      else fields.skip();
    }
    return value;
  }

  /** No allowed attribute is a list of anything but strings, so other items are `undefined`. That bounds the depth. */
  #strings(end: number): (string | undefined)[] {
    const items: (string | undefined)[] = [];
    while (this.#find(LIST.values, end)) {
      const itemEnd = this.#fields.enter();
      let item: string | undefined;
      while (this.#find(VALUE.string, itemEnd)) item = this.#fields.text();
      this.#tally.addPart();
      items.push(item);
    }
    return items;
  }
}

export const FROM_PROTOBUF: Decoder = {
  spans: (body, isRead) => new ProtobufRequest(body, isRead).spans(),
  logs: (body, isRead) => new ProtobufRequest(body, alsoEventName(isRead)).logs(),
  countDataPoints: (body) => new ProtobufRequest(body, () => false).countDataPoints(),
};
