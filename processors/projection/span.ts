import { isValidSpanId, SpanKind } from '@opentelemetry/api';
import { EVENT } from '../../src/record/event.js';
import { setMember } from '../../src/record/json.js';
import { spanName } from '../../src/record/semconv.js';
import type { RawSpan, SpanAttributes, SpanAttributeValue, SpanData, SpanEvent } from '../../src/record/span.js';
import { hasValidIds } from '../../src/record/trace.js';
import {
  type AttributeType,
  EVENT_NAMES,
  KNOWN_REMOVED_KEYS,
  RESOURCE_ATTRIBUTES,
  SCOPE_NAMES,
  SPAN_ATTRIBUTES,
  SPAN_NAMES,
} from './allow-lists.js';
import type { Allow } from './allow-schema.js';
import { HOST_ATTRIBUTES, HostRule } from './hosts.js';

/** Rebuilds the attributes of an event that carries a record. */
export type RecordEventProjection = (attributes: Record<string, unknown>) => SpanAttributes;

const REMOVED = 'verdictlog.removed';

const HAS_TYPE: Record<AttributeType, (value: unknown) => boolean> = {
  string: (value) => typeof value === 'string',
  int: Number.isSafeInteger,
  double: Number.isFinite,
  boolean: (value) => typeof value === 'boolean',
  'string[]': (value) => Array.isArray(value) && value.every((item) => typeof item === 'string'),
};

/** The removals from one span. */
class Removals {
  count = 0;
  readonly known = new Set<string>();

  add(key: string, value: unknown): void {
    // An earlier projection's list is carried over, so that a second pass changes nothing.
    if (key === REMOVED && Array.isArray(value)) {
      for (const name of value) if (KNOWN_REMOVED_KEYS.has(name)) this.known.add(name);
      return;
    }
    this.count++;
    const numbered = key.search(/\.\d+\./);
    const name = numbered < 0 ? key : `${key.slice(0, numbered)}.*`;
    if (KNOWN_REMOVED_KEYS.has(name)) this.known.add(name);
  }
}

function allowed(
  given: Record<string, unknown>,
  types: ReadonlyMap<string, AttributeType>,
  removals?: Removals,
): SpanAttributes {
  const attributes: SpanAttributes = {};
  for (const key of Object.keys(given)) {
    const [value, type] = [given[key], types.get(key)];
    if (type && HAS_TYPE[type](value)) setMember(attributes, key, value as SpanAttributeValue);
    else removals?.add(key, value);
  }
  return attributes;
}

/** Rebuilds spans from exact, typed keys and known names. */
export class SpanProjection {
  readonly #spanTypes: Map<string, AttributeType>;
  readonly #spanTypesWithHost: Map<string, AttributeType>;
  readonly #hosts: HostRule;
  readonly #resourceTypes: Map<string, AttributeType>;
  readonly #spanNames: Set<string>;
  readonly #eventNames: Set<string>;
  readonly #scopeNames: Set<string>;

  constructor(allow: Allow) {
    this.#spanTypes = new Map([...SPAN_ATTRIBUTES, ...Object.entries(allow.spanAttributes)]);
    this.#spanTypesWithHost = new Map([...HOST_ATTRIBUTES, ...this.#spanTypes]);
    this.#hosts = new HostRule(allow.hosts);
    this.#resourceTypes = new Map([...RESOURCE_ATTRIBUTES, ...Object.entries(allow.resourceAttributes)]);
    this.#spanNames = new Set([...SPAN_NAMES, EVENT.name, ...allow.spanNames]);
    this.#eventNames = new Set([...EVENT_NAMES, ...allow.eventNames]);
    this.#scopeNames = new Set([...SCOPE_NAMES, ...allow.scopeNames]);
  }

  /** Whether the value under this key makes any difference to a projection. */
  reads(key: string): boolean {
    return this.#spanTypesWithHost.has(key) || this.#resourceTypes.has(key) || key === REMOVED;
  }

  project(span: RawSpan, projectRecordEvent: RecordEventProjection): SpanData {
    const removals = new Removals();
    const types = this.#hosts.keeps(span) ? this.#spanTypesWithHost : this.#spanTypes;
    const attributes = allowed(span.attributes, types, removals);
    const events: SpanEvent[] = [];
    for (const { name, time, attributes: given } of span.events) {
      const kept =
        name === EVENT.name
          ? projectRecordEvent(given)
          : this.#eventNames.has(name) && allowed(given, this.#spanTypes, removals);
      if (kept) events.push({ name, time, attributes: kept });
    }
    if (removals.known.size > 0) attributes[REMOVED] = [...removals.known].sort();
    const links = span.links.filter(hasValidIds);
    const resource = allowed(span.resource, this.#resourceTypes);
    // What follows the colon is the path of the executable.
    if (String(resource['service.name']).startsWith('unknown_service:')) resource['service.name'] = 'unknown_service';
    return {
      traceId: span.traceId,
      spanId: span.spanId,
      parentSpanId: span.parentSpanId && isValidSpanId(span.parentSpanId) ? span.parentSpanId : undefined,
      parentIsRemote: span.parentIsRemote,
      name: this.#spanNames.has(span.name)
        ? span.name
        : (spanName(attributes) ?? SpanKind[span.kind]?.toLowerCase() ?? 'internal'),
      kind: span.kind,
      startTime: span.startTime,
      endTime: span.endTime,
      statusCode: span.statusCode,
      attributes,
      events,
      links: links.map(({ traceId, spanId }) => ({ traceId, spanId })),
      resource,
      scope: this.#scope(span.scope),
      droppedAttributes: span.droppedAttributes + removals.count,
      droppedEvents: span.droppedEvents + span.events.length - events.length,
      droppedLinks: span.droppedLinks + span.links.length - links.length,
    };
  }

  #scope({ name, version }: RawSpan['scope']): SpanData['scope'] {
    if (!this.#scopeNames.has(name)) return { name: 'unknown' };
    return version && /^\d{1,4}\.\d{1,4}(\.\d{1,4}|b\d)$/.test(version) ? { name, version } : { name };
  }
}
