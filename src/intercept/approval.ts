/** The approval seam of section 9: what a resolver is asked, and how its answer is checked. */
import { cloneJson, isObject } from '../record/json.js';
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
  /** The same on every attempt at this action with this content. Only a run that can wait for its answer gives one. */
  id?: string;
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

export interface ApprovalSeam {
  resolver: ApprovalResolver | undefined;
  redactor: ApprovalRedactor | undefined;
  identifier: Identifier;
  timeoutMs: number;
  /** How long a request may wait, unless its policy says. */
  expiryMs: number;
}

export interface Consultation {
  verdict: CheckedVerdict;
  approver?: string;
  /** Of the request. */
  id?: string;
  /** What the resolver threw, or `TimedOut`. It may quote a payload. */
  thrown?: unknown;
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

/** What an approver is shown. Throws what the redactor throws. */
export function requestFor(seam: ApprovalSeam, snapshot: Snapshot, deny: CheckedVerdict): ApprovalRequest {
  const presented = present(snapshot, seam.redactor);
  return {
    context_identity: seam.identifier.identify(presented),
    interception_point: snapshot.context.interception_point,
    verdict: cloneJson({ ...deny.recorded, approval: deny.approval ?? {} }),
    context: presented.copy(),
  };
}

/** Asks the resolver to lift a deny. Never rejects: whatever goes wrong gives a deny. */
export async function askResolver(
  { resolver, timeoutMs }: ApprovalSeam,
  makeRequest: () => ApprovalRequest,
  cancel: AbortSignal | undefined,
): Promise<Consultation> {
  if (!resolver) return { verdict: hostError('approval_unresolved') };
  const waiting = new AbortController();
  try {
    cancel?.throwIfAborted();
    const request = makeRequest();
    const identity = request.context_identity;
    const answer = resolver.resolve(request, { signal: waiting.signal });
    return validate(await within(answer, timeoutMs, cancel), identity);
  } catch (thrown) {
    waiting.abort();
    return {
      verdict: hostError('approval_resolver_failed', cancel?.aborted ? CANCELLED : contentFree(thrown)),
      thrown,
    };
  }
}
