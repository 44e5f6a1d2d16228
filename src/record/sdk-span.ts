import { TraceFlags } from '@opentelemetry/api';
import { hrTimeDuration } from '@opentelemetry/core';
import type { Resource } from '@opentelemetry/resources';
import type { ReadableSpan } from '@opentelemetry/sdk-trace-base';
import type { RawSpan, SpanData } from './span.js';

/** The attributes that a resource has so far. Reading `attributes` while a detector still runs logs an error. */
export function resourceAttributes(resource: Resource): Record<string, unknown> {
  if (!resource.asyncAttributesPending) return resource.attributes;
  return Object.fromEntries(resource.getRawAttributes().toReversed());
}

export function fromSdkSpan(span: ReadableSpan): RawSpan {
  const { traceId, spanId } = span.spanContext();
  return {
    traceId,
    spanId,
    parentSpanId: span.parentSpanContext?.spanId,
    parentIsRemote: span.parentSpanContext?.isRemote,
    name: span.name,
    kind: span.kind,
    startTime: span.startTime,
    endTime: span.endTime,
    statusCode: span.status.code,
    attributes: span.attributes,
    events: span.events.map(({ name, time, attributes = {} }) => ({ name, time, attributes })),
    links: span.links.map(({ context }) => ({ traceId: context.traceId, spanId: context.spanId })),
    resource: resourceAttributes(span.resource),
    scope: span.instrumentationScope,
    droppedAttributes: span.droppedAttributesCount,
    droppedEvents: span.droppedEventsCount,
    droppedLinks: span.droppedLinksCount,
  };
}

/** Spans with equal resources share one `Resource`, which is how OTLP serializers group them. */
export function toSdkSpans(
  spans: readonly SpanData[],
  makeResource: (attributes: SpanData['resource']) => Resource,
): ReadableSpan[] {
  const resources = new Map<string, Resource>();
  return spans.map((span) => {
    const key = JSON.stringify(span.resource);
    const resource = resources.get(key) ?? makeResource(span.resource);
    resources.set(key, resource);
    const context = { traceId: span.traceId, spanId: span.spanId, traceFlags: TraceFlags.SAMPLED };
    const { parentSpanId, parentIsRemote } = span;
    return {
      name: span.name,
      kind: span.kind,
      spanContext: () => context,
      parentSpanContext: parentSpanId ? { ...context, spanId: parentSpanId, isRemote: parentIsRemote } : undefined,
      startTime: span.startTime,
      endTime: span.endTime,
      duration: hrTimeDuration(span.startTime, span.endTime),
      ended: true,
      status: { code: span.statusCode },
      attributes: span.attributes,
      events: span.events,
      links: span.links.map((link) => ({ context: { ...link, traceFlags: TraceFlags.SAMPLED } })),
      resource,
      instrumentationScope: span.scope,
      droppedAttributesCount: span.droppedAttributes,
      droppedEventsCount: span.droppedEvents,
      droppedLinksCount: span.droppedLinks,
    };
  });
}
