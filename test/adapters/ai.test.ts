import { setTimeout as sleep } from 'node:timers/promises';
import { Output, simulateReadableStream, stepCountIs, tool } from 'ai';
import manifest from 'ai/package.json' with { type: 'json' };
import { MockLanguageModelV3 } from 'ai/test';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { agentModel, guard } from '../../src/adapters/ai/index.js';
import { Agent, allow, deny, InterceptionBlocked, Session, transform } from '../../src/index.js';
import { redact } from '../../src/policies/index.js';
import { calling, mockModel, said } from '../helpers/ai.js';
import { emitterOf, emitterWith, never } from '../helpers/emitter.js';
import { collector, open } from '../helpers/pipeline.js';
import { CANARY } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { castWith, requestReply, texts } from '../helpers/sessions.js';
import { tracing } from '../helpers/tracing.js';
import { adapterContract, at, drain, through } from './contract.js';

const isVersion7 = manifest.version.startsWith('7');
const quiet = { onError() {}, includeRawChunks: true };
const WAYS = {
  generateText: (sdk, settings, prompt) => sdk.generateText({ ...settings, system: 'Be brief.', prompt }),
  streamText: (sdk, settings, prompt) =>
    sdk.streamText({ ...settings, ...quiet, system: 'Be brief.', prompt }).fullStream,
  'agent.generate': (sdk, settings, prompt) =>
    new sdk.ToolLoopAgent({ ...settings, instructions: 'Be brief.' }).generate({ prompt }),
  'agent.stream': async (sdk, settings, prompt) =>
    (await new sdk.ToolLoopAgent({ ...settings, ...quiet, instructions: 'Be brief.' }).stream({ prompt })).fullStream,
};

const driver =
  (way) =>
  async ({
    guard: options,
    tool: execute,
    input,
    calls,
    answer,
    inputSchema = z.object({ q: z.string() }),
    settings,
  }) => {
    const model = mockModel(calling(calls), said(answer));
    const all = { model, tools: { lookup: tool({ inputSchema, execute }) }, stopWhen: stepCountIs(3), ...settings };
    return { user: await drain(() => WAYS[way](guard(options), all, input)), model: model.prompts };
  };

describe.each(Object.keys(WAYS))('%s', (way) => adapterContract(driver(way)));

function guarded(interceptor = allow, options = {}) {
  const emitter = emitterWith([interceptor], options);
  const points = () => emitter.records.map(({ interception_point }) => interception_point);
  return { ...guard({ emitter, agentId: 'support' }), emitter, points };
}

test('dates, URLs, bytes and instances are judged as JSON, and keep their types beside a transform', async () => {
  class Order {
    total = 12n;
  }
  const judged = [];
  const policy = ({ interception_point: point, target }) => {
    if (point.endsWith('tool_call')) judged.push(target);
    return point === 'pre_tool_call' ? transform('$target.q', 'safe') : allow();
  };
  const { toolGot } = await through(driver('generateText'), policy, {
    inputSchema: z.object({ q: z.string(), on: z.string().transform((text) => new Date(text)) }),
    calls: [{ q: 'x', on: '2027-01-02' }],
    tool: () => ({ order: new Order(), link: new URL('https://example.com/a'), scan: new Uint8Array([1, 2]) }),
    settings: { stopWhen: stepCountIs(1) },
  });
  expect(toolGot).toEqual([{ q: 'safe', on: new Date('2027-01-02') }]);
  expect(judged).toEqual([
    { q: 'x', on: '2027-01-02T00:00:00.000Z' },
    { order: { total: '12' }, link: 'https://example.com/a', scan: 'AQI=' },
  ]);
});

test('an image passes beside a text that is redacted', async () => {
  const [model, image] = [mockModel(said('a cat')), new Uint8Array([137, 80, 78, 71])];
  const content = [...said(CANARY), { type: 'file', data: image, mediaType: 'image/png' }];
  const { generateText } = guarded(at('input', () => transform('$target.content[0].text', 'hush')));
  await generateText({ model, messages: [{ role: 'user', content }] });
  const [text, { data }] = model.prompts[0][0].content;
  // Version 7 wraps the bytes.
  expect([text.text, data.data ?? data]).toEqual(['hush', image]);
});

