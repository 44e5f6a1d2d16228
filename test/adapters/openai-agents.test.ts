import {
  Agent,
  applyPatchTool,
  computerTool,
  handoff,
  MemorySession,
  run as plainRun,
  RunState,
  setTracingDisabled,
  shellTool,
  tool,
  Usage,
} from '@openai/agents';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { guard } from '../../src/adapters/openai-agents/index.js';
import { allow, deny, InterceptionBlocked, outcomeOf, transform } from '../../src/index.js';
import { allowTools, redact } from '../../src/policies/index.js';
import { emitterOf, emitterWith, never } from '../helpers/emitter.js';
import { CANARY } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { adapterContract, at, drain } from './contract.js';

setTracingDisabled(true);

const said = (text) => [
  { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text }] },
];
const calling = (calls, name = 'lookup') =>
  calls.map((args, index) => ({
    type: 'function_call',
    callId: `${name}${index}`,
    name,
    arguments: JSON.stringify(args),
  }));

/** Gives these outputs in turn and, as providers do, repeats each in its own data. */
function mockModel(...outputs) {
  const requests = [];
  const next = ({ systemInstructions, input }) => outputs[requests.push([systemInstructions, input]) - 1];
  return {
    requests,
    async getResponse(request) {
      const output = next(request);
      return { usage: new Usage(), output, providerData: { output } };
    },
    async *getStreamedResponse(request) {
      const output = next(request);
      yield { type: 'response_started', providerData: { output } };
      for (const { text } of output.flatMap(({ content = [] }) => content))
        for (const delta of [text.slice(0, 5), text.slice(5)])
          yield { type: 'output_text_delta', delta, providerData: { delta } };
      yield { type: 'model', event: { output } };
      const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
      yield { type: 'response_done', response: { id: 'r', usage, output, providerData: { output } } };
    },
  };
}

const lookup = (execute, more) =>
  tool({
    name: 'lookup',
    description: '',
    parameters: z.object({ q: z.string() }),
    execute: (args) => execute(args),
    ...more,
  });

describe.each([false, true])('streaming: %s', (stream) =>
  adapterContract(async ({ guard: options, tool: execute, input, calls, answer }) => {
    const model = mockModel(calling(calls), said(answer));
    const tools = [
      lookup(execute, { errorFunction: (_, error) => `An error occurred while running the tool: ${error.message}` }),
    ];
    const agent = new Agent({ name: 'support', instructions: 'Be brief.', model, tools });
    let result = null;
    const user = await drain(async () => {
      result = await guard(options).run(agent, input, { stream });
      return stream ? result : [result.newItems, result.rawResponses, result.finalOutput];
    });
    await result?.completed?.catch(() => {});
    return { user, model: model.requests };
  }),
);

function guarded(...policies) {
  const emitter = emitterOf(policies.map((policy) => (policy.intercept ? policy : { intercept: policy })));
  const calls = () =>
    emitter.sunk.flatMap(({ record, facts }) =>
      record.interception_point === 'pre_tool_call' ? `${facts.tool} ${record.verdict.decision}` : [],
    );
  return { ...guard({ emitter, agentId: 'support' }), emitter, calls };
}

test('a handoff is a tool call, and the next agent is guarded in the same session', async () => {
  const ran = [];
  const billing = new Agent({
    name: 'billing',
    model: mockModel(calling([{ q: 'x' }]), said('no')),
    tools: [lookup(() => ran.push(1))],
  });
  const triage = new Agent({
    name: 'triage',
    model: mockModel(calling([{}], 'transfer_to_billing')),
    handoffs: [billing],
  });
  const { run, calls, emitter } = guarded(allowTools(['transfer_to_billing']));
  const result = await run(triage, 'hi');
  expect(result.lastAgent).toBe(billing);
  expect([ran, calls()]).toEqual([[], ['transfer_to_billing allow', 'lookup deny']]);
  expect(new Set(emitter.records.map(({ session_id }) => session_id)).size).toBe(1);
});

test('a denied handoff ends the run, and a transformed one gets what passed', async () => {
  const got = [];
  const triage = () => {
    const next = handoff(new Agent({ name: 'billing', model: mockModel(said('hello')) }), {
      inputType: z.object({ note: z.string() }),
      onHandoff: (_, input) => void got.push(input),
    });
    return new Agent({
      name: 'triage',
      model: mockModel(calling([{ note: CANARY }], 'transfer_to_billing')),
      handoffs: [next],
    });
  };
  await expect(guarded(allowTools([])).run(triage(), 'hi')).rejects.toThrow(InterceptionBlocked);
  await guarded(at('pre_tool_call', () => transform('$target.note', 'hush'))).run(triage(), 'hi');
  expect(got).toEqual([{ note: 'hush' }]);
});

