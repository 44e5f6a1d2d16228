import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { CallToolRequestSchema, CreateTaskResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { trace } from '@opentelemetry/api';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { guardServer } from '../../src/adapters/mcp/index.js';
import { allow, escalate, spanEventSink, transform } from '../../src/index.js';
import { emitterWith, never } from '../helpers/emitter.js';
import { CANARY, TRACE } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { tracing } from '../helpers/tracing.js';
import { adapterContract, at, drain } from './contract.js';

const INFO = { name: 'shop', version: '1' };
const withResult = (text) => ({ content: [{ type: 'text', text }] });

async function clientOf(server, sessionId) {
  const [client, [near, far]] = [new Client(INFO), InMemoryTransport.createLinkedPair()];
  far.sessionId = sessionId;
  await Promise.all([server.connect(far), client.connect(near)]);
  onTestFinished(() => client.close());
  return client;
}

function serverWith(guard, execute = () => 'found') {
  const server = guardServer(new McpServer(INFO), { agentId: 'support', ...guard });
  server.registerTool('lookup', { inputSchema: { q: z.string() } }, async (args) => withResult(await execute(args)));
  return server;
}

adapterContract(
  async ({ guard, tool, calls }) => {
    const client = await clientOf(serverWith(guard, tool));
    return {
      user: await Promise.all(calls.map((args) => drain(() => client.callTool({ name: 'lookup', arguments: args })))),
    };
  },
  { hasModel: false, withResult },
);

const call = { name: 'lookup', arguments: { q: CANARY } };
const traced = { ...call, _meta: { traceparent: `00-${TRACE.trace_id}-${TRACE.span_id}-01` } };

test("with no tracing at all, the records have the caller's trace, and not the transport's session id", async () => {
  const emitter = emitterWith([allow]);
  await (await clientOf(serverWith({ emitter }), CANARY)).callTool(traced);
  expect(emitter.records.map((record) => record.trace)).toEqual(new Array(6).fill(TRACE));
  expect(emitter.sunk[0].facts.conversation).toMatch(/^[0-9a-f]{32}$/);
});

test("a call is a server span under the caller's, with the records on it and the tool's spans below it", async () => {
  const { provider, finished, inSpan } = tracing();
  trace.setGlobalTracerProvider(provider);
  onTestFinished(() => trace.disable());
  const server = serverWith(
    { emitter: emitterWith([allow], { sink: spanEventSink }) },
    () => inSpan('inner', {}).spanId,
  );
  await (await clientOf(server)).callTool(traced);
  const [inner, own] = finished();
  expect([own.name, own.parentSpanContext.spanId, own.events.length]).toEqual(['tools/call lookup', TRACE.span_id, 6]);
  expect(inner.parentSpanContext).toMatchObject({ traceId: TRACE.trace_id, spanId: own.spanContext().spanId });
});

test('a call that is cancelled while it waits for approval does not run', async () => {
  const [ran, stop] = [[], new AbortController()];
  const resolve = () => never(stop.abort());
  const emitter = emitterWith([at('pre_tool_call', () => escalate())], { resolver: { resolve } });
  const client = await clientOf(serverWith({ emitter }, () => ran.push(1)));
  await expect(client.callTool(call, undefined, { signal: stop.signal })).rejects.toThrow();
  await eventually(() => expect(emitter.records.at(-1).interception_point).toBe('agent_shutdown'));
  expect(ran).toEqual([]);
});

test('a failure that a transform replaces with text is still a failure', async () => {
  const emitter = emitterWith([at('post_tool_call', () => transform('$target', 'hush'))]);
  const client = await clientOf(serverWith({ emitter }, () => Promise.reject(new Error(CANARY))));
  expect(await client.callTool(call)).toEqual({ ...withResult('hush'), isError: true });
});

test('a low-level server is guarded too, and a task, whose result no guard would see, is refused with a record', async () => {
  const [emitter, ran] = [emitterWith([allow]), []];
  const capabilities = { tools: {}, tasks: { requests: { tools: { call: {} } } } };
  const server = guardServer(new Server(INFO, { capabilities }), {
    emitter,
    agentId: 'a',
    caller: () => ({ tenantId: 't' }),
  });
  server.setRequestHandler(CallToolRequestSchema, () => withResult(String(ran.push(1))));
  const client = await clientOf(server);
  await client.callTool(call);
  await expect(
    client.request({ method: 'tools/call', params: { ...call, task: {} } }, CreateTaskResultSchema),
  ).rejects.toThrow(/no guard sees it/);
  expect([ran, emitter.sunk.at(-2)]).toMatchObject([
    [1],
    { record: { verdict: { decision: 'deny' } }, facts: { tenant: 't' } },
  ]);
});

test('a server whose tools are registered already is refused, since they would go unguarded', () => {
  const emitter = emitterWith([allow]);
  expect(() => guardServer(serverWith({ emitter }), { emitter, agentId: 'a' })).toThrow('before the first tool');
});

test('a tool name that a client made up is judged, and is in no fact and on no span', async () => {
  const { provider, finished } = tracing();
  trace.setGlobalTracerProvider(provider);
  onTestFinished(() => trace.disable());
  const seen = [];
  const emitter = emitterWith([at('pre_tool_call', ({ tool_call }) => seen.push(tool_call.name) && allow())]);
  const bare = guardServer(new Server(INFO, { capabilities: { tools: {} } }), { emitter, agentId: 'support' });
  bare.setRequestHandler(CallToolRequestSchema, () => withResult('found'));
  await (await clientOf(serverWith({ emitter }))).callTool({ name: CANARY });
  const client = await clientOf(bare);
  for (const name of [`refund(${CANARY})`, 'lookup']) await client.callTool({ name });
  expect(seen).toEqual([CANARY, `refund(${CANARY})`, 'lookup']);
  expect(emitter.sunk.flatMap(({ facts }) => facts.tool ?? []).join(' ')).toBe(
    `${'(unknown) '.repeat(4)}lookup lookup`,
  );
  expect(finished().map(({ name }) => name)).toEqual(
    ['(unknown)', '(unknown)', 'lookup'].map((it) => `tools/call ${it}`),
  );
});
