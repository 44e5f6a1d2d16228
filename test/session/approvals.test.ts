import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  Agent,
  ApprovalPending,
  allow,
  deny,
  escalate,
  exportJournal,
  Human,
  hmacSha256,
  InterceptionBlocked,
  JournalError,
  JsonlJournal,
  Machine,
  MemoryJournal,
  MemoryTracer,
  outcomeOf,
  Protocol,
  par,
  replies,
  Script,
  Session,
  send,
  transform,
} from '../../src/index.js';
import { redact } from '../../src/policies/index.js';
import { isMarkedSalted } from '../../src/record/salt.js';
import { INTERCEPTION_POINTS } from '../../src/record/types.js';
import { approvalTrail, escalatingAt, escalatingJob } from '../helpers/approvals.js';
import { emitterOf, emitterWith, never, throwing } from '../helpers/emitter.js';
import { allText, filesIn, jsonLines, scratch } from '../helpers/files.js';
import { cli, script } from '../helpers/processes.js';
import { CANARY } from '../helpers/records.js';
import { anyOutline, castWith, echo, jobFor, Result, requestReply, Task, texts } from '../helpers/sessions.js';

const POINTS = INTERCEPTION_POINTS.filter((point) => point !== 'agent_shutdown');
const CHAIN = new Protocol(
  send('Person', 'Model', Task),
  send('Model', 'Service', Task),
  send('Service', 'Person', Result),
);
const BY = { approver: 'u-17' };
const failure = (run) =>
  run.then(
    () => expect.unreachable(),
    (error) => error,
  );

/** A person, a model and a service. `asked` tells who has been. */
function chain(emitter, journal = new MemoryJournal(), { answer = 'from the model', ...options } = {}) {
  const asked = [];
  const cast = {
    Person: new Human({ ask: () => asked.push('person') && Task({ text: 'from the person' }) }),
    Model: new Agent(replies(() => asked.push('model') && Task({ text: answer }))),
    Service: new Machine({ Task: (task) => asked.push('service') && echo(task) }),
  };
  const run = (other = emitter) => new Session(CHAIN, cast, { journal, emitter: other ?? undefined, ...options }).run();
  return { asked, run, journal, approvals: journal.approvals, suspend: async () => (await failure(run())).ids[0] };
}

describe.each(POINTS)('a request at %s', (point) => {
  test.each([
    ['no resolver', {}],
    [
      'a resolver that leaves it unresolved',
      { resolver: { resolve: ({ context_identity }) => ({ outcome: 'unresolved', context_identity }) } },
    ],
    ['a resolver that times out', { resolver: { resolve: never }, approvalTimeoutMs: 2 }],
  ])('with %s suspends the run, which goes on and asks nobody twice', async (_, options) => {
    const emitter = emitterWith([escalatingAt(point)], options);
    const { asked, run, approvals, suspend } = chain(emitter);
    const id = await suspend();
    expect(await suspend()).toBe(id);
    await approvals.approve(id, BY);
    expect([texts(await run()).at(-1), asked]).toEqual(['from the model', ['person', 'model', 'service']]);
    expect(approvalTrail(emitter)).toEqual([`waiting ${id}`, `waiting ${id}`, `approved ${id} u-17`]);
    expect(new Set(emitter.records.map(outcomeOf))).toEqual(new Set(['allowed', 'waiting', 'approved']));
  });

  test('that is rejected stays so, also if no policy asks any more', async () => {
    const emitter = emitterWith([escalatingAt(point)]);
    const { run, approvals, suspend } = chain(emitter);
    const id = await suspend();
    await approvals.reject(id, { ...BY, message: 'too much' });
    const lenient = emitterWith([allow]);
    const { record } = await failure(run(lenient));
    expect([approvalTrail(lenient), record.verdict.message]).toEqual([[`rejected ${id} u-17`], 'too much']);
    expect([await failure(run()), await approvals.list()]).toEqual([
      expect.not.objectContaining({ ids: expect.anything() }),
      [],
    ]);
    await expect(approvals.approve(id, BY)).rejects.toThrow(`the approval ${id} is settled: it was rejected by u-17`);
  });
});

