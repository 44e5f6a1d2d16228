import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { ocsfEntry } from '../../src/formats/siem/ocsf.js';
import { allow, contextIdentity, deny, escalate, transform } from '../../src/index.js';
import { builder, emitterWith, never, throwing, toolCall } from '../helpers/emitter.js';
import { CANARY, entryOf } from '../helpers/records.js';

const approve = ({ context_identity }) => ({ outcome: 'approve', context_identity, verdict: allow() });
const asking = (resolve, options = {}) =>
  emitterWith([() => escalate('large', 'over the limit', { ticket: CANARY })], { resolver: { resolve }, ...options });

test("the resolver sees the approval's members, has its own time, and its approver is a fact beside the record", async () => {
  const resolve = vi.fn(async (request) => sleep(60, { ...approve(request), approver: 'u-17' }));
  const emitter = asking(resolve, { timeoutMs: 20 });
  const { record } = await emitter.emit(toolCall());
  expect(resolve.mock.calls[0][0]).toMatchObject({
    context_identity: record.input_identity,
    interception_point: 'pre_tool_call',
    verdict: { decision: 'deny', reason: 'large', approval: { ticket: CANARY } },
  });
  expect(record).toMatchObject({
    verdict: { decision: 'allow' },
    resolved_by: 'approval',
    verdicts: [{ decision: 'deny' }],
  });
  expect(emitter.sunk[0].facts.approver).toBe('u-17');
  expect(JSON.stringify(record)).not.toMatch(/u-17|CANARY/);
});

test.each([undefined, {}])('with no profile named (%j), an approval skips no later policy', async (composition) => {
  const options = { resolver: { resolve: approve }, composition };
  const redacting = emitterWith([() => escalate('large'), () => transform('$target.ssn', '[redacted]')], options);
  expect(await redacting.emit(toolCall())).toMatchObject({
    target: { ssn: '[redacted]' },
    record: { composition: { on_approval: 'resume' }, fold_truncated: false },
  });
  const denying = emitterWith([() => escalate('large'), () => deny('never')], options);
  await expect(denying.emit(toolCall())).rejects.toMatchObject({ record: { verdict: { reason: 'never' } } });
});

test("a host that names the profile gets the specification's default, under which an approval ends the emission", async () => {
  const options = { resolver: { resolve: approve }, composition: { profile: 'sequential/first_deny' } };
  const { record } = await emitterWith([() => escalate('large'), () => deny('never')], options).emit(toolCall());
  expect(record).toMatchObject({ composition: { on_approval: 'stop' }, fold_truncated: true, decided_by: 0 });
});

test('a SIEM event of an approved action names the policy that asked', async () => {
  const { record } = await emitterWith([allow, () => escalate('large'), allow], {
    resolver: { resolve: approve },
  }).emit(toolCall());
  expect(ocsfEntry(entryOf(record))).toMatchObject({ disposition: 'Approved', policy: { name: 'i1' } });
});

test.each([
  [
    'another identity, and all else wrong too',
    { context_identity: 'sha256:other', outcome: 'maybe' },
    'approval_identity_mismatch',
  ],
  ['no identity', { context_identity: undefined }, 'approval_identity_mismatch'],
  ['an unknown outcome and a bad verdict', { outcome: 'maybe', verdict: {} }, 'approval_resolver_failed'],
  ['approve with no verdict', { verdict: undefined }, 'approval_resolver_failed'],
  ['unresolved with a verdict', { outcome: 'unresolved' }, 'approval_resolver_failed'],
  ['a bad verdict', { verdict: { decision: 'yes' } }, 'verdict_invalid'],
  ['a path outside the target', { verdict: transform('$context.x', 1) }, 'verdict_invalid'],
  ['approve with a deny', { verdict: deny() }, 'verdict_invalid'],
  ['reject with a permit', { outcome: 'reject' }, 'verdict_invalid'],
  ['unresolved', { outcome: 'unresolved', verdict: undefined }, 'approval_unresolved'],
])('a resolution with %s is a rejection, for the first reason in the order of section 9', async (_, members, code) => {
  const record = await asking((request) => ({ ...approve(request), ...members })).emitUnchecked(toolCall());
  expect(record).toMatchObject({
    verdict: { decision: 'deny', reason: `host_error:${code}` },
    resolved_by: 'rejection',
  });
});

test.each([throwing(new Error(CANARY)), never, () => null])(
  'a resolver that fails or times out is a deny (%#)',
  async (resolve) => {
    const record = await asking(resolve, { approvalTimeoutMs: 20 }).emitUnchecked(toolCall());
    expect(record.verdict.reason).toBe('host_error:approval_resolver_failed');
    expect(JSON.stringify(record)).not.toContain(CANARY);
  },
);

