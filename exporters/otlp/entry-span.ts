import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import { EVENT, eventAttributes } from '../../src/record/event.js';
import type { SpanData } from '../../src/record/span.js';
import { timeOf } from '../../src/record/time.js';
import { ownSpanId, validTrace } from '../../src/record/trace.js';
import type { Entry } from '../../src/record/types.js';

/** A zero-length child of the span in which the decision was made. An entry with no trace is a trace of its own. */
export function entrySpan(entry: Entry): SpanData {
  const { id, observed_at, record, facts } = entry;
  const { trace_id = id, span_id } = validTrace(record);
  const time = millisToHrTime(timeOf(entry));
  const attributes = eventAttributes(entry);
  attributes[EVENT.id] = id;
  attributes[EVENT.observedAt] = observed_at;
  return {
    traceId: trace_id,
    spanId: ownSpanId(entry),
    parentSpanId: span_id,
    name: EVENT.name,
    kind: SpanKind.INTERNAL,
    startTime: time,
    endTime: time,
    statusCode: SpanStatusCode.UNSET,
    attributes: { 'session.id': record.session_id, [EVENT.id]: id },
    events: [{ name: EVENT.name, time, attributes }],
    links: [],
    resource: {
      'service.name': facts.service ?? 'unknown_service',
      ...(facts.environment && { 'deployment.environment.name': facts.environment }),
    },
    scope: { name: 'verdictlog' },
    droppedAttributes: 0,
    droppedEvents: 0,
    droppedLinks: 0,
  };
}
