/** A request for an approval, through its life: it waits, is answered, and is spent by the run that asked. */
import { randomBytes } from 'node:crypto';
import type { Consultation } from '../../intercept/approval.js';
import { checkVerdict } from '../../intercept/checked-verdict.js';
import type { AgentContext } from '../../intercept/context.js';
import type { Escalation } from '../../intercept/escalation.js';
import { headingOf } from '../../intercept/record.js';
import { deny, type Verdict } from '../../intercept/verdict.js';
import { EXPIRED_REASON } from '../../record/outcome.js';
import { now } from '../../record/time.js';
import type { InterceptionPoint } from '../../record/types.js';

/** A request that waits for its answer. Only `verdict` and `context` hold payloads. */
export interface PendingApproval {
  id: string;
  /** The session that asked. */
  session: string;
  point: InterceptionPoint;
  reason?: string;
  agent?: string;
  tool?: string;
  tenant?: string;
  actor?: string;
  conversation?: string;
  requestedAt: string;
  expiresAt: string;
  /** The escalation, and the context after the emitter's `approvalRedactor`. */
  verdict?: Verdict;
  context?: AgentContext;
}

export interface Answer {
  verdict: Verdict;
  approver?: string;
}

export interface StoredRequest extends PendingApproval {
  answer?: Answer;
  /** The run has taken the answer, or no longer needs one. All that is left tells a late answer from a wrong id. */
  isSpent?: true;
  /** Something outside the store can prove it until it expires, so the row must say until then that it has served. */
  hasProof?: true;
  /** What the run needs to go on without asking its model or tool again. */
  held?: unknown;
  /** Takes its place after a rejection or an expiry, which the run only has to record. */
  heldIfRefused?: unknown;
}

export const EXPIRY: Answer = { verdict: deny(EXPIRED_REASON) };
export const rejection = (message?: string): Verdict => deny('approval_rejected', message);

/** An id is the key of its row, and then random digits that tell it from the other requests which that row has held. */
export const KEY_DIGITS = 20;
const ID_DIGITS = 32;

export const isRequestId = (id: unknown): id is string => typeof id === 'string' && /^[0-9a-f]{32}$/.test(id);
export const rowKeyOf = (id: string): string => id.slice(0, KEY_DIGITS);
export const newRequestId = (key = ''): string =>
  key +
  randomBytes(ID_DIGITS / 2)
    .toString('hex')
    .slice(key.length);

export const isOverdue = ({ answer, isSpent, expiresAt }: StoredRequest): boolean =>
  !answer && !isSpent && Date.parse(expiresAt) <= Date.now();

export const consultationOf = ({ verdict, approver }: Answer, id: string | undefined): Consultation => ({
  verdict: checkVerdict(verdict),
  approver,
  id,
});

/** Throws what the emitter's redactor throws. */
export function requestOf(escalation: Escalation, id: string, expiresAt: string): PendingApproval {
  const { verdict, context, interception_point: point } = escalation.request();
  const { session_id: session, facts } = headingOf(context, undefined);
  const { agent, tool, tenant, actor, conversation } = facts;
  const about = { session, point, reason: verdict.reason ?? undefined, agent, tool, tenant, actor, conversation };
  return { id, ...about, requestedAt: now(), expiresAt, verdict, context };
}

export function withoutPayloads<Request extends PendingApproval>(request: Request): Request {
  return { ...request, verdict: undefined, context: undefined };
}

/** All that the request still needs once it has this answer. */
export function answered(request: StoredRequest, answer: Answer): StoredRequest {
  const held = answer.verdict.decision === 'deny' ? request.heldIfRefused : request.held;
  return { ...withoutPayloads(request), answer, held, heldIfRefused: undefined };
}
