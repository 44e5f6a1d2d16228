import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { allow, deny, escalate, transform } from '../../src/index.js';
import { emitterWith } from '../helpers/emitter.js';
import { collector, open } from '../helpers/pipeline.js';
import { CANARY, range, sequences } from '../helpers/records.js';

export const at = (point, verdict) => (context) => (context.interception_point === point ? verdict(context) : allow());

/** Runs an agent through a pipeline, and gives what each party saw. */
export async function through(drive, interceptor = allow, { options, tool = () => 'found', ...scene } = {}) {
  const exporter = collector();
  const { audit } = await open({ exporters: [exporter] });
  const emitter = emitterWith([interceptor], { sink: audit.sink, ...options });
  const toolGot = [];
  const run = (more) =>
    drive({
      guard: { emitter, agentId: 'support', conversationId: 'thread-1', ...more },
      tool(args) {
        toolGot.push(args);
        return tool(args);
      },
      input: 'hello',
      calls: [{ q: 'x' }],
      answer: 'done',
      ...scene,
    });
  const [seen] = await Promise.all((scene.callers ?? [{}]).map(run));
  await audit.shutdown();
  const { entries } = exporter;
  expect(JSON.stringify(entries)).not.toContain(CANARY);
  const of = (point) => entries.filter(({ record }) => record.interception_point === point);
  return { modelSaw: JSON.stringify(seen.model ?? []), userSaw: JSON.stringify(seen.user), toolGot, entries, of };
}

/**
 * What every adapter owes its users. `drive(scene)` runs the framework once: its model calls the tool `lookup` with
 * each of `calls` at once, and then gives `answer`. It resolves to all that the `model` and the `user` got.
 */
