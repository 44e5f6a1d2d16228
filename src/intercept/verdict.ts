import type { Json, JsonObject } from '../record/json.js';
import type { Decision, InterceptionPoint } from '../record/types.js';
import type { AgentContext } from './context.js';

/** What an interceptor returns (section 5). A member that is null is absent. */
export interface Verdict {
  decision: Decision;
  reason?: string | null;
  message?: string | null;
  warnings?: readonly { reason?: string | null; message?: string | null }[] | null;
  /** Only on a deny, which an approver may then lift. The resolver sees its members; no record does. */
  approval?: JsonObject | null;
  transform?: { path: string; value?: Json } | null;
  evidence?: { artefact?: string | null; verification_pointers?: Record<string, string> } | null;
  result_labels?: readonly string[] | null;
}

/** A verdict as a remote policy's response wraps it. The extensions are for the transport, and reach no record. */
export interface VerdictEnvelope {
  verdict: Verdict;
  extensions?: JsonObject;
}

export interface Interceptor {
  /** The context is the interceptor's own copy. It may be called again before an earlier call has finished. */
  intercept(context: AgentContext): Verdict | VerdictEnvelope | PromiseLike<Verdict | VerdictEnvelope>;
  /** The points that it judges; by default all. Elsewhere it is not called, and counts as an allow. */
  readonly points?: readonly InterceptionPoint[];
  /**
   * How many characters at the start of this streamed text it would certainly leave alone, whatever follows.
   * Without it, a response that the interceptor judges is held whole.
   */
  cleanPrefix?(text: string): number;
  /**
   * The last place at which the text can be split, whatever follows, so that judging the two parts apart gives what
   * judging the whole would. With it, a finding is judged at once, and later calls get only the text after a split.
   */
  settledPrefix?(text: string): number;
}

/** The reason with which `requireApproval`, and a framework's own approval, ask. */
export const APPROVAL_REQUIRED = 'approval_required';

// A reason and a message reach the audit trail as they are written, so keep payloads out of them.

export function allow(): Verdict {
  return { decision: 'allow' };
}

/** Allows, and records a concern. */
export function warn(reason: string, message?: string): Verdict {
  return { decision: 'allow', warnings: [{ reason, message }] };
}

export function deny(reason?: string, message?: string): Verdict {
  return { decision: 'deny', reason, message };
}

/** Denies unless an approver approves. `approval.expires_in_ms` says how long the request may wait. */
export function escalate(reason?: string, message?: string, approval: JsonObject = {}): Verdict {
  return { decision: 'deny', reason, message, approval };
}

/** Allows with the value at `path`, such as `$target.ssn`, replaced. The record keeps the path alone. */
export function transform(path: string, value: unknown, reason?: string, message?: string): Verdict {
  return { decision: 'transform', reason, message, transform: { path, value: value as Json } };
}
