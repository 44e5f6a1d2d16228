import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { agentModel } from '../../src/adapters/ai/index.js';
import {
  Agent,
  allow,
  choose,
  deny,
  escalate,
  exportJournal,
  LimitExceeded,
  MemoryJournal,
  MemoryTracer,
  message,
  Protocol,
  ProtocolError,
  replies,
  Script,
  Session,
  send,
  tool,
  transform,
} from '../../src/index.js';
import { allowTools, requireApproval } from '../../src/policies/index.js';
import { calling, mockModel, said } from '../helpers/ai.js';
import { escalatingJob } from '../helpers/approvals.js';
import { emitterOf, emitterWith, never } from '../helpers/emitter.js';
import { CANARY, range } from '../helpers/records.js';
import { Client, castWith, Result, requestReply, Task, texts, Worker } from '../helpers/sessions.js';

const DONE = Result({ text: 'done' });
const calls = (...list) => ({ toolCalls: list.map(([name, args]) => ({ name, args })) });
const at = (point, verdict) => (context) => (context.interception_point === point ? verdict(context) : allow());
const toolOf = (name, execute) =>
  tool({ name, description: `${name} it`, input: z.object({ q: z.string(), n: z.number().default(1) }), execute });

/** Each run has a new model, as after a restart. `told()` is what the model last heard from tools. */
function job(script, tools, { agent, ...options } = {}) {
  const requests = [];
  const journal = new MemoryJournal();
  const run = (signal) => {
    const model = replies(script);
    const generate = (request) => requests.push(request) && model.generate(request);
    return new Session(requestReply, castWith(new Agent({ ...model, generate }, '', { tools, ...agent })), {
      id: 's',
      journal,
      ...options,
    }).run({ signal });
  };
  const told = () =>
    requests
      .at(-1)
      .messages.filter(({ role }) => role === 'tool')
      .map(({ content, is_error }) => (is_error ? `error: ${content}` : content));
  return { run, requests, told, journal };
}

