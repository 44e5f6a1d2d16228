import type { Entry, InterceptionRecord } from './types.js';

export const HOST_ERROR_PREFIX = 'host_error:';

/** The specification records an approval that nobody has answered yet as a deny with this reason. */
export const WAITING_REASON = `${HOST_ERROR_PREFIX}approval_unresolved`;
/** The reason of the rejection that stands for a request which nobody answered in time. */
export const EXPIRED_REASON = 'approval_expired';

/** What became of an action. What was only evaluated is `observed`, and never shown as enforcement. */
export const OUTCOME_NAMES = [
  'observed',
  'waiting',
  'error',
  'expired',
  'rejected',
  'denied',
  'transformed',
  'approved',
  'allowed',
] as const;
export type Outcome = (typeof OUTCOME_NAMES)[number];
export type Judgement = Exclude<Outcome, 'observed'>;

/** What the verdict was, enforced or not. Neither a wait nor a host's failure is a judgement of a policy. */
export function judgementOf({ verdict: { decision, reason }, resolved_by }: InterceptionRecord): Judgement {
  if (reason?.startsWith(HOST_ERROR_PREFIX)) return reason === WAITING_REASON ? 'waiting' : 'error';
  if (decision === 'deny' && resolved_by === 'rejection') return reason === EXPIRED_REASON ? 'expired' : 'rejected';
  if (decision === 'deny') return 'denied';
  if (decision === 'transform') return 'transformed';
  return resolved_by === 'approval' ? 'approved' : 'allowed';
}

export function outcomeOf(record: InterceptionRecord): Outcome {
  return record.mode === 'enforce' ? judgementOf(record) : 'observed';
}

/** A record names no decider while it waits, nor after an approval that the later interceptors allowed. It is then the one that asked. */
export function decidingInterceptor({ record }: Entry): string | undefined {
  const { decided_by, verdicts, resolved_by, verdict } = record;
  if (decided_by !== null) return verdicts?.find(({ index }) => index === decided_by)?.name;
  const hasAsked = resolved_by === 'approval' || verdict.reason === WAITING_REASON;
  return hasAsked ? verdicts?.findLast(({ decision }) => decision === 'deny')?.name : undefined;
}