test('random protocols in which every point waits give the unbroken transcript, and nobody is asked twice', async () => {
  const property = fc.asyncProperty(
    anyOutline,
    fc.subarray(POINTS.slice(1), { minLength: 1 }),
    async (outline, points) => {
      const counts = [0, 0];
      const unbroken = await new Session(...jobFor(outline, () => void counts[0]++), { id: 's' }).run();
      fc.pre(unbroken.length <= 25);
      const journal = new MemoryJournal();
      const emitter = emitterWith([
        ({ interception_point }) => (points.includes(interception_point) ? escalate() : allow()),
      ]);
      const answered = [];
      let ended = [];
      for (;;) {
        ended = await new Session(...jobFor(outline, () => void counts[1]++), { id: 's', journal, emitter })
          .run()
          .catch((error) => error);
        if (Array.isArray(ended)) break;
        expect((await journal.approvals.list()).map(({ id }) => id).sort()).toEqual(ended.ids.toSorted());
        answered.push((await journal.approvals.approve(ended.ids.at(-1), BY)).id);
      }
      expect([ended, counts[1]]).toEqual([unbroken, counts[0]]);
      expect(new Set(approvalTrail(emitter).filter((line) => line.startsWith('approved')))).toEqual(
        new Set(answered.map((id) => `approved ${id} u-17`)),
      );
    },
  );
  await fc.assert(property, { numRuns: 30 });
});

test('a wait is no failure for tracers, and run() names every id of parallel branches, each gone as far as it can', async () => {
  const protocol = new Protocol(
    par(...['A', 'B', 'C'].map((name) => [send(`${name}1`, `${name}2`, Task), send(`${name}2`, `${name}1`, Result)])),
  );
  const done = [];
  const slow = async (task) =>
    done.push(await new Promise((resolve) => setTimeout(resolve, 20, task.text))) && echo(task);
  const cast = Object.fromEntries(
    ['A', 'B', 'C'].flatMap((text) => [
      [`${text}1`, new Script([Task({ text })])],
      [`${text}2`, new Machine({ Task: slow })],
    ]),
  );
  const emitter = emitterWith([
    ({ interception_point, target }) =>
      interception_point === 'pre_tool_call' && target.text !== 'B' ? escalate() : allow(),
  ]);
  const tracer = new MemoryTracer();
  const waiting = await failure(new Session(protocol, cast, { journal: new MemoryJournal(), emitter, tracer }).run());
  expect([
    waiting instanceof ApprovalPending,
    waiting instanceof InterceptionBlocked,
    waiting.ids.length,
    done,
  ]).toEqual([true, true, 2, ['B']]);
  const signals = tracer.events.filter(({ type }) => /waiting|failed|ended/.test(type));
  // Parallel branches signal in any order, and the ids are in the order of the branches.
  const ofSteps = signals.slice(0, -1).toSorted((a, b) => a.position.localeCompare(b.position));
  expect([...ofSteps, signals.at(-1)]).toMatchObject([
    ...waiting.ids.map((id) => ({ type: 'step.waiting', approvals: [id] })),
    { type: 'session.ended', outcome: 'waiting' },
  ]);
});

test('a result that waits is on disk only as redacted, is not transformed twice, and is gone from the approvals afterwards', async () => {
  const folder = scratch();
  const stamp = {
    points: ['post_model_call'],
    intercept: ({ target }) => transform('$target.content.payload.text', `${target.content.payload.text}!`),
  };
  const emitter = emitterOf([redact(), stamp, { intercept: escalatingAt('post_model_call') }]);
  const { run, approvals, suspend } = chain(emitter, new JsonlJournal(join(folder, 'run.jsonl')), {
    answer: 'to jane@example.com',
  });
  const id = await suspend();
  expect([allText(folder).includes('jane'), allText(folder).includes('[REDACTED:email]!')]).toEqual([false, true]);
  expect(new Set(filesIn(folder).map((path) => statSync(path).mode & 0o777))).toEqual(new Set([0o600]));
  await approvals.approve(id, BY);
  expect(texts(await run())[1]).toBe('to [REDACTED:email]!');
  expect(allText(join(folder, 'verdictlog-approvals'))).not.toContain('REDACTED');
});

