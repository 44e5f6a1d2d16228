import type { Entry, InterceptionRecord } from './types.js';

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

/** After an approval that the later interceptors allowed, the record names no decider. It is then the one that asked. */
export function decidingInterceptor({ record: { decided_by, verdicts, resolved_by } }: Entry): string | undefined {
  if (decided_by !== null) return verdicts?.find(({ index }) => index === decided_by)?.name;
  return resolved_by === 'approval' ? verdicts?.findLast(({ decision }) => decision === 'deny')?.name : undefined;
}