export function adapterContract(drive, { hasModel = true, withResult = (result) => result } = {}) {
  const run = (...given) => through(drive, ...given);

  test('an allowed run is one whole session, with its facts', async () => {
    const { entries, toolGot, userSaw, of } = await run();
    const model = hasModel ? ['pre_model_call', 'post_model_call'] : [];
    expect(entries.map(({ record }) => record.interception_point)).toEqual([
      ...['agent_startup', 'input', ...model, 'pre_tool_call', 'post_tool_call', ...model, 'output', 'agent_shutdown'],
    ]);
    expect([sequences(entries), toolGot]).toEqual([range(entries.length), [{ q: 'x' }]]);
    expect(userSaw).toContain(hasModel ? 'done' : 'found');
    expect(of('pre_tool_call')[0].facts).toEqual({ agent: 'support', tool: 'lookup', conversation: 'thread-1' });
  });

  test('a denied tool does not run, and its caller is told why', async () => {
    const { toolGot, modelSaw, userSaw, of } = await run(at('pre_tool_call', () => deny('forbidden')));
    expect([toolGot, of('post_tool_call'), of('agent_shutdown').length]).toEqual([[], [], 1]);
    expect(hasModel ? modelSaw : userSaw).toContain('forbidden');
  });

  test.each([
    ['result', () => CANARY],
    ['error', () => Promise.reject(new Error(CANARY))],
  ])('a denied %s of a tool reaches neither the model nor the user', async (kind, tool) => {
    const seen = [];
    const judge = at('post_tool_call', ({ tool_result }) => seen.push(tool_result) && deny('secret'));
    const { modelSaw, userSaw } = await run(judge, { tool });
    expect([JSON.stringify(seen), seen[0].is_error]).toEqual([expect.stringContaining(CANARY), kind === 'error']);
    expect(modelSaw + userSaw).toContain('secret');
    expect(modelSaw + userSaw).not.toContain(CANARY);
  });

  test('a transform is what the tool gets, and what its caller gets back', async () => {
    const policy = ({ interception_point: point, tool_call }) => {
      if (point === 'pre_tool_call') return transform('$target.q', 'safe');
      return point === 'post_tool_call' ? transform('$target', withResult(`clean ${tool_call.args.q}`)) : allow();
    };
    const { toolGot, modelSaw, userSaw } = await run(policy, { tool: () => CANARY });
    expect([toolGot, hasModel ? modelSaw : userSaw]).toEqual([[{ q: 'safe' }], expect.stringContaining('clean safe')]);
    expect(modelSaw + userSaw).not.toContain(CANARY);
  });

  test.each(['approve', 'reject'])('a call waits for its approver, who may %s', async (outcome) => {
    const resolve = async ({ context_identity }) => {
      await sleep(10);
      return { outcome, context_identity, verdict: outcome === 'approve' ? allow() : deny('no'), approver: 'u-17' };
    };
    const { toolGot, of } = await run(
      at('pre_tool_call', () => escalate()),
      { options: { resolver: { resolve } } },
    );
    expect([toolGot.length, of('pre_tool_call')[0].facts.approver]).toEqual([outcome === 'approve' ? 1 : 0, 'u-17']);
  });

  test('parallel calls run at once, each with its own verdict', async () => {
    const [waiting, calls] = [[], ['a', 'no', 'b'].map((q) => ({ q }))];
    // Neither returns until both have begun.
    const tool = () => new Promise((go) => waiting.push(go) === 2 && waiting.map((each) => each('found')));
    const policy = at('pre_tool_call', ({ target }) => (target.q === 'no' ? deny() : allow()));
    const { toolGot, of } = await run(policy, { calls, tool });
    expect(toolGot.map(({ q }) => q).sort()).toEqual(['a', 'b']);
    expect([of('pre_tool_call').length, of('post_tool_call').length]).toEqual([3, 2]);
  });

  test('concurrent runs keep their own sessions and sequences', async () => {
    const callers = range(8).map((number) => ({ tenantId: `t-${number}` }));
    const { entries } = await run(() => sleep(1).then(allow), { callers });
    const sessions = callers.map(({ tenantId }) => entries.filter(({ facts }) => facts.tenant === tenantId));
    for (const own of sessions) expect(sequences(own)).toEqual(range(entries.length / 8));
    expect(new Set(entries.map(({ record, facts }) => record.session_id + facts.tenant)).size).toBe(8);
    expect(new Set(entries.map(({ record }) => record.session_id)).size).toBe(8);
  });

  test.each(['agent_startup', 'input'])('a deny at %s stops everything, and the session is closed', async (point) => {
    const { toolGot, modelSaw, userSaw, entries } = await run(at(point, () => deny('closed')));
    expect([toolGot, modelSaw, userSaw]).toEqual([[], '[]', expect.stringContaining('closed')]);
    expect(entries.slice(-2).map(({ record }) => record.interception_point)).toEqual([point, 'agent_shutdown']);
  });

  test('the labels of a verdict are in every later context, so a taint policy works', async () => {
    const seen = [];
    const policy = ({ interception_point: point, extensions }) => {
      seen.push([point, extensions.verdictlog.source_labels]);
      return point === 'post_tool_call' ? { decision: 'allow', result_labels: ['untrusted'] } : allow();
    };
    await run(policy);
    const after = seen.findIndex(([point]) => point === 'post_tool_call') + 1;
    expect(seen.map(([, labels]) => labels)).toEqual(seen.map((_, index) => (index < after ? [] : ['untrusted'])));
  });

  test('nothing of an error goes on but what was judged', async () => {
    const error = Object.assign(new Error('refused', { cause: new Error(CANARY) }), { body: { token: CANARY } });
    const { modelSaw, userSaw } = await run(allow, { tool: () => Promise.reject(error) });
    expect(modelSaw + userSaw).toContain('refused');
    expect(modelSaw + userSaw).not.toContain(CANARY);
  });

  test('an emitter that only evaluates changes nothing', async () => {
    const { toolGot, of } = await run(() => deny(), { options: { mode: 'evaluate_only' } });
    expect([toolGot.length, of('output').length]).toEqual([1, 1]);
  });

  test('with a durable emitter whose sink fails, no tool runs', async () => {
    const sink = ({ interception_point }) =>
      interception_point === 'pre_tool_call' && Promise.reject(new Error('full'));
    expect((await run(allow, { options: { durable: true, sink } })).toolGot).toEqual([]);
  });

  if (!hasModel) return;

  test.each(['post_model_call', 'output'])('text that is denied at %s does not reach the user', async (point) => {
    const policy = at(point, ({ target }) => (target.content === CANARY ? deny('leak') : allow()));
    const { userSaw, of } = await run(policy, { answer: CANARY });
    expect([userSaw, of('agent_shutdown').length]).toEqual([expect.stringContaining('leak'), 1]);
    expect(userSaw).not.toContain(CANARY.slice(0, 5));
  });

  test.each(['post_model_call', 'output'])('text that is transformed at %s reaches the user only so', async (point) => {
    const policy = at(point, ({ target }) =>
      target.content === CANARY ? transform('$target.content', 'hush') : allow(),
    );
    const { userSaw } = await run(policy, { answer: CANARY });
    expect(userSaw).toContain('hush');
    expect(userSaw).not.toContain(CANARY.slice(0, 5));
  });

  test.each([
    ['input', '$target.content'],
    ['pre_model_call', '$target[1].content'],
  ])('a transform at %s is what the model gets, in every step', async (point, path) => {
    const { modelSaw } = await run(
      at(point, () => transform(path, 'hush')),
      { input: CANARY },
    );
    expect([modelSaw.match(/hush/g).length, modelSaw.match(/Be brief/g).length]).toEqual([2, 2]);
    expect(modelSaw).not.toContain(CANARY);
  });

  test('a model that is denied is not called', async () => {
    expect((await run(at('pre_model_call', () => deny()))).modelSaw).toBe('[]');
  });

  test("a transform of the model's tool calls decides which tools run, and with what", async () => {
    const keepOne = ({
      target: {
        tool_calls: [call],
      },
    }) => (call ? transform('$target.tool_calls', [{ ...call, args: { q: 'other' } }]) : allow());
    const { toolGot, userSaw } = await run(at('post_model_call', keepOne), { calls: [{ q: CANARY }, { q: CANARY }] });
    expect([toolGot, userSaw]).toEqual([[{ q: 'other' }], expect.not.stringContaining(CANARY)]);
  });
}

/** Gathers all that a stream gives, and its failure. */
export async function drain(work) {
  const seen = [];
  try {
    const result = await work();
    if (Symbol.asyncIterator in result) for await (const part of result) seen.push(structured(part));
    else seen.push(structured(result));
  } catch (error) {
    seen.push(error.message);
  }
  return seen;
}

/** As it is at this moment, since a message may be rewritten later. */
export const structured = (value) =>
  JSON.parse(JSON.stringify(value, (_, member) => (member instanceof Error ? inspect(member, { depth: 9 }) : member)));