test('a result that cannot be mapped is denied, with a record', async () => {
  const result = { text: CANARY };
  result.self = result;
  const { of, modelSaw, userSaw } = await through(driver('streamText'), allow, { tool: () => result });
  expect(of('post_tool_call')).toMatchObject([
    {
      record: { verdict: { reason: 'host_error:context_invalid', message: expect.stringContaining('cycle') } },
      facts: { tool: 'lookup' },
    },
  ]);
  expect(modelSaw + userSaw).not.toContain(CANARY);
});

test('of a tool that streams, only the last value is let out', async () => {
  async function* steps() {
    yield* [CANARY, 'last'];
  }
  const { userSaw } = await through(driver('streamText'), allow, { tool: steps });
  expect([userSaw.includes('last'), userSaw.includes(CANARY)]).toEqual([true, false]);
});

test('no streamed text leaves while its verdict is awaited, and an abort closes the session', async () => {
  const [{ streamText, points, emitter }, stop] = [guarded(at('output', never)), new AbortController()];
  const seen = drain(
    () => streamText({ model: mockModel(said(CANARY)), prompt: 'hi', abortSignal: stop.signal }).fullStream,
  );
  await eventually(() => expect(points()).toContain('post_model_call'));
  stop.abort();
  expect(JSON.stringify(await seen)).not.toContain('CANAR');
  await eventually(() => expect(points().slice(-2)).toEqual(['output', 'agent_shutdown']));
  expect(emitter.records.at(-2).verdict.decision).toBe('deny');
});

test("the SDK's limit on the time between chunks still ends a stream that stalls", async () => {
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: new ReadableStream() }) });
  const { streamText, points } = guarded();
  const seen = await drain(() => streamText({ model, prompt: 'hi', timeout: { chunkMs: 20 }, ...quiet }).fullStream);
  expect(seen.at(-1).type).toBe('abort');
  await eventually(() => expect(points().at(-1)).toBe('agent_shutdown'));
});

test("an input is judged also when the caller begins the model's answer", async () => {
  const messages = ['user', 'assistant'].map((role) => ({ role, content: 'hi' }));
  await expect(guarded(at('input', () => deny())).generateText({ model: mockModel(), messages })).rejects.toThrow(
    'input was denied',
  );
});

test('nothing is let out of a stream that fails halfway', async () => {
  const model = mockModel([...said(CANARY), { type: 'error', error: 'broken' }]);
  const seen = JSON.stringify(await drain(() => guarded().streamText({ model, prompt: 'hi', ...quiet }).fullStream));
  expect([seen.includes('broken'), seen.includes('CANAR')]).toEqual([true, false]);
});

test("reasoning is judged, and keeps its signature; a provider's own tools show in the response", async () => {
  const providerMetadata = { mock: { signature: 'signed' } };
  const hosted = { toolCallId: 'h', toolName: 'search', providerExecuted: true, dynamic: true };
  const model = mockModel([
    { type: 'reasoning', text: 'let me think', providerMetadata },
    { type: 'tool-call', input: '{}', ...hosted },
    { type: 'tool-result', result: 'found', ...hosted },
    ...said('done'),
  ]);
  let judged = null;
  const { streamText } = guarded(({ response }) => {
    judged ??= response;
    return allow();
  });
  expect(await streamText({ model, prompt: 'hi' }).reasoning).toMatchObject([
    { text: 'let me think', providerMetadata },
  ]);
  expect(judged.content.map(({ type }) => type)).toEqual(['reasoning', 'tool-call', 'tool-result', 'text']);
});

