import { dispatchCustomEvent } from '@langchain/core/callbacks/dispatch';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage, AIMessageChunk, ToolMessage } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';
import { fakeModel } from '@langchain/core/testing';
import { Command, interrupt, MemorySaver, MessagesAnnotation, Send, StateGraph } from '@langchain/langgraph';
import {
  createAgent,
  createMiddleware,
  humanInTheLoopMiddleware,
  modelRetryMiddleware,
  providerStrategy,
  tool,
  toolRetryMiddleware,
  toolStrategy,
} from 'langchain';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { guard, guardMiddleware } from '../../src/adapters/langchain/index.js';
import { allow, deny, InterceptionBlocked, transform } from '../../src/index.js';
import { allowTools, redact } from '../../src/policies/index.js';
import { emitterOf, emitterWith } from '../helpers/emitter.js';
import { CANARY, range } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { adapterContract, at, drain, structured } from './contract.js';

/** Streams the answers of LangChain's fake in two tokens each, as a provider's model does when somebody listens. */
class Streaming extends BaseChatModel {
  constructor(fake) {
    super({});
    this.fake = fake;
  }
  _llmType() {
    return 'streaming';
  }
  bindTools = () => this;
  _generate = (messages) => this.fake._generate(messages);
  async *_streamResponseChunks(messages, _, runManager) {
    const { text, tool_calls = [] } = (await this._generate(messages)).generations[0].message;
    const tool_call_chunks = tool_calls.map((call, index) => ({ ...call, index, args: JSON.stringify(call.args) }));
    for (const fields of [{ content: text.slice(0, 5) }, { content: text.slice(5), tool_call_chunks }]) {
      const chunk = new ChatGenerationChunk({ text: fields.content, message: new AIMessageChunk(fields) });
      await runManager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
      yield chunk;
    }
  }
}

const schema = z.object({ q: z.string() });
const lookup = (execute, more) => tool((args, config) => execute(args, config), { name: 'lookup', schema, ...more });
const calling = (calls, name = 'lookup') =>
  new AIMessage({ content: '', tool_calls: calls.map((args, at) => ({ id: `c${at}`, name, args })) });
const asked = (content) => ({ messages: [{ role: 'user', content }] });

const WAYS = {
  invoke: (agent, input) => agent.invoke(input),
  stream: (agent, input) => agent.stream(input, { streamMode: ['messages', 'tools', 'updates', 'values'] }),
  'streamEvents v2': (agent, input) => agent.streamEvents(input, { version: 'v2' }),
  'streamEvents v3': (agent, input) => agent.streamEvents(input, { version: 'v3' }),
};

const MAKERS = {
  guard: (options, settings) => guard(options).createAgent(settings),
  guardMiddleware: (options, settings) => createAgent({ ...settings, middleware: [guardMiddleware(options)] }),
};

describe.each(Object.keys(WAYS).flatMap((way) => Object.keys(MAKERS).map((maker) => [way, maker])))(
  '%s with %s',
  (way, maker) =>
    adapterContract(async ({ guard: options, tool: execute, input, calls, answer }) => {
      const fake = fakeModel().respond(calling(calls)).respond(new AIMessage(answer));
      const model = way === 'invoke' ? fake : new Streaming(fake);
      const agent = MAKERS[maker](options, { model, tools: [lookup(execute)], systemPrompt: 'Be brief.' });
      const user = await drain(() => WAYS[way](agent, asked(input)));
      return { user, model: fake.calls.map(({ messages }) => messages.map(({ content }) => content)) };
    }),
);

function agentWith(interceptor, settings, options) {
  const emitter = emitterWith([interceptor]);
  const middleware = [guardMiddleware({ emitter, agentId: 'support', ...options })];
  const sessions = () =>
    [...new Set(emitter.records.map(({ session_id }) => session_id))].map((id) =>
      emitter.records.filter(({ session_id }) => session_id === id),
    );
  return { agent: createAgent({ middleware, ...settings }), emitter, sessions };
}
const thread = { configurable: { thread_id: 'thread-9' } };

