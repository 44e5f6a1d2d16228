import { FACT_NAMES } from '../../src/record/types.js';
import { entryOf, record, TRACE } from './records.js';

export const ALL_FACTS = {
  ...Object.fromEntries(FACT_NAMES.map((name) => [name, `the-${name}`])),
  claimed_id: 'ab'.repeat(16),
};
const entry = (verdict, more) =>
  entryOf(
    record({
      verdict,
      trace: TRACE,
      sequence: 7,
      timestamp: '2027-01-02T09:14:03.120Z',
      decided_by: 0,
      verdicts: [{ index: 0, decision: verdict.decision, name: 'egress' }],
      ...more,
    }),
    ALL_FACTS,
  );

/** Each is also what the later ones would match, where it can be, since the first match wins. */
export const EVERY_OUTCOME = {
  observed: entry({ decision: 'deny', reason: 'host_error:interceptor_failed' }, { mode: 'evaluate_only' }),
  waiting: entry({ decision: 'deny', reason: 'host_error:approval_unresolved' }, { resolved_by: 'rejection' }),
  error: entry({ decision: 'deny', reason: 'host_error:approval_resolver_failed' }, { resolved_by: 'rejection' }),
  expired: entry({ decision: 'deny', reason: 'approval_expired' }, { resolved_by: 'rejection' }),
  rejected: entry({ decision: 'deny', reason: 'no' }, { resolved_by: 'rejection' }),
  denied: entry({ decision: 'deny', reason: 'no', message: 'not there' }, { resolved_by: 'approval' }),
  transformed: entry({ decision: 'transform', transform: { path: '$target.a' } }, { resolved_by: 'approval' }),
  approved: entry({ decision: 'allow' }, { resolved_by: 'approval' }),
  allowed: entry({ decision: 'allow', warnings: [{ reason: 'odd' }] }),
};

const hex = (digit) => digit.repeat(32);
const notice = (kind, more) => ({
  id: hex('1'),
  observed_at: '2027-01-02T09:14:03.120Z',
  notice: kind,
  pipeline: 'audit',
  instance: hex('2'),
  ...more,
});
const place = { session_id: 's-1', sequence: 3, entry_id: hex('3'), trace_id: TRACE.trace_id };
const counts = {
  accepted: 9,
  refused: 1,
  filtered: 0,
  dropped: 2,
  backlog: 0,
  failing_seconds: 0,
  untold: 0,
  gaps: 1,
  conflicts: 1,
  unjudged: 0,
};

export const EVERY_NOTICE = [
  notice('heartbeat', { counts, next_id: hex('4') }),
  notice('gap', { count: 2, ...place }),
  notice('conflict', place),
  notice('dropped', { count: 2, exporter: 'kafka' }),
  notice('refused', { count: 1 }),
];