test("an agent that is another's tool cannot run a tool past the guard", async () => {
  const ran = [];
  const inner = new Agent({
    name: 'inner',
    model: mockModel(calling([{ q: 'x' }]), said('no')),
    tools: [lookup(() => ran.push(1))],
  });
  const tools = [inner.asTool({ toolName: 'ask', toolDescription: '' })];
  const { run, calls } = guarded(allowTools(['ask']));
  await run(
    new Agent({ name: 'outer', model: mockModel(calling([{ input: 'go' }], 'ask'), said('done')), tools }),
    'hi',
  );
  expect([ran, calls()]).toEqual([[], ['ask allow', 'lookup deny']]);
});

test('outside a guarded run, the same agent runs as it did', async () => {
  const model = mockModel(calling([{ q: 'x' }]), said('first'), calling([{ q: 'x' }]), said('second'));
  const ran = [];
  const agent = new Agent({ name: 'support', model, tools: [lookup(() => ran.push(1))] });
  const { run, emitter } = guarded(allowTools([]));
  await run(agent, 'hi');
  const count = emitter.records.length;
  expect([(await plainRun(agent, 'hi')).finalOutput, ran, emitter.records.length]).toEqual(['second', [1], count]);
});

test.each([false, true])(
  "a call that the SDK's own approval lets through is still judged (from a string: %s)",
  async (isStored) => {
    const ran = [];
    const agent = new Agent({
      name: 'support',
      model: mockModel(calling([{ q: 'x' }]), said('no')),
      tools: [lookup(() => ran.push(1), { needsApproval: true })],
    });
    const [first, second] = [guarded(allow), guarded(allowTools([]))];
    const waiting = await first.run(agent, 'hi');
    const state = isStored ? await RunState.fromString(agent, waiting.state.toString()) : waiting.state;
    state.approve(state.getInterruptions()[0]);
    await second.run(agent, state);
    expect([ran, first.calls(), second.calls()]).toEqual([[], ['lookup deny'], ['lookup deny']]);
    expect(outcomeOf(first.emitter.records.at(-2))).toBe('waiting');
    expect(first.emitter.records.at(-1).interception_point).toBe('agent_shutdown');
  },
);

test('a session stores the input as it passed, and nothing of one that is denied', async () => {
  const session = new MemorySession();
  const agent = new Agent({ name: 'support', model: mockModel(said('done')) });
  await expect(guarded(at('input', () => deny())).run(agent, CANARY, { session })).rejects.toThrow('denied');
  await guarded(at('input', () => transform('$target.content', 'hush'))).run(
    agent,
    [{ role: 'user', content: CANARY }],
    { session },
  );
  expect(JSON.stringify(await session.getItems())).toMatch(/^(?!.*CANARY).*hush.*done/);
});

test("a tool's result that ends the run is an output", async () => {
  const agent = new Agent({
    name: 'support',
    model: mockModel(calling([{ q: 'x' }])),
    tools: [lookup(() => CANARY)],
    toolUseBehavior: 'stop_on_first_tool',
  });
  expect((await guarded(at('output', () => transform('$target.content', 'hush'))).run(agent, 'hi')).finalOutput).toBe(
    'hush',
  );
});

test('a structured output is parsed from the text that passed', async () => {
  const agent = new Agent({
    name: 'support',
    model: mockModel(said(`{"q":"${CANARY}"}`)),
    outputType: z.object({ q: z.string() }),
  });
  const { run } = guarded(at('output', () => transform('$target.content', '{"q":"hush"}')));
  expect((await run(agent, 'hi')).finalOutput).toEqual({ q: 'hush' });
});