test.each(['pre_tool_call', 'post_tool_call'])(
  'two policies at %s each get their own approver, and the trail names both',
  async (point) => {
    const emitter = emitterWith([escalatingAt(point), escalatingAt(point)]);
    const { run, approvals, suspend, asked } = chain(emitter);
    const first = await suspend();
    await approvals.approve(first, { approver: 'ann', verdict: transform('$target.text', 'capped') });
    const second = await suspend();
    expect((await approvals.get(second)).context.target).toEqual({ text: 'capped' });
    await approvals.approve(second, { approver: 'bo' });
    expect([texts(await run()).at(-1), asked.length]).toEqual(['capped', 3]);
    expect(emitter.sunk.findLast(({ facts }) => facts.approval).facts).toMatchObject({
      approval: second,
      approver: 'bo',
      earlier_approvals: first,
      earlier_approvers: 'ann',
    });
  },
);

test.each(['reject', undefined])(
  "the second policy's request counts although that policy no longer asks (%s)",
  async (verb) => {
    const { run, approvals, suspend, asked } = chain(
      emitterWith([escalatingAt('pre_tool_call'), escalatingAt('pre_tool_call')]),
    );
    await approvals.approve(await suspend(), BY);
    const second = await suspend();
    await approvals[verb]?.(second, BY);
    const later = (context) =>
      context.interception_point === 'pre_tool_call' ? transform('$target.text', 'changed') : allow();
    const emitter = emitterWith([escalatingAt('pre_tool_call'), allow, later]);
    await failure(run(emitter));
    expect([asked.includes('service'), approvalTrail(emitter)]).toEqual([
      false,
      [verb ? `rejected ${second} u-17` : `waiting ${second}`],
    ]);
  },
);

describe.each(['pre_tool_call', 'post_tool_call'])('after a deploy that changes the policies at %s', (point) => {
  const deployed = (...names) =>
    names.reduce(
      (emitter, name) => emitter.register({ intercept: name === 'new' ? allow : escalatingAt(point) }, name),
      emitterOf([]),
    );

  test.each([
    ['approve', 'refunds', 'approved'],
    ['reject', 'refunds', 'rejected'],
    ['reject', 'renamed', 'rejected'],
  ])('the answer "%s" still counts for the policy %s', async (verb, name, outcome) => {
    const { run, approvals, suspend } = chain(deployed('refunds'));
    const id = await suspend();
    await approvals[verb](id, BY);
    const emitter = deployed('new', name);
    await run(emitter).catch(() => {});
    expect(approvalTrail(emitter)).toEqual([`${outcome} ${id} u-17`]);
  });
});

test("an approver's transform that cannot be applied does not block the session", async () => {
  const { run, approvals, suspend } = chain(emitterWith([escalatingAt('pre_tool_call')]));
  const id = await suspend();
  await expect(approvals.approve(id, { ...BY, verdict: transform('$target.txet', 'a') })).rejects.toThrow(
    'leads to no value',
  );
  await approvals.approve(id, { ...BY, verdict: transform('$target.text', 1) });
  await expect(run()).rejects.toThrow('does not fit the schema');
  await approvals.approve(await suspend(), BY);
  expect(await run()).toHaveLength(3);
});

test.each(['post_model_call', 'post_tool_call', 'output'])(
  'a result that is rejected at %s leaves the approvals at once',
  async (point) => {
    const folder = scratch();
    const emitter = emitterWith([escalatingAt(point)]);
    const { run, approvals, suspend, asked } = chain(emitter, new JsonlJournal(join(folder, 'run.jsonl')), {
      answer: CANARY,
    });
    const id = await suspend();
    const [calls, stored] = [asked.length, () => allText(join(folder, 'verdictlog-approvals')).includes(CANARY)];
    expect([stored(), await approvals.reject(id, BY).then(stored)]).toEqual([true, false]);
    await expect(run()).rejects.toThrow('approval_rejected');
    expect(asked).toHaveLength(calls);
  },
);

describe.each(['input', 'post_model_call', 'post_tool_call', 'output'])('the record of a refusal at %s', (point) => {
  const identitiesIn = ({ input_identity, enforced_identity, identity_provider }) => ({
    input_identity,
    enforced_identity,
    identity_provider,
  });
  const policies = [redact({ points: [point] }), { intercept: escalatingAt(point) }];
  const otherProvider = { identityProvider: hmacSha256({ keyId: 'a', key: 'k'.repeat(32) }) };

  test.each([
    ['a rejection', policies, {}],
    ['a change of the policies and of the identity provider', [{ intercept: allow }], otherProvider],
  ])('has the identities of what waited, after %s', async (_, laterPolicies, options) => {
    const [first, later] = [emitterOf(policies), emitterOf(laterPolicies, options)];
    const { run, approvals, suspend } = chain(first);
    await approvals.reject(await suspend(), BY);
    const { record } = await failure(run(later));
    const waited = first.records.find((each) => outcomeOf(each) === 'waiting');
    expect([outcomeOf(record), identitiesIn(record)]).toEqual(['rejected', identitiesIn(waited)]);
    expect(isMarkedSalted(record)).toBe(true);
  });
});

