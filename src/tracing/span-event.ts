import { type Span, trace } from '@opentelemetry/api';
import type { Resource } from '@opentelemetry/resources';
import { givenOrProcessKey } from '../pipeline/admit/identities.js';
import { Sanitizer } from '../pipeline/admit/sanitizer.js';
import { sanitizerSchema } from '../pipeline/admit/sanitizer-schema.js';
import { EVENT, eventAttributes } from '../record/event.js';
import { isMarkedSalted } from '../record/salt.js';
import { resourceAttributes } from '../record/sdk-span.js';
import { factsOf, RESOURCE_FACTS } from '../record/semconv.js';
import { traceOf } from '../record/trace.js';
import type { Facts, InterceptionRecord } from '../record/types.js';
import { Log } from '../support/log.js';

const factsByResource = new WeakMap<Resource, Facts>();

/** The service and environment of a span of the OpenTelemetry SDK. Other spans do not tell. */
export function resourceFacts(span: Span | undefined): Facts | undefined {
  const resource = (span as { resource?: Resource } | undefined)?.resource;
  if (!resource) return undefined;
  let facts = factsByResource.get(resource);
  if (!facts) {
    facts = factsOf(resourceAttributes(resource), RESOURCE_FACTS);
    if (!resource.asyncAttributesPending) factsByResource.set(resource, facts);
  }
  return facts;
}

const log = new Log();
const sanitizer = new Sanitizer(sanitizerSchema.parse({}), givenOrProcessKey(undefined, log), log);

/**
 * A sink that only puts the record on the active span, for a collector to pick up. The record is as safe as
 * the span: one that is unsampled, never ends or has too many events loses it. `audit.sink` has no such gaps.
 */
export function spanEventSink(record: InterceptionRecord, facts?: Facts): void {
  const span = trace.getActiveSpan();
  if (!span?.isRecording()) {
    log.write('warn', 'records_dropped', 'spanEventSink dropped a record: no recording span is active');
    return;
  }
  const draft = { record, facts: { ...resourceFacts(span), ...facts }, salted: isMarkedSalted(record) };
  const { entry, canonical } = sanitizer.entry(draft, traceOf(span));
  span.addEvent(EVENT.name, eventAttributes(entry, canonical));
}