test.each([true, false])(
  'the shell, the editor and the computer are tools like any other (allowed: %s)',
  async (isAllowed) => {
    const done = [];
    const doing =
      (what, result) =>
      async (...given) =>
        done.push([what, given[0]]) && result;
    const tools = [
      shellTool({ shell: { run: doing('shell', { output: [] }) } }),
      applyPatchTool({ editor: { createFile() {}, updateFile() {}, deleteFile: doing('delete') } }),
      computerTool({
        computer: () => ({
          ...Object.fromEntries(
            'click doubleClick scroll wait move keypress drag'.split(' ').map((name) => [name, doing(name)]),
          ),
          environment: 'mac',
          dimensions: [1, 1],
          type: doing('type'),
          screenshot: async () => 'AA==',
        }),
      }),
    ];
    const status = 'completed';
    const model = mockModel(
      [{ type: 'shell_call', callId: 's', status, action: { commands: ['ls'] } }],
      [{ type: 'apply_patch_call', callId: 'p', status, operation: { type: 'delete_file', path: 'a' } }],
      [{ type: 'computer_call', callId: 'c', status, action: { type: 'type', text: 'hello' } }],
      said('done'),
    );
    const { run, calls } = guarded(allowTools(isAllowed ? tools.map(({ name }) => name) : []));
    await run(new Agent({ name: 'support', model, tools }), 'hi');
    const all = [
      ['shell', { commands: ['ls'] }],
      ['delete', { type: 'delete_file', path: 'a' }],
      ['type', 'hello'],
    ];
    expect(done).toEqual(isAllowed ? all : []);
    expect(calls().slice(0, 3)).toEqual(tools.map(({ name }) => `${name} ${isAllowed ? 'allow' : 'deny'}`));
  },
);

test.each([
  ['too many turns', (run, agent) => run(agent, 'hi', { maxTurns: 1 }).catch(() => {}), 'error'],
  [
    'a reader who leaves',
    async (run, agent) => (await run(agent, 'hi', { stream: true })).toStream().cancel(),
    'cancelled',
  ],
])('a run that ends through %s has its shutdown', async (_, drive, reason) => {
  const reasons = [];
  const emitter = emitterWith([at('agent_shutdown', ({ target }) => reasons.push(target.reason) && allow())]);
  const agent = new Agent({
    name: 'support',
    model: mockModel(calling([{ q: 'x' }]), said('done')),
    tools: [lookup(() => 'found')],
  });
  await drive(guard({ emitter, agentId: 'support' }).run, agent);
  await eventually(() =>
    expect([reasons, emitter.records.at(-1).interception_point]).toEqual([[reason], 'agent_shutdown']),
  );
});

const EMAIL = 'jane@example.com';

test.each([false, true])('reasoning that only the provider data has is judged too (streaming: %s)', async (stream) => {
  const [message] = said('done');
  const model = mockModel([message]);
  if (!stream) message.content[0].providerData = { reasoning_content: EMAIL };
  const events = model.getStreamedResponse;
  model.getStreamedResponse = async function* (request) {
    for (const reasoning_content of [EMAIL.slice(0, 6), EMAIL.slice(6)])
      yield { type: 'model', event: { choices: [{ index: 0, delta: { reasoning_content } }] } };
    yield* events(request);
  };
  const result = await guarded(redact()).run(new Agent({ name: 'support', model }), 'hi', { stream });
  const seen = JSON.stringify([stream && (await drain(() => result)), result.history]);
  expect([seen.includes('jane'), result.finalOutput, result.history.length]).toEqual([false, 'done', 2]);
});

test("a stored prompt's variables, earlier turns and input that is added later are all judged", async () => {
  const [model, session] = [mockModel(calling([{ q: 'x' }]), said('done')), new MemorySession()];
  const [prompts, { getResponse }] = [[], model];
  model.getResponse = (request) => prompts.push(request.prompt) && getResponse(request);
  const prompt = { promptId: 'p', variables: { customer: EMAIL } };
  const agent = new Agent({ name: 'support', model, prompt, tools: [lookup(() => 'found', { needsApproval: true })] });
  const { run } = guarded(redact());
  const { state } = await run(
    agent,
    [{ role: 'user', content: EMAIL }, ...said('hello'), { role: 'user', content: 'hi' }],
    { session },
  );
  state.approve(state.getInterruptions()[0]);
  state.addInput(`also ${EMAIL}`);
  await run(agent, state, { session });
  expect(prompts[0]).toEqual({ promptId: 'p', variables: { customer: '[REDACTED:email]' } });
  expect(JSON.stringify(await session.getItems())).toMatch(/^(?!.*jane).*also \[REDACTED:email\]/);
});

test('a tool that never ends after its timeout does not keep the session open', async () => {
  const tools = [lookup(never, { timeoutMs: 10 })];
  const { run, emitter } = guarded(allow);
  await run(new Agent({ name: 'support', model: mockModel(calling([{ q: 'x' }]), said('done')), tools }), 'hi');
  const lastTwo = () => emitter.records.slice(-2).map(({ interception_point }) => interception_point);
  await eventually(() => expect(lastTwo()).toEqual(['post_tool_call', 'agent_shutdown']));
});
