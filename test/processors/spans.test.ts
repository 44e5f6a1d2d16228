import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import { expect, test } from 'vitest';
import { payloadFree } from '../../src/index.js';
import { fromSdkSpan } from '../../src/record/sdk-span.js';
import { CANARY, range, record } from '../helpers/records.js';
import { tracing } from '../helpers/tracing.js';

function wrapped(options, config = {}) {
  const exporter = new InMemorySpanExporter();
  const app = tracing({
    processors: [new SimpleSpanProcessor({ exporter: payloadFree(exporter, options) })],
    ...config,
  });
  return { ...app, shipped: () => exporter.getFinishedSpans() };
}

test('a trace keeps its tree, timing, status code, error type and resource', () => {
  const resource = {
    'service.name': 'shop',
    'service.version': '1.2.0',
    'deployment.environment.name': 'prod',
    'k8s.pod.name': 'shop-1',
    'cloud.region': 'eu-west-1',
  };
  const { inSpan, shipped, finished } = wrapped(
    {},
    { resource: { ...resource, 'process.command_args': [CANARY], 'k8s.pod.label.x': CANARY } },
  );
  inSpan('parent', { kind: SpanKind.SERVER }, (parent) =>
    inSpan('child', { links: [{ context: parent.spanContext(), attributes: { why: CANARY } }] }, (child) => {
      child.recordException(new SyntaxError(CANARY));
      child.setStatus({ code: SpanStatusCode.ERROR, message: CANARY }).setAttribute('error.type', 'SyntaxError');
    }),
  );
  const outline = (span) => {
    const { traceId, spanId, parentSpanId, kind, startTime, endTime, statusCode, links } = fromSdkSpan(span);
    return { traceId, spanId, parentSpanId, kind, startTime, endTime, statusCode, links };
  };
  expect(shipped().map(outline)).toEqual(finished().map(outline));
  const [child] = shipped();
  expect(child.status).toStrictEqual({ code: SpanStatusCode.ERROR });
  expect(child.attributes['error.type']).toBe('SyntaxError');
  expect(child.events).toMatchObject([{ name: 'exception', attributes: { 'exception.type': 'SyntaxError' } }]);
  expect(child.resource.attributes).toStrictEqual(resource);
  expect(JSON.stringify(shipped())).not.toContain(CANARY);
  expect(finished()[0].status.message).toBe(CANARY);
});