test('a model that prepareStep or prepareCall chooses is guarded too, and a deny rejects as it is', async () => {
  const { generateText, ToolLoopAgent } = guarded(at('pre_model_call', () => deny()));
  const [model, other] = [mockModel(said('a')), mockModel(said('b'))];
  const prepareCall = (call) => ({ ...call, model: other });
  await expect(generateText({ model, prompt: 'hi', prepareStep: () => ({ model: other }) })).rejects.toThrow(
    InterceptionBlocked,
  );
  await expect(new ToolLoopAgent({ model, prepareCall }).generate({ prompt: 'hi' })).rejects.toThrow(
    InterceptionBlocked,
  );
  expect(other.prompts).toEqual([]);
});

test('a structured output is parsed from the text that passed', async () => {
  const { generateText } = guarded(at('output', () => transform('$target.content', '{"name":"hush"}')));
  const output = Output.object({ schema: z.object({ name: z.string() }) });
  const result = await generateText({ model: mockModel(said(`{"name":"${CANARY}"}`)), prompt: 'hi', output });
  expect(result.output).toEqual({ name: 'hush' });
});

test("a call that the SDK's own approval lets through on the next turn is still judged", async () => {
  const ran = [];
  const tools = { lookup: tool({ inputSchema: z.object({}), needsApproval: true, execute: () => ran.push(1) }) };
  const { generateText, points } = guarded(at('pre_tool_call', () => deny()));
  const [model, messages] = [mockModel(calling([{}]), said('no')), [{ role: 'user', content: 'hi' }]];
  const { content, response } = await guarded(allow).generateText({ model, tools, messages });
  const approval = { type: 'tool-approval-response', approvalId: content.at(-1).approvalId, approved: true };
  await generateText({
    model,
    tools,
    messages: [...messages, ...response.messages, { role: 'tool', content: [approval] }],
  });
  expect([ran, points().slice(0, 3)]).toEqual([[], ['agent_startup', 'input', 'pre_tool_call']]);
});

test.each([
  ['its reader leaves during a step that calls a tool', calling([{ q: 'x' }]), 'cancelled'],
  ['nobody reads it', [], 'completed'],
])('a stream has its shutdown when %s', async (_, calls, reason) => {
  const reasons = [];
  const ending = { points: ['agent_shutdown'], intercept: ({ target }) => reasons.push(target.reason) && allow() };
  const { streamText } = guard({ emitter: emitterOf([redact(), ending]), agentId: 'support' });
  const model = mockModel(
    [...said('Let me look it up.'), ...new Array(50).fill(said('More. ')).flat(), ...calls],
    said('done'),
  );
  const tools = { lookup: tool({ inputSchema: z.object({}), execute: () => 'found' }) };
  const result = streamText({ model, tools, prompt: 'hi', stopWhen: stepCountIs(3) });
  if (calls.length > 0) for await (const _ of result.textStream) break;
  await eventually(() => expect(reasons).toEqual([reason]));
});

async function readOneChunk({ textStream }) {
  for await (const _ of textStream) break;
}
const stopAtFirstText = ({ stopStream }) =>
  new TransformStream({
    transform(part, controller) {
      controller.enqueue(part);
      if (part.type === 'text-delta') stopStream();
    },
  });

// Since 7.1.25 the SDK cancels the model's stream when the last reader leaves. `stopStream` does so in every version.
test.each([
  ['the reader leaves', {}, readOneChunk],
  ['a transform stops the stream', { experimental_transform: stopAtFirstText }, (result) => result.consumeStream()],
])('if %s while text is withheld, the trail has the response, and no deny or error', async (_, settings, read) => {
  const reasons = [];
  const ending = { points: ['agent_shutdown'], intercept: ({ target }) => reasons.push(target.reason) && allow() };
  const emitter = emitterOf([redact(), ending]);
  const chunks = [
    { type: 'text-start', id: 't' },
    ...new Array(30).fill({ type: 'text-delta', id: 't', delta: 'rd. One more wo' }),
    { type: 'text-end', id: 't' },
    { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } },
  ];
  const model = new MockLanguageModelV3({
    doStream: async () => ({ stream: simulateReadableStream({ chunks, chunkDelayInMs: 10 }) }),
  });
  await read(guard({ emitter, agentId: 'support' }).streamText({ model, prompt: 'hi', ...settings, ...quiet }));
  await eventually(() => expect(reasons).toEqual([expect.stringMatching(/cancelled|completed/)]));
  expect(emitter.records.filter(({ verdict }) => verdict.decision !== 'allow')).toEqual([]);
  expect(emitter.records.map(({ interception_point }) => interception_point)).toContain('post_model_call');
});

