/** Between an emission that needs an approval and a host whose run can wait for one. */

import { cloneJson, isObject, type Json, type JsonObject } from '../record/json.js';
import { WAITING_REASON } from '../record/outcome.js';
import { withoutSalt } from '../record/salt.js';
import type { InterceptionPoint } from '../record/types.js';
import { type ApprovalRequest, type ApprovalSeam, askResolver, type Consultation, requestFor } from './approval.js';
import type { CheckedVerdict } from './checked-verdict.js';
import { Snapshot } from './snapshot.js';
import type { Verdict } from './verdict.js';

/** The member of an escalation's `approval` with which a policy says how long its request may wait. */
export const EXPIRY_MEMBER = 'expires_in_ms';
/** A hundred years. It stands for "never", and is still a date. */
const LONGEST_WAIT_MS = 100 * 365 * 86_400_000;

/** How a record names a context: as it came, and after its transforms. */
export interface Identities {
  provider: string | null;
  input: string | null;
  enforced: string | null;
}

/**
 * An emission that has stopped at an approval, as JSON. It has the context only as the transforms so far have left it.
 * So what a policy has redacted is never stored, and those policies are not asked again about what they have changed.
 */
export interface PausedEmission {
  context: JsonObject;
  /** The names of the registered interceptors. If they have changed, the verdicts below no longer apply. */
  interceptors: (string | null)[];
  verdicts: CheckedVerdict[];
  /** The approvals that it has been given already. */
  consultations: Consultation[];
  /** Those of the record of its wait. A request that was stored without them has none. */
  identities?: Identities;
  /** Its content has been removed, so only `identities` can still name it. */
  isEmptied?: true;
}

/** The host's side of a consultation. It may keep the request, and answer it in a later run. */
export interface ApprovalDesk {
  /** The earlier attempt that this emission goes on from. */
  readonly resumes?: PausedEmission;
  /** It has no way to ask anybody itself. So with no resolver, an escalation is a plain deny. */
  readonly needsResolver?: boolean;
  /**
   * Whether the action needs one more answer although every interceptor has permitted it. `subjects` gives the action as it
   * came and after each transform. It is asked again after each such answer.
   */
  isRequired?(subjects: () => JsonObject[]): boolean;
  /** If this rejects, the action is denied. */
  consult(escalation: Escalation): Promise<Consultation>;
  /**
   * After `consult` has rejected: the wait or the refusal that the host goes through with all the same, and that the record
   * must therefore tell of. It is never a permit. Without one, the record is of a host error.
   */
  despiteFailure?(message: string): Consultation | undefined;
}

export const isWaiting = ({ verdict }: Consultation): boolean => verdict.recorded.reason === WAITING_REASON;

/** What an action is, without anything that changes between two attempts at it. */
export function subjectOf({ context, target }: Snapshot): JsonObject {
  return {
    point: context.interception_point,
    tool: 'tool_call' in context ? (context.tool_call?.name ?? null) : null,
    model: 'model' in context ? (context.model?.id ?? null) : null,
    target,
  };
}

/** A checked verdict as JSON that gives the same verdict when it is checked again. */
export function writtenOut({ recorded, replacement }: CheckedVerdict): Verdict {
  const transform = recorded.transform && { ...recorded.transform, value: replacement?.value };
  return cloneJson({ ...recorded, ...(transform && { transform }) });
}

/** A deny that an approver may lift. */
export class Escalation {
  constructor(
    private readonly seam: ApprovalSeam,
    private readonly snapshot: Snapshot,
    private readonly deny: CheckedVerdict,
    /** The interceptor that asks. */
    private readonly askedBy: { index: number | null; name: string | undefined },
    private readonly signal: AbortSignal | undefined,
    /** No interceptor asks, and the desk itself has required the approval. */
    readonly isRequiredByDesk: boolean,
    readonly pause: () => PausedEmission,
  ) {}

  get hasResolver(): boolean {
    return this.seam.resolver !== undefined;
  }

  get policy(): string | undefined {
    return this.askedBy.name;
  }

  get reason(): string | undefined {
    return this.deny.recorded.reason;
  }

  get subject(): JsonObject {
    return subjectOf(this.snapshot);
  }

  /** The subject, with who asks and why. An answer serves for one question alone. */
  get question(): JsonObject {
    return { ...this.subject, interceptor: this.askedBy.index, reason: this.reason ?? null };
  }

  /** When a request that is made now expires, in RFC 3339. */
  expiry(): string {
    const asked = this.deny.approval?.[EXPIRY_MEMBER];
    const waitMs = typeof asked === 'number' && asked >= 0 ? asked : this.seam.expiryMs;
    return new Date(Date.now() + Math.min(waitMs, LONGEST_WAIT_MS)).toISOString();
  }

  /** What the approver sees. Throws what the redactor throws. */
  request(): ApprovalRequest {
    return requestFor(this.seam, this.snapshot, this.deny);
  }

  /** Never rejects. With no resolver, the answer is `unresolved`. `stop` ends the wait early. */
  async askResolver(id?: string, stop?: AbortSignal): Promise<Consultation> {
    const signal = stop && this.signal ? AbortSignal.any([stop, this.signal]) : (stop ?? this.signal);
    const request = (): ApprovalRequest => (id === undefined ? this.request() : { id, ...this.request() });
    return { ...(await askResolver(this.seam, request, signal)), id };
  }
}

const EMPTY_TARGETS: Partial<Record<InterceptionPoint, Json>> = {
  input: { content: null, role: 'user' },
  post_model_call: { content: null, tool_calls: [], finish_reason: 'stop' },
  post_tool_call: null,
  output: { content: null },
};

/**
 * All that is needed to record that a paused emission was refused. It holds no payload. The salt goes too, since with it
 * the identities would confirm a guess at the content.
 */
export function withoutContent(paused: PausedEmission): PausedEmission {
  const snapshot = Snapshot.of(paused.context);
  const { json } = snapshot.withTarget(EMPTY_TARGETS[snapshot.context.interception_point] ?? null);
  const context: JsonObject = { ...json, timestamp: withoutSalt(snapshot.context.timestamp) };
  if (isObject(json.tool_call)) context.tool_call = { ...json.tool_call, args: {} };
  const verdicts = paused.verdicts.map(({ recorded }) => ({ recorded }));
  return { ...paused, context, verdicts, isEmptied: true };
}