test('the text that passed still comes as tokens, once, in each way to stream', async () => {
  const hush = at('output', () => transform('$target.content', 'hush'));
  const agent = () => agentWith(hush, { model: new Streaming(fakeModel().respond(new AIMessage(CANARY))) }).agent;
  const tokens = { messages: [], v2: [], v3: [], callback: [] };
  for await (const [message] of await agent().stream(asked('hi'), { streamMode: 'messages' }))
    tokens.messages.push(message.text);
  for await (const { event, data } of agent().streamEvents(asked('hi'), { version: 'v2' }))
    if (event === 'on_chat_model_stream') tokens.v2.push(data.chunk.text);
  for await (const message of (await agent().streamEvents(asked('hi'), { version: 'v3' })).messages)
    tokens.v3.push(await message.text);
  await agent().invoke(asked('hi'), {
    callbacks: [{ handleLLMNewToken: (token) => tokens.callback.push(token), awaitHandlers: true }],
  });
  expect(tokens).toEqual({ messages: ['hush'], v2: ['hush'], v3: ['hush'], callback: ['hush'] });
});

test('one agent serves concurrent callers, each in a session of their own', async () => {
  const model = range(5).reduce((fake) => fake.respond(() => new AIMessage('done')), fakeModel());
  const caller = ({ configurable }) => ({ actor: { id: configurable.user } });
  const { agent, emitter, sessions } = agentWith(async () => allow(), { model }, { caller });
  const results = await Promise.all(
    range(5).map((user) => agent.invoke(asked('hi'), { configurable: { user: `u-${user}` } })),
  );
  expect(sessions().map((records) => records.map(({ sequence }) => sequence))).toEqual(range(5).map(() => range(6)));
  expect(new Set(emitter.sunk.map(({ record, facts }) => record.session_id + facts.actor)).size).toBe(5);
  expect(Object.keys(results[0])).toEqual(['messages']);
});

test('a denied input leaves the thread, which goes on without it', async () => {
  const model = fakeModel().respond(new AIMessage('done'));
  const policy = at('input', ({ target }) => (target.content === CANARY ? deny() : allow()));
  const { agent, emitter } = agentWith(policy, { model, checkpointer: new MemorySaver() });
  await expect(agent.invoke(asked(CANARY), thread)).rejects.toMatchObject({ cause: expect.any(InterceptionBlocked) });
  await agent.invoke(asked('hi'), thread);
  expect(model.calls[0].messages.map(({ text }) => text)).toEqual(['hi']);
  expect(emitter.sunk[0].facts.conversation).toBe('thread-9');
});

test('a run that is interrupted ends its session, and goes on in a new one on another replica', async () => {
  const model = fakeModel()
    .respond(calling([{ q: 'x' }]))
    .respond(new AIMessage('done'));
  const settings = { model, tools: [lookup(() => interrupt('sure?'))], checkpointer: new MemorySaver() };
  const [first, second] = [agentWith(allow, settings), agentWith(allow, settings)];
  expect(await first.agent.invoke(asked('hi'), thread)).toHaveProperty('__interrupt__');
  expect((await second.agent.invoke(new Command({ resume: 'yes' }), thread)).messages.at(-1).text).toBe('done');
  for (const [records] of [first.sessions(), second.sessions()]) {
    expect(records.map(({ sequence }) => sequence)).toEqual(range(records.length));
    expect([records[0], records.at(-1)].map((it) => it.interception_point)).toEqual([
      'agent_startup',
      'agent_shutdown',
    ]);
  }
});

test.each([
  [
    'an artifact',
    lookup(() => ['found', { scan: CANARY }], { responseFormat: 'content_and_artifact' }),
    '$target.artifact.scan',
  ],
  [
    'a command',
    lookup(
      (_, { toolCall }) =>
        new Command({ update: { messages: [new ToolMessage({ content: CANARY, tool_call_id: toolCall.id })] } }),
    ),
    '$target.messages[0].content',
  ],
])('a result with %s is judged whole, and stored as it passed', async (_, given, path) => {
  const model = fakeModel()
    .respond(calling([{ q: 'x' }]))
    .respond(new AIMessage('done'));
  const checkpointer = new MemorySaver();
  const { agent } = agentWith(
    at('post_tool_call', () => transform(path, 'hush')),
    { model, tools: [given], checkpointer },
  );
  const seen = JSON.stringify([await agent.invoke(asked('hi'), thread), await checkpointer.getTuple(thread)]);
  expect([seen.includes('hush'), seen.includes(CANARY)]).toEqual([true, false]);
});

test.each([
  ['post_model_call', '$target.tool_calls[0].args.q'],
  ['output', '$target.content.q'],
])('a structured response is what passed %s', async (point, path) => {
  const [responseFormat] = toolStrategy(schema);
  const model = fakeModel().respond(calling([{ q: CANARY }], responseFormat.name));
  const { agent } = agentWith(
    at(point, () => transform(path, 'hush')),
    { model, responseFormat: [responseFormat] },
  );
  const result = structured(await agent.invoke(asked('hi')));
  expect([result.structuredResponse, JSON.stringify(result).includes(CANARY)]).toEqual([{ q: 'hush' }, false]);
});

