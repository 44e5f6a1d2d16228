import type { InterceptionRecord } from './types.js';

export const HOST_ERROR_PREFIX = 'host_error:';

export type Judgement = 'error' | 'rejected' | 'denied' | 'transformed' | 'approved' | 'allowed';
/** What became of an action. What was only evaluated is `observed`, and never shown as enforcement. */
export type Outcome = Judgement | 'observed';

/** What the verdict was, enforced or not. A host's failure is no judgement of a policy. */
export function judgementOf({ verdict: { decision, reason }, resolved_by }: InterceptionRecord): Judgement {
  if (reason?.startsWith(HOST_ERROR_PREFIX)) return 'error';
  if (decision === 'deny') return resolved_by === 'rejection' ? 'rejected' : 'denied';
  if (decision === 'transform') return 'transformed';
  return resolved_by === 'approval' ? 'approved' : 'allowed';
}

export function outcomeOf(record: InterceptionRecord): Outcome {
  return record.mode === 'enforce' ? judgementOf(record) : 'observed';
}
