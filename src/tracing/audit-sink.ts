import { type Span, trace } from '@opentelemetry/api';
import { MalformedRecord } from '../../processors/projection/record.js';
import { Acknowledgement } from '../pipeline/acknowledgement.js';
import type { Sanitized } from '../pipeline/admit/sanitizer.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { EVENT, eventAttributes } from '../record/event.js';
import { isMarkedSalted } from '../record/salt.js';
import { traceOf } from '../record/trace.js';
import type { Facts } from '../record/types.js';
import type { AuditSink } from './hooks.js';
import { resourceFacts } from './span-event.js';

function addCopy(span: Span, { entry, canonical }: Sanitized): void {
  const attributes = eventAttributes(entry, canonical);
  attributes[EVENT.id] = entry.id;
  attributes[EVENT.copy] = true;
  span.addEvent(EVENT.name, attributes);
}

export function auditSink(pipeline: Pipeline, fixedFacts: Facts): AuditSink {
  const fallback: Facts = { service: process.env.OTEL_SERVICE_NAME || undefined };
  const fixed = Object.fromEntries(Object.entries(fixedFacts).filter(([, fact]) => fact !== undefined));
  return (record, given) => {
    const span = trace.getActiveSpan();
    let sanitized: Sanitized;
    try {
      // Spreading four objects takes several times as long (measured).
      const facts = Object.assign({}, fallback, resourceFacts(span), fixed, given);
      sanitized = pipeline.sanitizer.entry({ record, facts, salted: isMarkedSalted(record) }, traceOf(span));
    } catch (thrown) {
      // Anything else was thrown by a getter of the record, and may quote it.
      const error = thrown instanceof MalformedRecord ? thrown : new MalformedRecord('the record', 'plain JSON');
      pipeline.refuse(error, 'given to the sink');
      return Acknowledgement.refused(error);
    }
    try {
      if (span?.isRecording()) addCopy(span, sanitized);
    } catch {
      // The event is only a copy, and a broken tracer must not cost the record.
    }
    return pipeline.offer([sanitized.entry]);
  };
}