test('an agent that runs inside its own tool has a session of its own', async () => {
  const model = fakeModel()
    .respond(calling([{ q: 'x' }]))
    .respond(new AIMessage('inner'))
    .respond(new AIMessage('outer'));
  const tools = [lookup(async () => (await agent.invoke(asked('sub'))).messages.at(-1).text)];
  const { agent, sessions } = agentWith(allow, { model, tools });
  await agent.invoke(asked('hi'));
  expect(sessions().map(({ length }) => length)).toEqual([10, 6]);
});

const points = (records) => records.map(({ interception_point }) => interception_point);
const denyText = (point) =>
  at(point, ({ target }) => (JSON.stringify(target).includes(CANARY) ? deny('leak') : allow()));

test("the caller is read from the agent's context, and a run without the one that was meant fails", async () => {
  const caller = ({ context }) => ({ actor: { id: context.user } });
  const { agent, emitter } = agentWith(allow, { model: fakeModel().respond(new AIMessage('done')) }, { caller });
  await agent.invoke(asked('hi'), { context: { user: 'u-17' } });
  expect(emitter.sunk[0].facts.actor).toBe('u-17');
  await expect(agent.invoke(asked('hi'), { context: {} })).rejects.toThrow('caller().actor.id');
});

test("a tool's result that is returned directly is an output, and the thread goes on after its deny", async () => {
  const model = fakeModel()
    .respond(calling([{ q: 'x' }]))
    .respond(new AIMessage('done'));
  const tools = [lookup(() => CANARY, { returnDirect: true })];
  const { agent } = agentWith(denyText('output'), { model, tools, checkpointer: new MemorySaver() });
  await expect(agent.invoke(asked('hi'), thread)).rejects.toThrow('leak');
  expect(JSON.stringify(await agent.invoke(asked('again'), thread))).not.toContain(CANARY);
});

test('a structure that is sent back to the model stays in one session, and text beside one is an output', async () => {
  const responseFormat = toolStrategy(schema);
  const giving = (q, content = '') =>
    new AIMessage({ content, tool_calls: [{ id: `c${q}`, name: responseFormat[0].name, args: { q } }] });
  const model = fakeModel().respond(giving(1)).respond(giving('fits')).respond(giving('fits', CANARY));
  const { agent, sessions } = agentWith(denyText('output'), { model, responseFormat });
  await agent.invoke(asked('hi'));
  expect(sessions().map((records) => points(records).slice(-3))).toEqual([
    ['post_model_call', 'output', 'agent_shutdown'],
  ]);
  await expect(agent.invoke(asked('hi'))).rejects.toThrow('leak');
});

test("an answer that does not fit the provider's format is judged before the error carries it out", async () => {
  const model = fakeModel().respond(new AIMessage(CANARY));
  const { agent } = agentWith(denyText('post_model_call'), { model, responseFormat: providerStrategy(schema) });
  await expect(agent.invoke(asked('hi'))).rejects.toThrow('leak');
});

test('no retry goes on past a deny', async () => {
  const [emitter, model] = [emitterWith([denyText('post_model_call')]), fakeModel().respond(new AIMessage(CANARY))];
  const middleware = [modelRetryMiddleware({ initialDelayMs: 0 }), guardMiddleware({ emitter, agentId: 'a' })];
  await expect(createAgent({ model, middleware }).invoke(asked('hi'))).rejects.toThrow('leak');
  expect([model.callCount, points(emitter.records).length]).toEqual([1, 5]);
});

test('reasoning that stands apart from the content is judged too', async () => {
  const model = fakeModel().respond(
    new AIMessage({ content: 'done', additional_kwargs: { reasoning_content: CANARY } }),
  );
  const { agent } = agentWith(
    at('post_model_call', () => transform('$target.content[0].reasoning', 'hush')),
    { model },
  );
  const { text, additional_kwargs } = (await agent.invoke(asked('hi'))).messages.at(-1);
  expect([text, additional_kwargs]).toEqual(['done', { reasoning_content: 'hush' }]);
});

