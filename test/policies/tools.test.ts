import { expect, test } from 'vitest';
import { allow } from '../../src/index.js';
import { allowTools, requireApproval } from '../../src/policies/index.js';
import { builder, emitterOf } from '../helpers/emitter.js';

const call = (name, args = {}) => builder().preToolCall('c', name, args);
const verdictOf = async (policy, context, options) =>
  (await emitterOf([policy], options).emitUnchecked(context)).verdict;

test('allowTools denies every other tool, and nothing else', async () => {
  const policy = allowTools(['lookup']);
  const contexts = [call('lookup'), call('Lookup'), call('constructor'), builder().input('hi')];
  const verdicts = await Promise.all(contexts.map((context) => verdictOf(policy, context)));
  expect(verdicts.map(({ reason }) => reason)).toEqual([undefined, 'tool_not_allowed', 'tool_not_allowed', undefined]);
});

test.each([
  ['names', ['refund']],
  ['a predicate', ({ name, args }, { agent }) => agent.id === 'support' && name === 'refund' && args.amount > 100],
  ['an asynchronous predicate', async ({ name }) => name === 'refund'],
])('requireApproval with %s denies unless an approver agrees', async (_, which) => {
  const resolver = { resolve: ({ context_identity }) => ({ outcome: 'approve', context_identity, verdict: allow() }) };
  const [policy, refund] = [requireApproval(which), call('refund', { amount: 900 })];
  expect(await verdictOf(policy, refund)).toEqual({ decision: 'deny', reason: 'approval_required', approval: {} });
  expect(await verdictOf(policy, refund, { resolver })).toEqual(allow());
  expect(await verdictOf(policy, call('lookup'))).toEqual(allow());
});

test('a single name is refused, since it would be read as its letters', () => {
  expect(() => allowTools('lookup')).toThrow('allowTools: must be a list of tool names');
  expect(() => requireApproval('refund')).toThrow('requireApproval: must be a list of tool names');
});