test('an expired result is named as it came and as it was redacted, and the store keeps no salt of it', async () => {
  const folder = scratch();
  const emitter = emitterOf([redact(), { intercept: escalatingAt('post_model_call') }]);
  const { run, suspend } = chain(emitter, new JsonlJournal(join(folder, 'run.jsonl')), {
    answer: 'to jane@example.com',
  });
  await suspend();
  const waited = emitter.records.find((each) => outcomeOf(each) === 'waiting');
  const hasSalt = () => /\.\d{27}Z/.test(allText(join(folder, 'verdictlog-approvals')));
  expect([waited.input_identity === waited.enforced_identity, hasSalt()]).toEqual([false, true]);

  onTestFinished(() => vi.restoreAllMocks());
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 31 * 86_400_000);
  await new JsonlJournal(join(folder, 'run.jsonl')).approvals.tidy();
  expect(hasSalt()).toBe(false);
  const { record } = await failure(run());
  expect([outcomeOf(record), record.input_identity, record.enforced_identity]).toEqual([
    'expired',
    waited.input_identity,
    waited.enforced_identity,
  ]);
});

test('an approval does not serve for other content: its request is withdrawn, and a new one is made', async () => {
  let text = 'small';
  const emitter = emitterWith([
    (context) => (context.interception_point === 'pre_tool_call' ? transform('$target.text', text) : allow()),
    escalatingAt('pre_tool_call'),
  ]);
  const { approvals, suspend, asked } = chain(emitter);
  const first = await suspend();
  await approvals.approve(first, BY);
  text = 'large';
  const second = await suspend();
  text = 'huge';
  const third = await suspend();
  expect([
    new Set([first, second, third]).size,
    asked.includes('service'),
    (await approvals.list()).map(({ id }) => id),
  ]).toEqual([3, false, [third]]);
  await expect(approvals.approve(second, BY)).rejects.toThrow('its run has withdrawn it');
});

test('the approver sees what the redactor leaves, and the id says nothing of the content', async () => {
  const approvalRedactor = (context) => ({ ...context, target: { text: 'hidden' } });
  const journals = [new MemoryJournal(), new MemoryJournal()];
  const ids = await Promise.all(
    journals.map((journal) => escalatingJob(() => journal, { options: { approvalRedactor } }).suspend()),
  );
  expect([JSON.stringify(await journals[0].approvals.list()).includes(CANARY), ids[0] === ids[1]]).toEqual([
    false,
    false,
  ]);
});

test('an invalid answer is not asked for again when its repair waits', async () => {
  const said = ['nonsense', Result({ text: 'right' })];
  const model = vi.fn(() => said.shift());
  const journal = new MemoryJournal();
  const emitter = emitterWith([
    ({ interception_point, target }) =>
      interception_point === 'pre_model_call' && target.length > 2 ? escalate() : allow(),
  ]);
  const run = () => new Session(requestReply, castWith(new Agent(replies(model))), { journal, emitter }).run();
  await journal.approvals.approve((await failure(run())).ids[0], BY);
  expect([texts(await run())[1], model.mock.calls.length]).toEqual(['right', 2]);
});