test('a tool name that the model made up is in no fact', async () => {
  const model = fakeModel()
    .respond(calling([{}], CANARY))
    .respond(new AIMessage('done'));
  const { agent, emitter } = agentWith(allow, { model, tools: [lookup(() => 'found')] });
  await agent.invoke(asked('hi'));
  expect(emitter.sunk.flatMap(({ facts }) => facts.tool ?? [])).toEqual(['(unknown)', '(unknown)']);
});

const callThenAnswer = () =>
  fakeModel()
    .respond(calling([{ q: 'x' }]))
    .respond(new AIMessage('done'));

test.each(Object.keys(WAYS))(
  'with guard, no checkpoint of %s has an input as it was before its verdict',
  async (way) => {
    const policy = at('input', ({ target }) =>
      target.content.startsWith('!') ? deny() : transform('$target.content', 'hush'),
    );
    const checkpointer = new MemorySaver();
    const { createAgent } = guard({ emitter: emitterWith([policy]), agentId: 'support' });
    const agent = createAgent({ model: fakeModel().respond(new AIMessage('done')), checkpointer }).withConfig(thread);
    for (const input of [`!${CANARY}`, CANARY]) await drain(() => WAYS[way](agent, asked(input)));
    const stored = JSON.stringify(await drain(() => checkpointer.list(thread)));
    expect([stored.includes('hush'), stored.includes(CANARY)]).toEqual([true, false]);
  },
);

function endings() {
  const reasons = [];
  const emitter = emitterWith([at('agent_shutdown', ({ target }) => reasons.push(target.reason) && allow())]);
  const ended = (reason) =>
    eventually(() => expect([reasons, points(emitter.records).at(-1)]).toEqual([[reason], 'agent_shutdown']));
  return { options: { emitter, agentId: 'support' }, ended };
}

test.each(Object.keys(MAKERS))(
  'with %s, a run whose tool hands over to a parent graph has its shutdown',
  async (maker) => {
    const { options, ended } = endings();
    const tools = [lookup(() => new Command({ graph: Command.PARENT, goto: 'billing' }))];
    const agent = MAKERS[maker](options, { model: callThenAnswer(), tools });
    const graph = new StateGraph(MessagesAnnotation)
      .addNode('support', (state) => agent.invoke(state), { ends: ['billing'] })
      .addNode('billing', () => ({ messages: [new AIMessage('billing here')] }))
      .addEdge('__start__', 'support');
    expect((await graph.compile().invoke(asked('hi'))).messages.at(-1).text).toBe('billing here');
    await ended('completed');
  },
);

test('what a command sends to another node is judged with it', async () => {
  const got = [];
  const tools = [lookup(() => new Command({ graph: Command.PARENT, goto: [new Send('billing', { note: CANARY })] }))];
  const { agent } = agentWith(
    at('post_tool_call', () => transform('$target.sends[0].note', 'hush')),
    { model: callThenAnswer(), tools },
  );
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('support', agent.graph, { ends: ['billing'] })
    .addNode('billing', (state) => got.push(state) && {})
    .addEdge('__start__', 'support');
  await graph.compile().invoke(asked('hi'));
  expect(got).toEqual([{ note: 'hush' }]);
});

const failing = createMiddleware({ name: 'failing', afterModel: () => Promise.reject(new Error('broken')) });
const slowTool = lookup(() => new Promise((resolve) => setTimeout(resolve, 50, 'found')));

describe.each(Object.keys(WAYS))('with guard, %s has its shutdown', (way) => {
  test.each([
    ['another middleware fails', { middleware: [failing] }, {}, 'error'],
    [
      'another middleware interrupts',
      { middleware: [humanInTheLoopMiddleware({ interruptOn: { lookup: true } })] },
      {},
      'cancelled',
    ],
    ['the steps run out', {}, { recursionLimit: 3 }, 'error'],
  ])('when %s', async (_, settings, config, reason) => {
    const { options, ended } = endings();
    const agent = guard(options).createAgent({
      model: callThenAnswer(),
      tools: [slowTool],
      checkpointer: new MemorySaver(),
      ...settings,
    });
    await drain(() => WAYS[way](agent.withConfig({ ...thread, ...config }), asked('hi')));
    await ended(reason);
  });
});

test('with guard, a stream whose reader leaves has one session, which ends', async () => {
  const { options } = endings();
  const agent = guard(options).createAgent({ model: callThenAnswer(), tools: [slowTool] });
  for await (const _ of await agent.stream(asked('hi'))) break;
  await eventually(() => expect(points(options.emitter.records).at(-1)).toBe('agent_shutdown'));
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect(points(options.emitter.records).filter((point) => point.startsWith('agent_'))).toEqual([
    'agent_startup',
    'agent_shutdown',
  ]);
});