test('a tool that runs after the browser has left is in the same session, before its shutdown', async () => {
  const emitter = emitterOf([redact()]);
  const model = mockModel([...said('Let me look it up.'), ...calling([{}])], said('done'));
  const tools = { lookup: tool({ inputSchema: z.object({}), execute: () => sleep(10, 'found') }) };
  const result = guard({ emitter, agentId: 'support' }).streamText({
    model,
    tools,
    prompt: 'hi',
    stopWhen: stepCountIs(3),
  });
  const body = result.toUIMessageStreamResponse().body.getReader();
  while (!new TextDecoder().decode((await body.read()).value).includes('text-delta'));
  void body.cancel();
  await eventually(() => expect(emitter.records.at(-1).interception_point).toBe('agent_shutdown'));
  await sleep(100);
  expect(emitter.records.map(({ sequence }) => sequence)).toEqual([...emitter.records.keys()]);
});

test.runIf(isVersion7)("a tool that calls others, and the application's search for tools, are guarded", async () => {
  const [{ toolSearch, experimental_toolCaller: toolCaller }, ran] = [await import('ai'), []];
  const inputSchema = z.object({});
  const bind = () => tool({ inputSchema, execute: () => ran.push('code') });
  const tools = {
    code: toolCaller(tool({ inputSchema }), { type: 'local', bind }),
    lookup: tool({ inputSchema, execute: () => 'found' }),
    search: toolSearch({ search: () => ran.push('search') && [] }),
  };
  for (const verdict of [deny, allow]) {
    const calls = ['code', 'search'].map((toolName) => ({
      type: 'tool-call',
      toolCallId: toolName,
      toolName,
      input: '{"query":"x"}',
    }));
    const settings = { model: mockModel(calls), tools, experimental_toolCallers: { lookup: ['code'] }, prompt: 'hi' };
    await guarded(at('pre_tool_call', () => verdict())).generateText(settings);
    expect(ran.sort()).toEqual(verdict === deny ? [] : ['code', 'search']);
  }
});

test('text that is held back does not count against the limit on the time between chunks', async () => {
  async function* chunks() {
    yield { type: 'text-start', id: 't' };
    for (const delta of ['Hello ', ...'a'.repeat(30)]) yield await sleep(20, { type: 'text-delta', id: 't', delta });
    yield { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } };
  }
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(chunks()) }) });
  const { streamText } = guard({ emitter: emitterOf([redact()]), agentId: 'support' });
  expect(await streamText({ model, prompt: 'hi', timeout: { chunkMs: 400 } }).text).toBe(`Hello ${'a'.repeat(30)}`);
});

test("a tool's error keeps its class and its codes, and the labels of a conversation go from call to call", async () => {
  class Refused extends Error {}
  const execute = () => Promise.reject(Object.assign(new Refused('no'), { status: 403, code: 'E_NO', body: CANARY }));
  const labels = new Set(['earlier']);
  const label = at('post_tool_call', ({ extensions }) => ({
    decision: 'allow',
    result_labels: [`after ${extensions.verdictlog.source_labels}`],
  }));
  const { generateText } = guard({ emitter: emitterWith([label]), agentId: 'support', labels });
  const tools = { lookup: tool({ inputSchema: z.object({}), execute }) };
  const { error } = (await generateText({ model: mockModel(calling([{}])), tools, prompt: 'hi' })).content.at(-1);
  expect([error instanceof Refused, error.message, { ...error }]).toEqual([true, 'no', { status: 403, code: 'E_NO' }]);
  expect([...labels]).toEqual(['earlier', 'after earlier']);
});

