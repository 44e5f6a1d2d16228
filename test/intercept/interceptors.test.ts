import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { allow, deny, InterceptionEmitter, transform } from '../../src/index.js';
import { PROFILES } from '../../src/record/types.js';
import { builder, emitterOf, emitterWith, throwing, toolCall } from '../helpers/emitter.js';
import { CANARY } from '../helpers/records.js';

test('an interceptor is called at its points alone, and counts as an allow elsewhere', async () => {
  const called = [];
  const intercept = ({ interception_point }) => called.push(interception_point) && deny();
  const emitter = emitterOf([{ points: ['output'], intercept }]);
  expect((await emitter.emit(builder().input('hi'))).record.verdicts).toEqual([
    { index: 0, decision: 'allow', name: 'i0' },
  ]);
  await expect(emitter.emit(builder().output('hi'))).rejects.toThrow('denied');
  expect(called).toEqual(['output']);
});

test.each([
  [{ points: ['pre_tool'] }, 'register.points.0'],
  [{ points: 'output' }, 'register.points'],
  [{ points: [] }, 'register.points'],
  [{ cleanPrefix: 3 }, 'register.cleanPrefix: must be a function'],
  [{ settledPrefix: () => 0 }, 'settledPrefix needs cleanPrefix'],
])('%o is refused, since the policy would silently not be asked', (members, message) => {
  expect(() => new InterceptionEmitter().register({ intercept: allow, ...members })).toThrow(message);
});

test('a verdict may come in an envelope, whose extensions reach no record', async () => {
  const emitter = emitterWith([
    async () => ({ verdict: transform('$target.q', 'safe'), extensions: { acs: { echo: CANARY } } }),
  ]);
  const { target, record } = await emitter.emit(toolCall({ q: 'x' }));
  expect([target, JSON.stringify(record).includes(CANARY)]).toEqual([{ q: 'safe' }, false]);
  expect((await emitterWith([() => ({ verdict: deny('no') })]).emitUnchecked(toolCall())).verdict.reason).toBe('no');
});

// The Python SDK 0.1.0b3 refuses each of these.
test.each([
  { verdict: allow(), extensions: null },
  { verdict: allow(), extensions: [] },
  { verdict: allow(), extensions: { [CANARY]: 1 } },
  { verdict: allow(), [CANARY]: 1 },
  { verdict: deny(), decision: 'allow' },
  { verdict: { verdict: allow() } },
])('the envelope %o is invalid', async (envelope) => {
  const { verdict } = await emitterWith([() => envelope]).emitUnchecked(toolCall());
  expect([verdict.reason, verdict.message.includes(CANARY)]).toEqual(['host_error:verdict_invalid', false]);
});

test.each(PROFILES)(
  'under %s, what a policy throws is the cause and goes to onError, and is in no record or log',
  async (profile) => {
    const [thrown, told] = [new TypeError(CANARY), []];
    for (const policy of [throwing(thrown), () => Promise.reject(thrown)]) {
      const emitter = emitterWith([allow, policy], {
        composition: { profile },
        onError: (...given) => told.push(given),
      });
      const error = await emitter.emit(toolCall()).catch((caught) => caught);
      expect(error.cause).toBe(thrown);
      expect(
        inspect([emitter.sunk, emitter.logLines, error.message, error.record], { depth: 9 }) + JSON.stringify(error),
      ).not.toContain(CANARY);
    }
    expect(told).toEqual(new Array(2).fill([thrown, { interceptor: 'i1', point: 'pre_tool_call' }]));
  },
);

test.each([throwing(new Error(CANARY)), () => Promise.reject(new Error(CANARY))])(
  'an onError that fails changes nothing',
  async (onError) => {
    const emitter = emitterWith([throwing(new Error())], { onError });
    expect([(await emitter.emitUnchecked(toolCall())).verdict.reason, emitter.logLines]).toEqual([
      'host_error:interceptor_failed',
      [],
    ]);
  },
);