test.each(Object.keys(MAKERS))(
  'with %s, the labels of a thread hold in its next turn, on any replica',
  async (maker) => {
    const seen = [];
    const policy = ({ interception_point: point, extensions }) => {
      if (point === 'input') seen.push(extensions.verdictlog.source_labels);
      return point === 'post_tool_call' ? { decision: 'allow', result_labels: ['untrusted'] } : allow();
    };
    const settings = {
      model: callThenAnswer().respond(new AIMessage('again')),
      tools: [slowTool],
      checkpointer: new MemorySaver(),
    };
    for (const _ of range(2))
      await MAKERS[maker]({ emitter: emitterWith([policy]), agentId: 'support' }, settings).invoke(asked('hi'), thread);
    expect(seen).toEqual([[], ['untrusted']]);
  },
);

test.each([
  ['a refusal', { refusal: CANARY }],
  ["the results of a provider's own tools", { tool_outputs: [{ result: CANARY }] }],
])('%s, which a provider gives beside the content, is judged too', async (_, additional_kwargs) => {
  const { agent } = agentWith(denyText('post_model_call'), {
    model: fakeModel().respond(new AIMessage({ content: 'done', additional_kwargs })),
  });
  await expect(agent.invoke(asked('hi'))).rejects.toThrow('leak');
});

const guardedAgent = (policy, settings) =>
  guard({ emitter: emitterOf([policy]), agentId: 'support' }).createAgent({ model: callThenAnswer(), ...settings });

test.each([
  ['runs the tool itself', ({ tool, toolCall }) => tool.invoke(toolCall), 'x'],
  [
    'changes the call',
    (request, handler) => handler({ ...request, toolCall: { ...request.toolCall, args: { q: 'y' } } }),
    'y',
  ],
])('with guard, a middleware that %s gets no tool past a deny', async (_, wrapToolCall, forbidden) => {
  const ran = [];
  const intercept = at('pre_tool_call', ({ target }) => (target.q === forbidden ? deny() : allow()));
  const middleware = [createMiddleware({ name: 'own', wrapToolCall })];
  const { messages } = await guardedAgent(
    { intercept },
    { tools: [lookup(() => String(ran.push(1)))], middleware },
  ).invoke(asked('hi'));
  expect([ran, messages[2].status]).toEqual([[], 'error']);
});

test('with guard, toolRetryMiddleware tries a tool again', async () => {
  let tries = 0;
  const tools = [lookup(() => (++tries < 2 ? Promise.reject(new Error('flaky')) : 'found'))];
  const agent = guardedAgent(redact(), { tools, middleware: [toolRetryMiddleware({ initialDelayMs: 0 })] });
  expect((await agent.invoke(asked('hi'))).messages[2].content).toBe('found');
});

test('the artifact of a message in a command is judged, and the message keeps its id', async () => {
  const message = { id: 'm-1', content: 'found', artifact: { to: 'jane@example.com', n: 1 }, tool_call_id: 'c0' };
  const tools = [lookup(() => new Command({ update: { messages: [new ToolMessage(message)] } }))];
  const { messages } = await guardedAgent(redact(), { tools }).invoke(asked('hi'));
  expect(messages[2]).toMatchObject({ ...message, artifact: { to: '[REDACTED:email]', n: 1 } });
});

test('with guard, earlier turns and the update of a resumed run are stored as they passed', async () => {
  const checkpointer = new MemorySaver();
  const agent = guardedAgent(redact(), { tools: [lookup(() => interrupt('sure?'))], checkpointer });
  const email = { role: 'user', content: 'jane@example.com' };
  await agent.invoke({ messages: [email, { role: 'assistant', content: 'hello' }, 'hi'] }, thread);
  await agent.invoke(new Command({ resume: 'yes', update: { messages: [email] } }), thread);
  const stored = JSON.stringify(await drain(() => checkpointer.list(thread)));
  expect([stored.includes('"done"'), stored.includes('jane')]).toEqual([true, false]);
});

test("if no policy judges a tool's result, its caller hears the tool's own events", async () => {
  const tools = [lookup(async () => (await dispatchCustomEvent('progress', 1)) ?? 'found')];
  const events = await drain(() =>
    guardedAgent(allowTools(['lookup']), { tools }).streamEvents(asked('hi'), { version: 'v2' }),
  );
  expect(events.filter(({ event }) => event === 'on_custom_event')).toHaveLength(1);
});
