import { context, trace } from '@opentelemetry/api';
import { isTracingSuppressed } from '@opentelemetry/core';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { TracerProvider } from '@opentelemetry/sdk-trace';
import { describe, expect, test, vi } from 'vitest';
import { AgentContextBuilder, deny, InterceptionEmitter, openPipeline, spanEventSink } from '../../src/index.js';
import { throwing } from '../helpers/emitter.js';
import { filesIn } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { entryOf, range, record, sequences, TRACE } from '../helpers/records.js';
import { tracing } from '../helpers/tracing.js';

async function traced(config = {}, options = {}) {
  const out = collector('out', { takesSpans: true });
  const pipeline = await open({ exporters: [out], ...options });
  return { out, ...pipeline, ...tracing({ processors: [pipeline.audit.spanProcessor], ...config }) };
}

describe('audit.sink', () => {
  test("puts a copy on the active span, and the entry has that span's ids and service", async () => {
    const { audit, out, tracer, finished } = await traced();
    const emitter = new InterceptionEmitter({ sink: audit.sink }).register({ intercept: () => deny('no') });
    const contexts = new AgentContextBuilder({ agentId: 'support', framework: 'test', sessionId: 's-3' });
    const emitted = await tracer.startActiveSpan('work', (span) =>
      emitter.emitUnchecked(contexts.preToolCall('c', 'lookup', {})).finally(() => span.end()),
    );
    await audit.flush();
    const [span] = finished();
    const facts = { service: 'shop', agent: 'support', tool: 'lookup' };
    expect(out.entries).toMatchObject([{ record: emitted, facts }]);
    expect(emitted.trace).toEqual({ trace_id: span.spanContext().traceId, span_id: span.spanContext().spanId });
    expect(span.events).toMatchObject([{ name: 'agent_hooks.interception' }]);
    const { 'agent_hooks.record': text, ...others } = span.events[0].attributes;
    expect(JSON.parse(text)).toEqual(emitted);
    expect(others).toEqual({
      'agent_hooks.interception_point': 'pre_tool_call',
      'agent_hooks.decision': 'deny',
      'agent_hooks.reason': 'no',
      'agent_hooks.mode': 'enforce',
      'agent_hooks.session_id': 's-3',
      'agent_hooks.sequence': 0,
      'verdictlog.facts': JSON.stringify(facts),
      'verdictlog.id': out.entries[0].id,
      'verdictlog.copy': true,
      'verdictlog.salted': true,
    });
    expect(out.spans[0].events[0].attributes).toEqual(span.events[0].attributes);
  });

  test('loses no record to a full, ended, open or unsampled span, or to a length limit', async () => {
    const { audit, out, tracer, inSpan, finished } = await traced({ spanLimits: { attributeValueLengthLimit: 40 } });
    let sequence = 0;
    const emit = () => audit.sink(record({ sequence: sequence++ }));
    const within = (span) => context.with(trace.setSpan(context.active(), span), emit);
    inSpan('full', {}, () => range(200).forEach(emit));
    const ended = tracer.startSpan('ended');
    ended.end();
    within(ended);
    within(tracer.startSpan('never ends'));
    const unsampled = { traceId: TRACE.trace_id, spanId: TRACE.span_id, traceFlags: 0, isRemote: true };
    context.with(trace.setSpanContext(context.active(), unsampled), () => inSpan('unsampled', {}, emit));
    emit();
    await audit.flush();
    expect(finished()[0].events).toHaveLength(128);
    expect(sequences(out.entries)).toEqual(range(204));
    expect(out.entries.slice(-2).map((entry) => entry.record.trace?.trace_id)).toEqual([TRACE.trace_id, undefined]);
    expect(audit.stats().refused).toBe(0);
  });

  test('ships with no tracing at all, and with a span that throws', async () => {
    const out = collector();
    const { audit } = await open({ exporters: [out] });
    audit.sink(record());
    const span = tracing().tracer.startSpan('broken');
    span.addEvent = throwing(new Error('broken'));
    span.spanContext = span.addEvent;
    context.with(trace.setSpan(context.active(), span), () => audit.sink(record({ sequence: 1 })));
    await audit.flush();
    expect(sequences(out.entries)).toEqual([0, 1]);
  });

  test('exports run outside any span, with tracing suppressed', async () => {
    const seen = [];
    const spy = {
      id: 'spy',
      export: async () => void seen.push([isTracingSuppressed(context.active()), trace.getActiveSpan()]),
    };
    const { audit, inSpan } = await traced({}, { exporters: [spy] });
    inSpan('work', {}, () => audit.sink(record()));
    await vi.waitFor(() => expect(seen).toEqual([[true, undefined]]));
  });
});