describe('a resolver', () => {
  test('gets the same id after a restart, and can give the answer that it has stored, also with a journal of your own', async () => {
    const memory = new MemoryJournal();
    const stored = new Map();
    const resolve = ({ id, context_identity }) => ({
      context_identity,
      ...(stored.get(id) ?? { outcome: 'unresolved' }),
    });
    const { suspend, run } = escalatingJob(() => ({ place: 'mine', open: () => memory.open() }), {
      options: { resolver: { resolve } },
    });
    stored.set(await suspend(), { outcome: 'approve', verdict: allow() });
    expect(await run()).toHaveLength(2);
  });

  test('is no longer waited for once somebody else has answered', async () => {
    const journal = new MemoryJournal();
    const signals = [];
    const resolve = ({ id }, { signal }) => signals.push(signal) && journal.approvals.approve(id, BY).then(never);
    await escalatingJob(() => journal, { options: { resolver: { resolve } } }).run();
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  });

  test('that approves after a rejection in the store loses', async () => {
    const journal = new MemoryJournal();
    const resolve = ({ id, context_identity }) =>
      journal.approvals.reject(id, BY).then(() => ({ outcome: 'approve', context_identity, verdict: allow() }));
    await expect(escalatingJob(() => journal, { options: { resolver: { resolve } } }).run()).rejects.toThrow(
      'approval_rejected',
    );
  });

  test('that fails after the model has answered ends the run, but not the session', async () => {
    const emitter = emitterWith([escalatingAt('post_model_call')], {
      resolver: { resolve: throwing(new Error('down')) },
    });
    const { run, approvals, asked } = chain(emitter);
    expect(outcomeOf((await failure(run())).record)).toBe('error');
    await approvals.approve((await approvals.list())[0].id, BY);
    expect([(await run()).length, asked.length]).toEqual([3, 3]);
  });

  test('that rejects a call is asked again by the next run, under a new id', async () => {
    const [journal, ids] = [new MemoryJournal(), new Set()];
    const resolve = ({ id, context_identity }) =>
      ids.add(id) && { outcome: 'reject', context_identity, verdict: deny('no') };
    const { run } = escalatingJob(() => journal, { options: { resolver: { resolve } } });
    await failure(run()).then(() => failure(run()));
    expect(ids.size).toBe(2);
  });
});

test('a run that enforces nothing does not pass a request', async () => {
  const { run, suspend } = chain(emitterWith([escalatingAt('pre_tool_call')]));
  await suspend();
  for (const other of [null, emitterWith([allow], { mode: 'evaluate_only' })])
    await expect(run(other)).rejects.toThrow('needs its emitter');
});

test('if the request cannot be kept, the run stops with that cause, and a later one asks under the same id', async () => {
  const folder = scratch();
  const blocker = join(folder, 'verdictlog-approvals');
  writeFileSync(blocker, '');
  const journal = () => new JsonlJournal(join(folder, 'run.jsonl'));
  const { run, suspend, handler } = escalatingJob(journal);
  await expect(run()).rejects.toThrow(JournalError);
  rmSync(blocker);
  const { waiting } = await exportJournal(journal(), { redact() {} });
  expect([await suspend(), handler.mock.calls]).toEqual([waiting[0].id, []]);
});

test('an answer must name its approver, and an approval must permit', async () => {
  const { approvals, suspend } = chain(emitterWith([escalatingAt('input')]));
  const id = await suspend();
  await expect(approvals.approve(id, {})).rejects.toThrow('approve.approver');
  await expect(approvals.approve(id, { ...BY, verdict: deny() })).rejects.toThrow('give an allow or a transform');
  await expect(approvals.approve(`${CANARY} x`, BY)).rejects.toThrow('the approval (not shown) is unknown');
  expect((await approvals.approve(` ${id.toUpperCase()}\n`, BY)).id).toBe(id);
});

test('a run that asks reads its request once to store it, and once to look for an answer', async () => {
  const journal = new MemoryJournal();
  const read = vi.spyOn(journal.approvals.table.store, 'read');
  await escalatingJob(() => journal).suspend();
  expect(read).toHaveBeenCalledTimes(2);
});

test('each store of a process is tidied, and not only the first of its kind', async () => {
  for (const journal of [new MemoryJournal(), new MemoryJournal()]) {
    const prune = vi.spyOn(journal.approvals.table.store, 'prune');
    await escalatingJob(() => journal).suspend();
    await escalatingJob(() => journal).suspend();
    expect(prune).toHaveBeenCalledOnce();
  }
});

test('tidy removes what an expired request showed, and at last the request', async () => {
  const folder = join(scratch(), 'verdictlog-approvals');
  const journal = new JsonlJournal(join(folder, '../run.jsonl'));
  await escalatingJob(() => journal).suspend();
  onTestFinished(() => vi.restoreAllMocks());
  const [start, clock] = [Date.now(), vi.spyOn(Date, 'now')];
  const after = (days) =>
    clock.mockReturnValue(start + days * 86_400_000) &&
    journal.approvals.tidy().then(() => [filesIn(folder).length, allText(folder).includes(CANARY)]);
  expect([await after(29), await after(31), await after(122)]).toEqual([
    [1, true],
    [1, false],
    [0, false],
  ]);
});

