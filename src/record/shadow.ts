/**
 * How a record tells what a shadow policy would have done. The policy's slot in `verdicts` is an allow, with a reason
 * such as `shadow:deny:large_refund`. So the record stays within AGENT-HOOKS-0.1.
 */
import { HOST_ERROR_PREFIX } from './outcome.js';
import type { InterceptionRecord, RecordedVerdict } from './types.js';

/** From the strictest to the mildest. `error` is a policy that failed, which would have been a deny. */
export const SHADOW_DECISIONS = ['deny', 'escalate', 'error', 'transform'] as const;
export type ShadowDecision = (typeof SHADOW_DECISIONS)[number];

export interface ShadowVerdict {
  /** The name under which it was registered. */
  policy: string | undefined;
  decision: ShadowDecision;
  reason: string | undefined;
}

const SHADOW_REASON = new RegExp(`^shadow:(${SHADOW_DECISIONS.join('|')})(?::(.*))?$`, 's');

/** `undefined` for an allow, of which there is nothing to tell. */
export function shadowReason({ decision, reason, approval }: RecordedVerdict): string | undefined {
  if (decision === 'allow') return undefined;
  if (reason?.startsWith(HOST_ERROR_PREFIX)) return `shadow:error:${reason.slice(HOST_ERROR_PREFIX.length)}`;
  const prefix = `shadow:${approval ? 'escalate' : decision}`;
  return reason ? `${prefix}:${reason}` : prefix;
}

/** What the shadow policies of a record would have done other than allow, the strictest first. */
export function shadowVerdictsOf({ verdicts }: InterceptionRecord): ShadowVerdict[] {
  const found: ShadowVerdict[] = [];
  // A record that comes straight from an archive has null for what is absent.
  for (const { decision, reason, name } of verdicts ?? []) {
    const match = decision === 'allow' && reason && SHADOW_REASON.exec(reason);
    if (match) found.push({ policy: name, decision: match[1] as ShadowDecision, reason: match[2] });
  }
  return found.sort((a, b) => SHADOW_DECISIONS.indexOf(a.decision) - SHADOW_DECISIONS.indexOf(b.decision));
}
