import { cloneJson, isObject, type JsonObject } from '../record/json.js';
import type { InterceptionPoint } from '../record/types.js';
import { within } from '../support/deadline.js';
import { swallowRejection } from '../support/errors.js';
import { type CheckedVerdict, checkVerdict, hostError, isHostError, permits } from './checked-verdict.js';
import type { AgentContext } from './context.js';
import { CANCELLED, contentFree } from './host-error.js';
import type { Identifier } from './identity.js';
import { sameJson } from './plain-json.js';
import { Snapshot } from './snapshot.js';
import type { Verdict } from './verdict.js';

export interface ApprovalRequest {
  /** Of `context` as it stands here, after transforms and redaction. The resolution must echo it. */
  context_identity: string | null;
  interception_point: InterceptionPoint;
  verdict: Verdict;
  context: AgentContext;
}

export interface ApprovalResolution {
  outcome: 'approve' | 'reject' | 'unresolved';
  context_identity: string | null;
  /** A permit for `approve`, a deny for `reject`, and absent for `unresolved`. */
  verdict?: Verdict;
  /** Who decided. It becomes the entry's fact `approver`. */
  approver?: string;
}

export interface ApprovalResolver {
  /** The signal aborts when the emission stops waiting, so that a prompt can be withdrawn. */
  resolve(
    request: ApprovalRequest,
    options: { signal: AbortSignal },
  ): ApprovalResolution | PromiseLike<ApprovalResolution>;
}

/** Gets a copy of the context, and gives the valid context that the approver may see. */
export type ApprovalRedactor = (context: AgentContext) => AgentContext;

export interface Grant {
  verdict: Verdict;
  approver?: string;
}

/** Keeps granted approvals for one action, so that nobody is asked twice when a host tries it again after a crash. */
export interface ApprovalMemory {
  /** The question has the point, the tool or model, the target and the deny; nothing that changes between two tries. */
  recall(question: JsonObject): Grant | undefined;
  /** The action runs only after this has resolved. */
  remember(question: JsonObject, grant: Grant): Promise<void>;
}

export interface ApprovalSeam {
  resolver: ApprovalResolver;
  redactor: ApprovalRedactor | undefined;
  identifier: Identifier;
  timeoutMs: number;
}

export interface Consultation {
  verdict: CheckedVerdict;
  approver?: string;
}

function present(snapshot: Snapshot, redactor: ApprovalRedactor | undefined): Snapshot {
  if (!redactor) return snapshot;
  const redacted = redactor(snapshot.copy());
  swallowRejection(redacted);
  const presented = Snapshot.of(redacted);
  // The target stands in two places. A redactor that replaces one must not leave the original in the other.
  if (sameJson(snapshot.target, presented.target)) return presented.withTarget(presented.targetAtHome);
  return sameJson(snapshot.targetAtHome, presented.targetAtHome) ? presented.withTarget(presented.target) : presented;
}

/** In the order of section 9, so that every host gives one reason for one malformed resolution. */
function validate(resolution: unknown, identity: string | null): Consultation {
  if (!isObject(resolution)) return { verdict: hostError('approval_resolver_failed', 'the resolution is no object') };
  const { context_identity: echoed = null, outcome, verdict: carried, approver } = resolution;
  if (echoed !== identity) return { verdict: hostError('approval_identity_mismatch') };
  const isDecided = outcome === 'approve' || outcome === 'reject';
  if (isDecided ? carried == null : outcome !== 'unresolved' || carried != null) {
    return {
      verdict: hostError('approval_resolver_failed', 'approve and reject take a verdict, and unresolved takes none'),
    };
  }
  let verdict = isDecided ? checkVerdict(carried) : hostError('approval_unresolved');
  if (isDecided && isHostError(verdict.recorded)) verdict = hostError('verdict_invalid', verdict.recorded.message);
  else if (isDecided && permits(verdict) !== (outcome === 'approve')) {
    verdict = hostError('verdict_invalid', 'approve takes a permit, and reject a deny');
  }
  return { verdict, approver: typeof approver === 'string' ? approver : undefined };
}

/** Asks the resolver to lift a deny. Never rejects: whatever goes wrong gives a deny. */
async function ask(
  { resolver, redactor, identifier, timeoutMs }: ApprovalSeam,
  snapshot: Snapshot,
  deny: CheckedVerdict,
  cancel: AbortSignal | undefined,
): Promise<Consultation> {
  const waiting = new AbortController();
  try {
    cancel?.throwIfAborted();
    const presented = present(snapshot, redactor);
    const identity = identifier.identify(presented);
    const request: ApprovalRequest = {
      context_identity: identity,
      interception_point: snapshot.context.interception_point,
      verdict: cloneJson({ ...deny.recorded, approval: deny.approval ?? {} }),
      context: presented.copy(),
    };
    const answer = resolver.resolve(request, { signal: waiting.signal });
    return validate(await within(answer, timeoutMs, cancel), identity);
  } catch (error) {
    waiting.abort();
    return { verdict: hostError('approval_resolver_failed', cancel?.aborted ? CANCELLED : contentFree(error)) };
  }
}

/** Answers from the memory if it can, and otherwise asks, and remembers a permit. Never rejects. */
export async function consult(
  seam: ApprovalSeam,
  snapshot: Snapshot,
  { verdict: deny, decidedBy }: { verdict: CheckedVerdict; decidedBy: number | null },
  { signal, approvals }: { signal?: AbortSignal; approvals?: ApprovalMemory },
): Promise<Consultation> {
  if (!approvals) return ask(seam, snapshot, deny, signal);
  const { context, target } = snapshot;
  const tool = 'tool_call' in context ? (context.tool_call?.name ?? null) : null;
  const question = {
    point: context.interception_point,
    tool,
    model: 'model' in context ? (context.model?.id ?? null) : null,
    target,
    interceptor: decidedBy,
    reason: deny.recorded.reason ?? null,
  };
  try {
    const granted = approvals.recall(cloneJson(question));
    if (granted) return { verdict: checkVerdict(granted.verdict), approver: granted.approver };
    const consultation = await ask(seam, snapshot, deny, signal);
    if (!permits(consultation.verdict)) return consultation;
    const { recorded, replacement } = consultation.verdict;
    const verdict = {
      ...recorded,
      ...(recorded.transform && { transform: { ...recorded.transform, value: replacement?.value } }),
    };
    await approvals.remember(cloneJson(question), { verdict: cloneJson(verdict), approver: consultation.approver });
    return consultation;
  } catch (error) {
    return { verdict: hostError('approval_resolver_failed', `the approval could not be kept: ${contentFree(error)}`) };
  }
}