test("a changed call keeps the provider's opaque state, and loses what repeats or names the original", async () => {
  const [call] = calling([{ q: `say ${CANARY}` }]);
  const providerMetadata = { mock: { thoughtSignature: 'opaque', itemId: 'stored', echo: { parts: [CANARY] } } };
  const model = mockModel([{ ...call, providerMetadata }], said('done'));
  const hush = ({ target }) => (target.tool_calls[0] ? transform('$target.tool_calls[0].args.q', 'say hush') : allow());
  const tools = { lookup: tool({ inputSchema: z.object({ q: z.string() }), execute: () => 'found' }) };
  await guarded(at('post_model_call', hush)).generateText({ model, tools, prompt: 'hi', stopWhen: stepCountIs(2) });
  expect(model.prompts[1][1].content[0].providerOptions).toEqual({ mock: { thoughtSignature: 'opaque' } });
});

// CI runs the tests on both versions.
test.runIf(isVersion7).each(Object.keys(WAYS))(
  'with @ai-sdk/otel, every record of %s has the trace of its call',
  async (way) => {
    const { OpenTelemetry } = await import('@ai-sdk/otel'.toString());
    const { tracer, finished } = tracing();
    const emitter = emitterWith([allow]);
    const settings = { telemetry: { integrations: [new OpenTelemetry({ tracer })] } };
    await driver(way)({
      guard: { emitter, agentId: 'support' },
      tool: () => 'found',
      input: 'hi',
      calls: [{ q: 'x' }],
      answer: 'done',
      settings,
    });
    const root = finished()
      .find(({ parentSpanContext }) => !parentSpanContext)
      .spanContext();
    expect(emitter.records.map(({ trace }) => trace?.trace_id)).toEqual(new Array(10).fill(root.traceId));
    expect(emitter.records[0].trace.span_id).toBe(root.spanId);
  },
);

test.runIf(!isVersion7).each(['generateText', 'streamText'])(
  "with the SDK's telemetry, %s ships a readable trace and no prompt",
  async (way) => {
    const exporter = collector('backend', { takesSpans: true });
    const { audit } = await open({ exporters: [exporter] });
    const { tracer, finished } = tracing({ processors: [audit.spanProcessor], scope: 'ai' });
    await driver(way)({
      guard: { emitter: emitterWith([allow], { sink: audit.sink }), agentId: 'support' },
      tool: () => CANARY,
      input: CANARY,
      calls: [{ q: CANARY }],
      answer: CANARY,
      settings: { experimental_telemetry: { isEnabled: true, tracer } },
    });
    await audit.shutdown();
    expect(JSON.stringify(finished().map(({ attributes }) => attributes))).toContain(CANARY);
    expect(JSON.stringify(exporter)).not.toContain(CANARY);
    const { spans, entries } = exporter;
    const step = `ai.${way}.${way === 'streamText' ? 'doStream' : 'doGenerate'}`;
    expect(spans.map(({ name }) => name).sort()).toEqual([`ai.${way}`, step, step, 'ai.toolCall']);
    expect(spans.find(({ name }) => name === step).attributes).toMatchObject({ 'gen_ai.usage.input_tokens': 3 });
    const { attributes, events } = spans.find(({ name }) => name === 'ai.toolCall');
    // The call is judged before the SDK decides to run it, so only the record of its result is on its span.
    expect([attributes['ai.toolCall.name'], events.length]).toEqual(['lookup', 1]);
    expect(new Set(entries.map(({ record }) => record.trace.trace_id))).toEqual(new Set([spans[0].traceId]));
  },
);

test("an ai model serves as an Agent's model", async () => {
  const model = mockModel(said('no JSON'), said('{"message":"Result","payload":{"text":"short"}}'));
  const session = new Session(requestReply, castWith(new Agent(agentModel(model), 'Shorten it.')));
  expect(texts(await session.run())).toEqual(['draft', 'short']);
  expect(JSON.stringify(model.prompts[0])).toMatch(/system.*Shorten it.*user.*draft/);
});
