import * as client2 from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import {
  CallToolRequestSchema,
  CreateTaskResultSchema,
  ElicitRequestSchema,
  McpError,
} from '@modelcontextprotocol/sdk/types.js';
import * as server2 from '@modelcontextprotocol/server';
import { SpanStatusCode, trace } from '@opentelemetry/api';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { guardServer } from '../../src/adapters/mcp/index.js';
import { allow, deny, escalate, spanEventSink, transform } from '../../src/index.js';
import { allowTools, redact } from '../../src/policies/index.js';
import { emitterOf, emitterWith, never } from '../helpers/emitter.js';
import { CANARY, TRACE } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { tracing } from '../helpers/tracing.js';
import { adapterContract, at, drain } from './contract.js';

const INFO = { name: 'shop', version: '1' };
const withResult = (text) => ({ content: [{ type: 'text', text }] });
const call = { name: 'lookup', arguments: { q: CANARY } };
const traced = { ...call, _meta: { traceparent: `00-${TRACE.trace_id}-${TRACE.span_id}-01` } };

const SDKS = {
  1: {
    ...{ Client, InMemoryTransport, Server, McpServer },
    ProtocolError: McpError,
    methods: { call: CallToolRequestSchema, elicit: ElicitRequestSchema },
    inputSchema: { q: z.string() },
    notify: (extra, notification) => extra.sendNotification(notification),
    callTool: (client, params, options) => client.callTool(params, undefined, options),
  },
  2: {
    ...server2,
    Client: client2.Client,
    methods: { call: 'tools/call', elicit: 'elicitation/create' },
    inputSchema: z.object({ q: z.string() }),
    notify: (context, notification) => context.mcpReq.notify(notification),
    callTool: (client, params, options) => client.callTool(params, options),
  },
};

/** The client's `received` has every message that came to it. */
async function connect(sdk, server, sessionId) {
  const client = new sdk.Client(INFO, { capabilities: { elicitation: { form: {} } } });
  client.setRequestHandler(sdk.methods.elicit, () => ({ action: 'decline' }));
  const [near, far] = sdk.InMemoryTransport.createLinkedPair();
  far.sessionId = sessionId;
  await Promise.all([server.connect(far), client.connect(near)]);
  onTestFinished(() => client.close());
  const [received, { onmessage }] = [[], near];
  near.onmessage = (message, ...more) => received.push(message) && onmessage(message, ...more);
  return Object.assign(client, { received });
}

function globalTracing() {
  const traces = tracing();
  trace.setGlobalTracerProvider(traces.provider);
  onTestFinished(() => trace.disable());
  return traces;
}

