import { vi } from 'vitest';
import { allow, escalate, Machine, outcomeOf, Session } from '../../src/index.js';
import { emitterWith } from './emitter.js';
import { CANARY } from './records.js';
import { castWith, echo, requestReply } from './sessions.js';

export const KEYS = [{ keyId: 'k1', key: 'a'.repeat(32) }];

export const escalatingAt = (point, approval) => (context) =>
  context.interception_point === point ? escalate('large', undefined, approval) : allow();

/** What the trail says of approvals, as "outcome id approver". */
export const approvalTrail = ({ sunk }) =>
  sunk.flatMap(({ record, facts }) =>
    facts.approval ? [outcomeOf(record), facts.approval, facts.approver ?? ''].join(' ').trim() : [],
  );

/** A client's task and a worker's answer. `journal` is a function, so that each run can open it anew. */
export function escalatingJob(journal, { point = 'pre_tool_call', approval, options } = {}) {
  const handler = vi.fn(echo);
  const emitter = emitterWith([escalatingAt(point, approval)], options);
  const run = () =>
    new Session(requestReply, castWith(new Machine({ Task: handler }), [CANARY]), {
      journal: journal(),
      emitter,
    }).run();
  const suspend = () =>
    run().then(
      () => Promise.reject(new Error('it did not wait')),
      (error) => error.ids?.[0] ?? Promise.reject(error),
    );
  return { handler, emitter, run, suspend };
}