test.each([
  [
    'chat small',
    {
      'gen_ai.operation.name': 'chat',
      'gen_ai.request.model': 'small',
      'gen_ai.usage.input_tokens': 7,
      'session.id': 's',
    },
  ],
  ['execute_tool search', { 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': 'search' }],
  ['invoke_agent support', { 'gen_ai.operation.name': 'invoke_agent', 'gen_ai.agent.name': 'support' }],
  ['GET /users/:id', { 'http.request.method': 'GET', 'http.route': '/users/:id', 'http.response.status_code': 200 }],
  ['POST', { 'http.method': 'POST', 'http.status_code': 500 }],
  ['SELECT', { 'db.system.name': 'postgresql', 'db.operation.name': 'SELECT' }],
  ['send', { 'messaging.system': 'kafka', 'messaging.operation.name': 'send' }],
  ['internal', {}],
])('a span is renamed "%s" from the attributes that it keeps', (name, attributes) => {
  const { inSpan, shipped } = wrapped();
  inSpan(CANARY, { attributes });
  expect(shipped()).toMatchObject([{ name, attributes }]);
});

test('a known constant stays the name', () => {
  const { inSpan, shipped } = wrapped();
  inSpan('ai.generateText.doGenerate', { attributes: { 'gen_ai.operation.name': 'chat' } });
  expect(shipped()[0].name).toBe('ai.generateText.doGenerate');
});

test('removed keys are counted, and named only if instrumentations are known to write them', () => {
  const { inSpan, shipped } = wrapped();
  const attributes = {
    'gen_ai.request.stop_sequences': [CANARY],
    'gen_ai.prompt.0.content': CANARY,
    [`gen_ai.prompt.1.${CANARY}`]: 1,
    'gen_ai.tool.call.id': CANARY,
    'gen_ai.usage.input_tokens': CANARY,
    [CANARY]: true,
  };
  inSpan('x', { attributes }, (span) => span.addEvent(CANARY));
  expect(shipped()[0].attributes).toStrictEqual({
    'verdictlog.removed': ['gen_ai.prompt.*', 'gen_ai.request.stop_sequences', 'gen_ai.tool.call.id'],
  });
  expect(shipped()[0]).toMatchObject({ droppedAttributesCount: 6, droppedEventsCount: 1, events: [] });
});

test('users can extend each list, and a type still holds', () => {
  const allow = {
    spanAttributes: { 'shop.items': 'int', 'shop.tier': 'string' },
    resourceAttributes: { team: 'string' },
    spanNames: ['checkout'],
    eventNames: ['retry'],
    scopeNames: ['app'],
  };
  const { inSpan, shipped } = wrapped({ allow }, { resource: { team: 'payments' } });
  inSpan('checkout', { attributes: { 'shop.items': CANARY, 'shop.tier': 'gold' } }, (span) => span.addEvent('retry'));
  expect(shipped()).toMatchObject([
    { name: 'checkout', events: [{ name: 'retry' }], instrumentationScope: { name: 'app' } },
  ]);
  expect([shipped()[0].attributes, shipped()[0].resource.attributes]).toEqual([
    { 'shop.tier': 'gold' },
    { team: 'payments' },
  ]);
});

test('a second pass changes nothing', () => {
  const exporter = new InMemorySpanExporter();
  const { inSpan, shipped } = wrapped({}, { spanLimits: { eventCountLimit: 999 } });
  const attributes = {
    'gen_ai.operation.name': 'chat',
    'gen_ai.request.model': 'm'.repeat(999),
    'input.value': CANARY,
  };
  inSpan(CANARY, { attributes }, (span) => {
    for (const _ of range(200)) span.recordException(new Error(CANARY));
    span.addEvent('agent_hooks.interception', { 'agent_hooks.record': JSON.stringify(record()) });
  });
  payloadFree(exporter).export(shipped(), () => {});
  expect(exporter.getFinishedSpans().map(fromSdkSpan)).toEqual(shipped().map(fromSdkSpan));
  expect(shipped()[0].events).toHaveLength(129);
  expect(shipped()[0].attributes['gen_ai.request.model']).toHaveLength(256);
});

test("another host's record event is projected, and stays an original for a collector", () => {
  const { inSpan, shipped } = wrapped({ messages: 'drop' });
  const verdict = { decision: 'transform', message: CANARY, transform: { path: '$target', value: CANARY } };
  inSpan('x', {}, (span) =>
    span.addEvent('agent_hooks.interception', {
      'agent_hooks.record': JSON.stringify(record({ verdict })),
      'agent_hooks.reason': CANARY,
    }),
  );
  const { attributes } = shipped()[0].events[0];
  expect(JSON.parse(attributes['agent_hooks.record']).verdict).toEqual({
    decision: 'transform',
    transform: { path: '$target' },
  });
  expect(attributes).not.toHaveProperty(['verdictlog.copy']);
  expect(JSON.stringify(attributes)).not.toContain(CANARY);
});

test('an unknown option is refused by name', () => {
  expect(() => payloadFree(new InMemorySpanExporter(), { alow: {} })).toThrow('unknown key "alow"');
});

const GET = { 'http.request.method': 'GET' };

test.each([
  ['a model call', true, SpanKind.CLIENT, 'llm.internal', { 'gen_ai.operation.name': 'chat' }],
  ['a query', true, SpanKind.CLIENT, '10.0.0.7', { 'db.system.name': 'postgresql' }],
  ['an RPC', true, SpanKind.CLIENT, 'billing', { 'rpc.system.name': 'grpc' }],
  ['a request to a provider', true, SpanKind.CLIENT, 'API.openai.com', GET],
  ['a request to a listed host', true, SpanKind.CLIENT, 'crm.example', GET],
  ['a request under a listed host', false, SpanKind.CLIENT, 'secret.crm.example', GET],
  ['a tool', false, SpanKind.CLIENT, 'secret.example', { 'gen_ai.operation.name': 'execute_tool' }],
  ['a served RPC', false, SpanKind.SERVER, 'secret.example', { 'rpc.system.name': 'grpc' }],
  ['a query that names a URL', false, SpanKind.CLIENT, 'me:secret@db/x', { 'db.system.name': 'postgresql' }],
])('whether %s keeps its host and port: %s', (_, isKept, kind, address, attributes) => {
  const { inSpan, shipped } = wrapped({ allow: { hosts: ['crm.example'] } });
  inSpan('call', { kind, attributes: { ...attributes, 'server.address': address, 'server.port': 443 } }, () => {});
  const kept = shipped()[0].attributes;
  expect([kept['server.address'], kept['server.port']]).toEqual(isKept ? [address, 443] : [undefined, undefined]);
});