describe('audit.spanProcessor', () => {
  const addRecord = (span, attributes) =>
    span.addEvent('agent_hooks.interception', { 'agent_hooks.record': JSON.stringify(record()), ...attributes });

  test("makes an entry of another host's event, with the span's ids and facts, and passes a copy on", async () => {
    const { audit, out, inSpan } = await traced();
    const { traceId, spanId } = inSpan('x', { attributes: { 'gen_ai.tool.name': 'search' } }, addRecord);
    await audit.flush();
    expect(out.entries).toMatchObject([
      { record: { trace: { trace_id: traceId, span_id: spanId } }, facts: { service: 'shop', tool: 'search' } },
    ]);
    expect(out.spans[0].events[0].attributes).toMatchObject({
      'verdictlog.copy': true,
      'verdictlog.id': out.entries[0].id,
    });
  });

  test('keeps the id and facts of an event that has them, and adds no trace', async () => {
    const { audit, out, inSpan } = await traced();
    inSpan('x', {}, (span) =>
      addRecord(span, { 'verdictlog.id': entryOf(record()).id, 'verdictlog.facts': '{"tenant":"t"}' }),
    );
    await audit.flush();
    expect(out.entries).toEqual([
      { id: entryOf(record()).id, observed_at: expect.any(String), record: record(), facts: { tenant: 't' } },
    ]);
  });

  test('gives the same entry through spanEventSink as through audit.sink', async () => {
    const { audit, out, inSpan } = await traced();
    inSpan('x', {}, () => [audit.sink, spanEventSink].map((sink) => sink(record(), { tool: 't' })));
    await audit.flush();
    expect(out.entries).toEqual([out.entries[0], { ...out.entries[0], observed_at: expect.any(String) }]);
  });

  test('counts a record that a length limit cut, and names that cause', async () => {
    const { audit, inSpan, log } = await traced({ spanLimits: { attributeValueLengthLimit: 40 } });
    inSpan('x', {}, addRecord);
    expect(audit.stats()).toMatchObject({ accepted: 0, refused: 1 });
    expect(log()).toContain('a length limit may have cut it');
  });

  test('never throws into span.end()', async () => {
    const { audit } = await traced();
    audit.spanProcessor.onEnd({});
    expect(audit.stats().spans.dropped).toBe(1);
  });

  test('takes a span whose resource is still being detected', async () => {
    const { audit, out } = await traced();
    const resource = resourceFromAttributes({ 'service.name': 'shop', 'cloud.region': new Promise(() => {}) });
    new TracerProvider({ resource, spanProcessors: [audit.spanProcessor] }).getTracer('app').startSpan('x').end();
    await audit.flush();
    expect(out.spans[0].resource).toEqual({ 'service.name': 'shop' });
  });

  test('delivers a burst of 10,000 spans whole, and leaves the pipeline open when the provider shuts down', async () => {
    const { audit, out, inSpan, provider } = await traced();
    for (const _ of range(10_000)) inSpan('x', {});
    await provider.shutdown();
    expect(out.spans).toHaveLength(10_000);
    audit.sink(record());
    await vi.waitFor(() => expect(out.entries).toHaveLength(1));
  });

  test('spools no span that no exporter takes', async () => {
    const out = collector();
    const { audit, inSpan, directory } = await traced({}, { exporters: [out] });
    inSpan('x', {});
    await audit.flush();
    expect([out.calls, filesIn(directory, '.segment')]).toEqual([0, []]);
  });

  test('spans past their own cap are dropped and counted, and crowd out no record', async () => {
    const { audit, out, inSpan, log } = await traced({}, { spool: { maxSpanBytes: 5000, maxBytes: 1e6 } });
    for (const sequence of range(100)) inSpan('x', {}, () => audit.sink(record({ sequence })));
    await audit.flush();
    expect(sequences(out.entries)).toEqual(range(100));
    expect(audit.stats().spans).toMatchObject({ accepted: out.spans.length, dropped: 100 - out.spans.length });
    expect(log()).toMatch(/dropped 1 spans.*cap of 5000 bytes/);
  });
});

test('a forgotten await is an error, not an agent with no trail', async () => {
  const opening = openPipeline({ directory: false, exporters: [collector()] });
  expect(() => new InterceptionEmitter({ sink: opening.sink })).toThrow('await it');
  await (await opening).shutdown();
});