test('cancelling withdraws the question, and leaves a record', async () => {
  const [cancel, resolve] = [new AbortController(), vi.fn(never)];
  const pending = asking(resolve).emitUnchecked(toolCall(), { signal: cancel.signal });
  await vi.waitFor(() => expect(resolve).toHaveBeenCalled());
  cancel.abort();
  expect((await pending).verdict).toEqual({
    decision: 'deny',
    reason: 'host_error:approval_resolver_failed',
    message: 'the emission was cancelled',
  });
  expect(resolve.mock.calls[0][1].signal.aborted).toBe(true);
});

test.each([
  ['changes the target in place', (context) => Object.assign(context.target, { ssn: 'x' }) && context],
  ['replaces the target alone', (context) => ({ ...context, target: { ssn: 'x' } })],
  [
    'replaces the arguments alone',
    (context) => ({ ...context, tool_call: { ...context.tool_call, args: { ssn: 'x' } } }),
  ],
])('a redactor that %s hides it from the approver, and from nobody else', async (_, approvalRedactor) => {
  const [resolve, context] = [vi.fn(approve), toolCall({ ssn: 'private' })];
  const { record, target } = await asking(resolve, { approvalRedactor }).emit(context);
  const [request] = resolve.mock.calls[0];
  expect(JSON.stringify(request)).not.toContain('private');
  expect(request.context_identity).toBe(contextIdentity(request.context));
  expect([target, record.enforced_identity]).toEqual([{ ssn: 'private' }, contextIdentity(context)]);
});

test.each([throwing(new Error(CANARY)), () => undefined, () => Promise.reject(new Error(CANARY))])(
  'a redactor that fails asks nobody (%#)',
  async (approvalRedactor) => {
    const resolve = vi.fn(approve);
    const record = await asking(resolve, { approvalRedactor }).emitUnchecked(toolCall());
    expect([record.verdict.reason, resolve.mock.calls]).toEqual(['host_error:approval_resolver_failed', []]);
  },
);

test('a resolver that changes the request changes nothing', async () => {
  const meddle = (request) => Object.assign(request.context.target, { ssn: 'other' }) && approve(request);
  expect((await asking(meddle).emit(toolCall({ ssn: 1 }))).target).toEqual({ ssn: 1 });
});

test('nobody is asked at shutdown or under evaluate_only', async () => {
  const resolve = vi.fn(approve);
  const records = [
    await asking(resolve).emitUnchecked(builder().agentShutdown()),
    await asking(resolve, { mode: 'evaluate_only' }).emitUnchecked(toolCall()),
  ];
  expect([records.map(({ verdict }) => verdict.approval), resolve.mock.calls]).toEqual([[{}, {}], []]);
});

test('a redactor that replaces both places has the last word on each', async () => {
  const resolve = vi.fn(approve);
  const approvalRedactor = (context) => ({
    ...context,
    target: { ssn: '#' },
    tool_call: { ...context.tool_call, args: {} },
  });
  await asking(resolve, { approvalRedactor }).emit(toolCall());
  expect(resolve.mock.calls[0][0].context).toMatchObject({
    target: { ssn: '#' },
    tool_call: { args: expect.not.objectContaining({ ssn: '#' }) },
  });
});

test('a later rejection is not put down to an earlier approver', async () => {
  const answers = [{ approver: 'u-17' }, { outcome: 'reject', verdict: deny() }];
  const resolver = { resolve: (request) => ({ ...approve(request), ...answers.shift() }) };
  const emitter = emitterWith([() => escalate('a'), () => escalate('b')], {
    resolver,
    composition: { on_approval: 'resume' },
  });
  await emitter.emitUnchecked(toolCall());
  expect([emitter.sunk[0].record.resolved_by, emitter.sunk[0].facts.approver]).toEqual(['rejection', undefined]);
});

test("with a memory of the host's, a granted approval is not asked for again", async () => {
  const grants = new Map();
  const approvals = {
    recall: (question) => grants.get(JSON.stringify(question)),
    remember: async (question, grant) => void grants.set(JSON.stringify(question), grant),
  };
  let asked = 0;
  const resolve = ({ context_identity }) => {
    asked++;
    return { outcome: 'approve', context_identity, verdict: transform('$target.ssn', 'hidden'), approver: 'u-17' };
  };
  const emitter = emitterWith([() => escalate()], { resolver: { resolve } });
  const targets = [];
  for (const ssn of ['a', 'a', 'b']) targets.push((await emitter.emit(toolCall({ ssn }), { approvals })).target.ssn);
  expect([asked, targets, emitter.sunk[1].facts.approver]).toEqual([2, ['hidden', 'hidden', 'hidden'], 'u-17']);
});