describe("an agent's tools", () => {
  test('run at once with their parsed arguments, each intercepted and traced, and the model hears their results', async () => {
    const waiting = [];
    const lookup = toolOf(
      'lookup',
      (args) => new Promise((go) => waiting.push(() => go(args)) === 2 && waiting.map((each) => each())),
    );
    const [emitter, tracer] = [emitterWith([allow]), new MemoryTracer()];
    const { run, told, requests } = job([calls(['lookup', { q: 'a' }], ['lookup', '{"q":"b"}']), DONE], [lookup], {
      emitter,
      tracer,
    });
    expect([texts(await run())[1], told()]).toEqual([
      'done',
      [
        { q: 'a', n: 1 },
        { q: 'b', n: 1 },
      ],
    ]);
    expect(requests[0].tools).toMatchObject([
      { name: 'lookup', description: 'lookup it', schema: { required: ['q'] } },
    ]);
    const points = emitter.sunk.flatMap(({ record, facts }) =>
      facts.tool === 'lookup' ? record.interception_point : [],
    );
    expect(points).toEqual(['pre_tool_call', 'pre_tool_call', 'post_tool_call', 'post_tool_call']);
    expect(tracer.events.filter(({ type }) => type === 'tool.returned')).toHaveLength(2);
    expect(new Set(requests.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
  });

  test('a crash repeats no finished call, and gives the unfinished one the same key', async () => {
    const [ran, keys, cancel] = [[], [], new AbortController()];
    const quick = toolOf('quick', ({ q }) => ran.push(q));
    const stuck = toolOf('stuck', (_, { idempotencyKey }) =>
      keys.push(idempotencyKey) > 1 ? 'at last' : never(setTimeout(() => cancel.abort(), 10)),
    );
    const script = [calls(['quick', { q: 'a' }]), calls(['stuck', { q: '' }], ['quick', { q: 'b' }]), DONE];
    const { run, told, requests, journal } = job(script, [quick, stuck], { emitter: emitterWith([allow]) });
    await expect(run(cancel.signal)).rejects.toThrow('cancelled');
    expect((await exportJournal(journal, { redact() {} })).actions.map(({ action }) => action)).toEqual([
      '0',
      '0.0',
      '1',
      '1.1',
    ]);
    await run();
    expect([ran, told(), requests.length, keys[1]]).toEqual([['a', 'b'], [1, 'at last', 2], 3, keys[0]]);
  });

  test('a call that has finished is not lost when the run stops while its result is judged', async () => {
    const [execute, cancel] = [vi.fn(() => 'paid'), new AbortController()];
    const slow = at('post_tool_call', () => new Promise((resolve) => setTimeout(resolve, 20, allow(cancel.abort()))));
    const { run, told } = job([calls(['refund', { q: '' }]), DONE], [toolOf('refund', execute)], {
      emitter: emitterWith([slow]),
    });
    await expect(run(cancel.signal)).rejects.toThrow('cancelled');
    await run();
    expect([told(), execute.mock.calls.length]).toEqual([['paid'], 1]);
  });

  test('a tool that runs a session of its own waits with it', async () => {
    const innerJournal = new MemoryJournal();
    const inner = escalatingJob(() => innerJournal);
    const { run, told } = job(
      [calls(['sub', { q: '' }]), DONE],
      [toolOf('sub', async () => (await inner.run()).length)],
    );
    await innerJournal.approvals.approve((await run().catch((error) => error)).ids[0], { approver: 'ann' });
    await run();
    expect(told()).toEqual([2]);
  });

  test('whatever goes wrong with a call is an error for the model, and the step goes on', async () => {
    const secret = vi.fn(() => CANARY);
    const tools = [
      toolOf('broken', () => Promise.reject(new Error('no such order'))),
      toolOf('odd', () => new Map()),
      toolOf('barred', secret),
      toolOf('secret', secret),
    ];
    const emitter = emitterOf([
      allowTools(['broken', 'odd', 'secret']),
      { intercept: at('post_tool_call', ({ target }) => (target === CANARY ? deny('leak') : allow())) },
    ]);
    const script = [
      calls(
        ...[...tools.map(({ name }) => name), CANARY].map((name) => [name, { q: '' }]),
        ['broken', { q: 1 }],
        ['broken', '{"q":'],
      ),
      DONE,
    ];
    const { run, told, journal } = job(script, tools, { emitter });
    await run();
    expect(told()).toEqual([
      'error: no such order',
      expect.stringContaining('its result is no JSON'),
      'error: pre_tool_call was denied: tool_not_allowed',
      'error: post_tool_call was denied: leak',
      expect.stringContaining('there is no such tool'),
      expect.stringMatching(/invalid.*payload\.q/s),
      expect.stringContaining('invalid'),
    ]);
    expect([secret.mock.calls.length, JSON.stringify(emitter.sunk).includes(CANARY)]).toEqual([1, false]);
    expect((await journal.read()).filter((line) => line.includes('"action":"0.3"')).join()).not.toContain(CANARY);
  });

  test("transforms change what the tool and the model get, and a result's labels are sources of the next call", async () => {
    const sources = [];
    const emitter = emitterWith([
      at(
        'pre_tool_call',
        ({ extensions }) => sources.push(extensions.verdictlog.source_labels) && transform('$target.q', 'safe'),
      ),
      at('post_tool_call', ({ target }) => ({ ...transform('$target', `${target}!`), result_labels: ['untrusted'] })),
    ]);
    const once = calls(['lookup', { q: CANARY }]);
    const { run, told } = job([once, once, DONE], [toolOf('lookup', ({ q }) => q)], { emitter });
    expect([(await run())[1].labels, told(), sources]).toEqual([
      ['untrusted'],
      ['safe!', 'safe!'],
      [[], ['untrusted']],
    ]);
  });

  test.each(['pre_tool_call', 'post_tool_call'])(
    'equal calls that wait at %s each need their own answer',
    async (point) => {
      const execute = vi.fn(() => 'paid');
      const emitter = emitterWith([at(point, ({ tool_call }) => (tool_call.name === 'refund' ? escalate() : allow()))]);
      const refund = ['refund', { q: 'x' }];
      const { run, told, requests, journal } = job(
        [calls(refund, refund, ['lookup', { q: '' }]), DONE],
        [toolOf('refund', execute), toolOf('lookup', () => 'found')],
        { emitter },
      );
      const { ids } = await run().catch((error) => error);
      await journal.approvals.approve(ids[0], { approver: 'ann' });
      expect((await run().catch((error) => error)).ids).toEqual([ids[1]]);
      await journal.approvals.reject(ids[1], { approver: 'ann' });
      await run();
      expect(told()).toEqual(['paid', `error: ${point} was denied: approval_rejected`, 'found']);
      expect([execute.mock.calls.length, requests.length]).toEqual([point === 'pre_tool_call' ? 1 : 2, 2]);
    },
  );

  test("a model's request for tools that waits is not asked for again", async () => {
    const emitter = emitterWith([
      at('post_model_call', ({ target }) => (target.tool_calls.length > 0 ? escalate() : allow())),
    ]);
    const once = calls(['lookup', { q: '' }]);
    const [script, journal] = [[once, once, DONE], new MemoryJournal()];
    const model = vi.fn(({ progress }) => script[progress.round]);
    const run = () =>
      new Session(requestReply, castWith(new Agent(replies(model), '', { tools: [toolOf('lookup', () => 1)] })), {
        journal,
        emitter,
      }).run();
    for (const _ of range(2))
      await journal.approvals.approve((await run().catch((error) => error)).ids[0], { approver: 'ann' });
    expect([texts(await run())[1], model.mock.calls.length]).toEqual(['done', 3]);
  });

  test('with no journal nothing can wait, so an escalation is a deny', async () => {
    const { run, told } = job([calls(['refund', { q: '' }]), DONE], [toolOf('refund', () => 1)], {
      journal: undefined,
      emitter: emitterOf([requireApproval(['refund'])]),
    });
    await run();
    expect(told()).toEqual(['error: pre_tool_call was denied: approval_required']);
  });

  test('a model that never stops calling them meets a limit', async () => {
    const execute = vi.fn();
    const { run } = job(() => calls(['lookup', { q: '' }]), [toolOf('lookup', execute)], { agent: { rounds: 3 } });
    await expect(run()).rejects.toThrow(LimitExceeded);
    expect(execute).toHaveBeenCalledTimes(3);
  });

  test('work with a model of ai', async () => {
    const [call] = calling([{ q: 'x' }]);
    const providerMetadata = { google: { thoughtSignature: 'sig' }, openai: { itemId: 'stored' } };
    const model = mockModel([{ ...call, providerMetadata }], said(JSON.stringify(DONE)));
    const agent = new Agent(agentModel(model), '', { tools: [toolOf('lookup', ({ q }) => ({ found: q }))] });
    expect(texts(await new Session(requestReply, castWith(agent), { emitter: emitterWith([allow]) }).run())[1]).toBe(
      'done',
    );
    expect(model.doGenerateCalls[0].tools).toMatchObject([{ name: 'lookup', inputSchema: { required: ['q'] } }]);
    const [asked, told] = model.prompts[1].slice(-2).map(({ content }) => content[0]);
    expect([asked.providerOptions, told.toolCallId, told.output.value]).toEqual([
      { google: { thoughtSignature: 'sig' } },
      'c0',
      '{"found":"x"}',
    ]);
  });

  test.each([{ name: 'a b' }, { execute: 1 }, { input: z.string() }])('%o is refused when it is declared', (wrong) => {
    expect(() => tool({ name: 'a', execute() {}, ...wrong })).toThrow(ProtocolError);
  });
});

describe("a model's answer", () => {
  const Done = message('Done');
  const answer = (script, options) =>
    new Session(
      new Protocol(choose(Worker, Client, Done, Result)),
      castWith(new Agent(replies(script)), []),
      options,
    ).run();

  test.each(['{"message":"Done"}', '{"message":"Done","payload":null}'])(
    '%s is a message with no payload',
    async (text) => {
      for (const emitter of [undefined, emitterWith([allow])])
        expect(await answer([text], { emitter })).toMatchObject([{ message: 'Done', payload: {} }]);
    },
  );

  test.each([
    ['Sure! {"message":"Done"}', 'there is text before or after the JSON'],
    ['Here:\n```json\n{"message":"Done"}\n```\nAnything else?', 'there is text before or after the JSON'],
    ['{"message":"Done"', 'it is not valid JSON'],
    ['[{"message":"Done"}]', 'it is JSON, but no object'],
    ['Done.', 'it has no JSON object'],
    ['', 'it is empty'],
    ['{"text":"a"}', 'it has no member "message"'],
    ['{"message":"Other"}', 'the message must be Done or Result'],
    ['{"message":"Result"}', 'payload.text'],
  ])('%j is sent back with its own fault', async (text, fault) => {
    const model = vi.fn(({ messages }) => (messages.length === 1 ? text : Done()));
    await answer(model);
    expect(model.mock.calls[1][0].messages.at(-1).content).toContain(fault);
  });
});

test('a live payload is the one that a resume recalls', async () => {
  const Note = message('Note', z.object({ n: z.number(), more: z.any() }));
  const journal = new MemoryJournal();
  const run = () =>
    new Session(
      new Protocol(send(Client, Worker, Note)),
      { Client: new Script([Note({ n: -0, more: { list: [-0], gone: undefined } })]), Worker: new Script([]) },
      { journal },
    ).run();
  expect(await run()).toStrictEqual(await run());
});

test.each([2, (history) => [history[0], history.at(-1)]])(
  'history bounds what is judged and sent: %s',
  async (history) => {
    const sizes = [];
    const emitter = emitterWith([at('pre_model_call', ({ target }) => sizes.push(target.length) && allow())]);
    const protocol = new Protocol(range(20).flatMap(() => [send(Client, Worker, Task), send(Worker, Client, Result)]));
    const model = vi.fn(() => DONE);
    await new Session(protocol, castWith(new Agent(replies(model), '', { history }), range(20).map(String)), {
      emitter,
    }).run();
    expect([Math.max(...sizes), model.mock.calls.at(-1)[0].messages.at(-1).content.payload.text]).toEqual([3, '19']);
  },
);