test('sessions escalate and exit, the command answers, another process resumes them, and the trail tells who decided', async () => {
  const cwd = scratch();
  mkdirSync(join(cwd, 'runs'));
  const env = {};
  const work = () =>
    script(
      `
      import { requireApproval } from 'verdictlog/policies';
      import { z } from 'zod';
      process.chdir(${JSON.stringify(cwd)});
      const { message, send, Protocol, Session, Script, Machine, JsonlJournal, InterceptionEmitter } = verdictlog;
      const [Refund, Done] = [message('Refund', z.object({ note: z.string() })), message('Done')];
      const audit = await openPipeline({ watch: { wholeSessions: true, lateMs: 1 } });
      for (const id of ['approved', 'rejected', 'expired']) {
        const emitter = new InterceptionEmitter({ sink: audit.sink }).register(requireApproval(['B.Refund'], { expiresInMs: id === 'expired' ? 1e6 : 1e9 }));
        const cast = { A: new Script([Refund({ note: '${CANARY}\\u001b' })]), B: new Machine({ Refund: () => Done() }) };
        const session = new Session(new Protocol(send('A', 'B', Refund), send('B', 'A', Done)), cast, { id, emitter, journal: new JsonlJournal('runs/' + id) });
        console.log(await session.run().then(() => 'done', (error) => error.ids?.[0] ?? error.message));
      }
      await audit.shutdown();`,
      { env },
    );
  const command = (...args) => cli(args, { cwd, env });
  const ids = (await work()).stdout.trim().split('\n');
  writeFileSync(join(cwd, 'tomorrow.cjs'), 'const { now } = Date; Date.now = () => now() + 86_400_000;');
  env.NODE_OPTIONS = `--require ${join(cwd, 'tomorrow.cjs')}`;
  const [hidden, shown] = [
    await command('approvals', 'runs'),
    await command('approvals', 'runs/approved', '--payloads', '--session', 'approved'),
  ];
  expect([
    hidden.stdout.includes(`${ids[0]}  B.Refund at pre_tool_call: approval_required`),
    hidden.stdout.includes(CANARY),
  ]).toEqual([true, false]);
  expect([shown.stdout.includes(`${CANARY}\\u001b`), shown.stdout.includes(ids[1])]).toEqual([true, false]);
  expect((await command('approvals', 'runs', '--approve', ids[0])).status).toBe(2);
  expect((await command('approvals', 'runs', '--approve', ids[0], '--approver', 'ann')).stdout).toContain(
    'Session approved can now be resumed',
  );
  expect((await command('approvals', 'runs', '--reject', ids[1], '--approver', 'bo')).status).toBe(0);
  expect(await command('approvals', 'runs', '--approve', ids[2], '--approver', 'cy')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`${ids[2]} expired`),
  });
  expect(await work()).toMatchObject({
    stdout: 'done\npre_tool_call was denied: approval_rejected\npre_tool_call was denied: approval_expired\n',
    stderr: '',
  });

  const query = async (...filter) =>
    jsonLines((await command('query', '.verdictlog/entries.jsonl', '--format', 'jsonl', ...filter)).stdout);
  expect(
    (await query()).flatMap(({ record, facts }) =>
      facts.approval ? [[outcomeOf(record), facts.approval, facts.approver]] : [],
    ),
  ).toEqual([
    ...ids.map((id) => ['waiting', id, undefined]),
    ['approved', ids[0], 'ann'],
    ['rejected', ids[1], 'bo'],
    ['expired', ids[2], undefined],
  ]);
  expect([(await query('--outcome', 'waiting')).length, (await query('--fact', `approval=${ids[1]}`)).length]).toEqual([
    3, 2,
  ]);
  expect((await command('journal', 'runs/rejected')).stdout).toContain(`Step 1 was refused ${ids[1]} by bo`);
  expect(allText(join(cwd, '.verdictlog')) + allText(join(cwd, 'runs/verdictlog-approvals'))).not.toContain(CANARY);
});
