import { shadowReason } from '../record/shadow.js';
import type { RecordedVerdict } from '../record/types.js';
import type { Interceptor } from './verdict.js';

/** For each interceptor that `shadow()` has made, the one that it tries. An emitter calls that one directly. */
export const triedBy = new WeakMap<Interceptor, Interceptor>();

/** The allow that says what a verdict would have been. Labels are left out, since they would steer other policies. */
export function asShadow(verdict: RecordedVerdict): RecordedVerdict {
  const { message, warnings = [] } = verdict;
  const reason = shadowReason(verdict);
  if (reason !== undefined) return { decision: 'allow', reason, warnings: [{ reason, ...(message && { message }) }] };
  return warnings.length > 0 ? { decision: 'allow', warnings } : { decision: 'allow' };
}