describe.each(Object.entries(SDKS))('version %s', (version, sdk) => {
  const clientOf = (server, sessionId) => connect(sdk, server, sessionId);
  const register = (server, execute = () => 'found') =>
    server.registerTool('lookup', { inputSchema: sdk.inputSchema }, async (args, extra) =>
      withResult(await execute(args, extra, server)),
    );

  function serverWith(guard, execute) {
    const server = guardServer(new sdk.McpServer(INFO, { capabilities: { logging: {} } }), {
      agentId: 'support',
      ...guard,
    });
    register(server, execute);
    return server;
  }

  function bareServerWith(emitter, handler) {
    const server = guardServer(new sdk.Server(INFO, { capabilities: { tools: {} } }), { emitter, agentId: 'support' });
    server.setRequestHandler(sdk.methods.call, handler);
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

  test("with no tracing at all, the records have the caller's trace, and not the transport's session id", async () => {
    const emitter = emitterWith([allow]);
    await (await clientOf(serverWith({ emitter }), CANARY)).callTool(traced);
    expect(emitter.records.map((record) => record.trace)).toEqual(new Array(6).fill(TRACE));
    expect(emitter.sunk[0].facts.conversation).toMatch(/^[0-9a-f]{32}$/);
  });

  test("a call is a server span under the caller's, with the records on it and the tool's spans below it", async () => {
    const { finished, inSpan } = globalTracing();
    const server = serverWith(
      { emitter: emitterWith([allow], { sink: spanEventSink }) },
      () => inSpan('inner', {}).spanId,
    );
    await (await clientOf(server)).callTool(traced);
    const [inner, own] = finished();
    expect([own.name, own.parentSpanContext.spanId, own.events.length]).toEqual([
      'tools/call lookup',
      TRACE.span_id,
      6,
    ]);
    expect(inner.parentSpanContext).toMatchObject({ traceId: TRACE.trace_id, spanId: own.spanContext().spanId });
  });

  test('a call that is cancelled while it waits for approval does not run', async () => {
    const [ran, stop] = [[], new AbortController()];
    const resolve = () => never(stop.abort());
    const emitter = emitterWith([at('pre_tool_call', () => escalate())], { resolver: { resolve } });
    const client = await clientOf(serverWith({ emitter }, () => ran.push(1)));
    await expect(sdk.callTool(client, call, { signal: stop.signal })).rejects.toThrow();
    await eventually(() => expect(emitter.records.at(-1).interception_point).toBe('agent_shutdown'));
    expect(ran).toEqual([]);
  });

  test('a failure that a transform replaces with text is still a failure', async () => {
    const emitter = emitterWith([at('post_tool_call', () => transform('$target', 'hush'))]);
    const client = await clientOf(serverWith({ emitter }, () => Promise.reject(new Error(CANARY))));
    expect(await client.callTool(call)).toEqual({ ...withResult('hush'), isError: true });
  });

  test('a tool name that a client made up is judged, and is in no fact and on no span', async () => {
    const { finished } = globalTracing();
    const seen = [];
    const emitter = emitterWith([at('pre_tool_call', ({ tool_call }) => seen.push(tool_call.name) && allow())]);
    const bare = bareServerWith(emitter, () => withResult('found'));
    await (await clientOf(serverWith({ emitter }))).callTool({ name: CANARY }).catch(() => {});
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

  test.each([
    ['itself', (server) => server],
    ["the Claude Agent SDK's wrapper", (instance) => ({ type: 'sdk', name: 'shop', instance })],
  ])('a server that has tools already is guarded, given as %s', async (_, wrap) => {
    const [server, ran] = [new sdk.McpServer(INFO), []];
    register(server, () => String(ran.push(1)));
    const given = wrap(server);
    expect(guardServer(given, { emitter: emitterOf([allowTools([])]), agentId: 'support' })).toBe(given);
    expect([await (await clientOf(server)).callTool(call), ran]).toMatchObject([{ isError: true }, []]);
  });

  test.each([
    ['masked', redact(), { error: { code: -32001, data: { to: '[REDACTED:email]' } } }],
    ['denied', redact({ action: 'deny' }), { result: { isError: true } }],
    ['let through', allowTools(['lookup']), { error: { code: -32001, data: { to: 'jane@example.com' } } }],
  ])("the data of a handler's error is %s", async (_, policy, answer) => {
    const refuse = () => Promise.reject(new sdk.ProtocolError(-32001, 'refused', { to: 'jane@example.com' }));
    const client = await clientOf(bareServerWith(emitterOf([policy]), refuse));
    await client.callTool(call).catch(() => {});
    expect(client.received).toMatchObject([answer]);
  });

  test.each(['mask', 'deny'])(
    'the logs, progress and questions of a tool are judged, and can be %sed',
    async (action) => {
      const message = 'Writing to jane@example.com';
      const emitter = emitterOf([redact({ action })]);
      const execute = async (_, extra, { server }) => {
        void sdk.notify(extra, {
          method: 'notifications/progress',
          params: { progressToken: 1, progress: 1, message },
        });
        void sdk.notify(extra, { method: 'notifications/progress', params: { progressToken: 1, progress: 2 } });
        void server.sendLoggingMessage({ level: 'info', data: { message } });
        await server.elicitInput({ message, requestedSchema: { type: 'object', properties: {} } }).catch(() => {});
        setTimeout(() => server.sendLoggingMessage({ level: 'info', data: message }), 20);
        return 'found';
      };
      const client = await clientOf(serverWith({ emitter }, execute));
      await client.callTool(call);
      await eventually(() =>
        expect(emitter.records.filter((it) => it.interception_point === 'agent_shutdown')).toHaveLength(2),
      );
      const methods = client.received.map(({ method = 'result' }) => method.replace('notifications/', ''));
      const all = ['progress', 'progress', 'message', 'elicitation/create', 'result', 'message'];
      expect(methods).toEqual(action === 'mask' ? all : ['progress', 'result']);
      expect(JSON.stringify(client.received)).not.toContain('jane');
    },
  );

  test("a failed tool sets its span's status and error.type", async () => {
    const { finished } = globalTracing();
    const [emitter, fail] = [emitterWith([allow]), () => Promise.reject(new RangeError(CANARY))];
    for (const server of [serverWith({ emitter }), serverWith({ emitter }, fail), bareServerWith(emitter, fail)])
      await (await clientOf(server)).callTool(call).catch(() => {});
    expect(finished().map(({ status, attributes }) => [status, attributes['error.type']])).toEqual([
      [{ code: SpanStatusCode.UNSET }, undefined],
      [{ code: SpanStatusCode.ERROR }, 'tool_error'],
      [{ code: SpanStatusCode.ERROR }, 'RangeError'],
    ]);
  });

  test('the labels of one call hold in the next call of its connection, and in no other', async () => {
    const taint = ({ interception_point: point, extensions }) => {
      if (point === 'pre_tool_call' && extensions.verdictlog.source_labels.includes('untrusted'))
        return deny('tainted');
      return point === 'post_tool_call' ? { decision: 'allow', result_labels: ['untrusted'] } : allow();
    };
    const server = serverWith({ emitter: emitterWith([taint]) });
    const first = await clientOf(server);
    const results = [await first.callTool(call), await first.callTool(call)];
    await first.close();
    results.push(await (await clientOf(server)).callTool(call));
    expect(results.map(({ isError }) => isError)).toEqual([undefined, true, undefined]);
  });

  test.runIf(version === '2')('a question that a tool returns is judged', async () => {
    const emitter = emitterOf([redact()]);
    const server = guardServer(new sdk.McpServer(INFO), { emitter, agentId: 'support' });
    const question = sdk.inputRequired.elicit({
      message: 'Write to jane@example.com?',
      requestedSchema: { type: 'object', properties: {} },
    });
    server.registerTool('lookup', { inputSchema: sdk.inputSchema }, (_, { mcpReq }) =>
      mcpReq.inputResponses ? withResult('done') : sdk.inputRequired({ inputRequests: { sure: question } }),
    );
    const client = await clientOf(server);
    expect(await client.callTool(call)).toMatchObject(withResult('done'));
    expect(client.received[0].params.message).toBe('Write to [REDACTED:email]?');
  });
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
  const client = await connect(SDKS[1], server);
  await client.callTool(call);
  await expect(
    client.request({ method: 'tools/call', params: { ...call, task: {} } }, CreateTaskResultSchema),
  ).rejects.toThrow(/no guard sees it/);
  expect([ran, emitter.sunk.at(-2)]).toMatchObject([
    [1],
    { record: { verdict: { decision: 'deny' } }, facts: { tenant: 't' } },
  ]);
});

test('what is no server that we know is refused, with the versions that we can guard', () => {
  expect(() => guardServer({ server: {} }, { emitter: emitterWith([allow]), agentId: 'a' })).toThrow(
    /sdk from 1\.\d+\.\d+ up to 1\.x, and @modelcontextprotocol\/server from 2/,
  );
});
