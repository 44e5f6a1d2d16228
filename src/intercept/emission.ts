import type { Composition, Facts, InterceptionPoint, InterceptionRecord, Mode } from '../record/types.js';
import { TimedOut, within } from '../support/deadline.js';
import { isError } from '../support/errors.js';
import type { ApprovalSeam, Consultation } from './approval.js';
import { type ApprovalMemory, deskWith } from './approval-memory.js';
import { type CheckedVerdict, checkVerdict, hostError, isHostError, permits, withUnions } from './checked-verdict.js';
import { type ApprovalDesk, Escalation, type Identities, type PausedEmission, subjectOf } from './escalation.js';
import { CANCELLED, contentFree, type HostErrorCode } from './host-error.js';
import { type JsonReader, sameJson } from './plain-json.js';
import type { Registration } from './registration.js';
import { asShadow } from './shadow.js';
import type { Snapshot } from './snapshot.js';
import { replaceAt } from './transform-path.js';
import { APPROVAL_REQUIRED } from './verdict.js';

/** Why the host itself denies an action, in words that hold no content. */
export interface HostDenial {
  code: HostErrorCode;
  message: string;
  /** An interceptor's failure that led to it. */
  failure?: { error: unknown; interceptor: string | undefined };
}

/** Gets what an interceptor has thrown, or why an approval could not be kept. Whatever it throws in turn is ignored. */
export type InterceptorErrorHandler = (
  error: unknown,
  about: { interceptor: string | undefined; point: InterceptionPoint },
) => unknown;

export interface EmitOptions {
  /** Ends the wait for interceptors and approvers. The emission is then a deny, and still leaves its record. */
  signal?: AbortSignal;
  approvals?: ApprovalMemory;
  /** @internal Of a run that can wait for its approvals. */
  desk?: ApprovalDesk;
  /** @internal An adapter's, which maps a framework's values as it reads the context. */
  reader?: JsonReader;
  /** @internal An adapter's, in place of those that the context gives. */
  facts?: Facts;
  /** @internal An adapter's own deny. It is recorded for this context, and no interceptor is asked. */
  denial?: HostDenial;
}

export const LAST_WORD_MS = 2000;

/** Every tool call has its `post_tool_call`, also in a run that has been stopped; there it may not take long. */
export const forLastWord = (signal: AbortSignal): AbortSignal =>
  signal.aborted ? AbortSignal.timeout(LAST_WORD_MS) : signal;

export interface Policy {
  mode: Mode;
  composition: Composition;
  timeoutMs: number;
  approval: ApprovalSeam;
  /** Never throws. */
  onError: InterceptorErrorHandler;
}

/** The combined verdict, and the index of the interceptor that it is owed to. */
export interface Combined {
  verdict: CheckedVerdict;
  decidedBy: number | null;
}

/** One emission's state, and the steps that the composition profiles are made of. No step throws. */
export class Emission {
  /** What each interceptor that ran has answered, by index. */
  readonly verdicts: CheckedVerdict[] = [];
  /** Those and the approvers' permits, in the order given: what warnings and labels are gathered from. */
  readonly heard: CheckedVerdict[] = [];
  resolvedBy: InterceptionRecord['resolved_by'];
  /** What approvers have answered, in order. */
  readonly consultations: Consultation[] = [];
  readonly signal: AbortSignal | undefined;
  readonly #earlierSnapshots: Snapshot[] = [];
  /** The earlier attempt, whose verdicts and approvals stand. */
  readonly #resumed: PausedEmission | undefined;

  constructor(
    /** After the transforms so far. */
    public snapshot: Snapshot,
    private readonly inputIdentity: string | null,
    readonly registrations: readonly Registration[],
    readonly policy: Policy,
    private readonly options: EmitOptions,
  ) {
    this.signal = options.signal;
    const paused = options.desk?.resumes;
    if (paused && sameJson(paused.interceptors, this.#interceptorNames())) this.#resumed = paused;
  }

  /** If the emission goes on from one whose content a refusal has removed, the identities that the content had. */
  get identitiesOfRefused(): Identities | undefined {
    const paused = this.options.desk?.resumes;
    return paused?.isEmptied ? paused.identities : undefined;
  }

  /** A promise only if the interceptor gives one, so that a synchronous one costs no timer. */
  ask(registration: Registration): CheckedVerdict | Promise<CheckedVerdict> {
    if (this.signal?.aborted) return hostError('interceptor_failed', CANCELLED);
    const earlier = this.#resumed?.verdicts[this.registrations.indexOf(registration)];
    if (earlier) return earlier;
    if (!registration.points.has(this.snapshot.context.interception_point)) return { recorded: { decision: 'allow' } };
    const answer = this.#call(registration);
    if (!registration.isShadow) return answer;
    // A cancelled emission is a deny, whoever was being asked.
    const softened = (verdict: CheckedVerdict): CheckedVerdict =>
      this.signal?.aborted ? hostError('interceptor_failed', CANCELLED) : { recorded: asShadow(verdict.recorded) };
    return answer instanceof Promise ? answer.then(softened) : softened(answer);
  }

  #call({ interceptor, name }: Registration): CheckedVerdict | Promise<CheckedVerdict> {
    const { timeoutMs } = this.policy;
    const failure = (error: unknown): CheckedVerdict => this.#failure(error, name);
    try {
      const context = this.snapshot.copy();
      const began = performance.now();
      const answer = interceptor.intercept(context);
      // No timer fires while an interceptor computes, so the clock is read as well.
      const judge = (returned: unknown): CheckedVerdict =>
        performance.now() - began < timeoutMs ? checkVerdict(returned) : failure(new TimedOut(timeoutMs));
      if (typeof (answer as PromiseLike<unknown> | undefined)?.then !== 'function') return judge(answer);
      return within(answer, timeoutMs, this.signal).then(judge, failure);
    } catch (error) {
      return failure(error);
    }
  }

  note(verdict: CheckedVerdict): void {
    this.verdicts.push(verdict);
    this.heard.push(verdict);
  }

  /** Applies a transform or, under `evaluate_only`, only tries it. Gives the deny that a failure becomes. */
  apply({ replacement }: CheckedVerdict): CheckedVerdict | undefined {
    if (!replacement) return undefined;
    if (!this.snapshot.point.allowsTransform)
      return hostError('transform_target_forbidden', 'this point takes no transform');
    const target = replaceAt(this.snapshot.target, replacement.steps, replacement.value);
    if (target === undefined) return hostError('transform_invalid', 'the path leads to no value of the target');
    if (this.policy.mode !== 'enforce') return undefined;
    this.#earlierSnapshots.push(this.snapshot);
    this.snapshot = this.snapshot.withTarget(target);
    return undefined;
  }

  /** Whether an approver is to be asked about this verdict. */
  mayLift({ recorded }: CheckedVerdict): boolean {
    if (recorded.approval === undefined || this.policy.mode !== 'enforce') return false;
    const hasAction = this.snapshot.context.interception_point !== 'agent_shutdown';
    const { desk } = this.options;
    return hasAction && (this.policy.approval.resolver !== undefined || (desk !== undefined && !desk.needsResolver));
  }

  /** Whether the host itself wants an approval of what the interceptors have permitted. */
  needsHostApproval({ verdict }: Combined): boolean {
    const { desk } = this.options;
    if (!desk?.isRequired || !permits(verdict)) return false;
    return desk.isRequired(() => [...this.#earlierSnapshots, this.snapshot].map(subjectOf));
  }

  /** Consults the approver as if the host had escalated. A plain approval leaves the interceptors' verdict as it is. */
  async hostApproval(permitted: Combined): Promise<Combined> {
    const verdict: CheckedVerdict = { recorded: { decision: 'deny', reason: APPROVAL_REQUIRED, approval: {} } };
    const lifted = await this.lift({ verdict, decidedBy: null }, true);
    // Section 8 allows no consultation there. The framework's own approval goes on, and the facts tell of it.
    if (this.policy.mode !== 'enforce') this.resolvedBy = undefined;
    return lifted.verdict.recorded.decision === 'allow' ? permitted : lifted;
  }

  /** Consults the approver, whose verdict takes the place of the deny (section 7.6). Call it if `mayLift`. */
  async lift(deny: Combined, isByHost = false): Promise<Combined> {
    const { decidedBy } = deny;
    const earlier = isByHost ? undefined : this.#resumed?.consultations[this.consultations.length];
    const consultation = earlier ?? (await this.#consult(deny, isByHost));
    const { verdict } = consultation;
    this.consultations.push(consultation);
    this.resolvedBy = permits(verdict) ? 'approval' : 'rejection';
    if (!permits(verdict)) return { verdict, decidedBy: isHostError(verdict.recorded) ? null : decidedBy };
    const failure = this.apply(verdict);
    // Section 10.3 can be read either way here; this is how the reference SDKs attribute it.
    const aggregates = this.policy.composition.profile !== 'sequential/first_deny';
    if (failure) return { verdict: failure, decidedBy: aggregates ? decidedBy : null };
    this.heard.push(verdict);
    return { verdict, decidedBy };
  }

  unite({ verdict, decidedBy }: Combined): Combined {
    return { verdict: withUnions(verdict, this.heard), decidedBy };
  }

  async #consult({ verdict, decidedBy }: Combined, isByHost: boolean): Promise<Consultation> {
    const { approvals, desk = approvals && deskWith(approvals) } = this.options;
    const pause = (): PausedEmission => this.#paused();
    const { approval } = this.policy;
    const askedBy = { index: decidedBy, name: this.registrations[decidedBy ?? -1]?.name };
    const escalation = new Escalation(approval, this.snapshot, verdict, askedBy, this.signal, isByHost, pause);
    try {
      return await (desk ? desk.consult(escalation) : escalation.askResolver());
    } catch (error) {
      this.policy.onError(error, { interceptor: undefined, point: this.snapshot.context.interception_point });
      const message = `the approval could not be kept: ${contentFree(error)}`;
      const outcome = desk?.despiteFailure?.(message) ?? { verdict: hostError('approval_resolver_failed', message) };
      return { ...outcome, verdict: { ...outcome.verdict, cause: error } };
    }
  }

  /** Transforms have been applied, so their values are left out. */
  #paused(): PausedEmission {
    return {
      context: this.snapshot.json,
      interceptors: this.#interceptorNames(),
      verdicts: this.verdicts.map(({ recorded, approval }) => ({ recorded, approval })),
      consultations: this.consultations.map(({ verdict: { recorded }, approver, id }) => ({
        verdict: { recorded },
        approver,
        id,
      })),
      identities: this.#identities(),
    };
  }

  #identities(): Identities {
    const { identifier } = this.policy.approval;
    const isTransformed = this.#earlierSnapshots.length > 0;
    const enforced = isTransformed ? identifier.identify(this.snapshot) : this.inputIdentity;
    return { provider: identifier.name, input: this.inputIdentity, enforced };
  }

  #interceptorNames(): (string | null)[] {
    return this.registrations.map(({ name }) => name ?? null);
  }

  #failure(error: unknown, interceptor: string | undefined): CheckedVerdict {
    if (this.signal?.aborted) return hostError('interceptor_failed', CANCELLED);
    if (isError(error, TimedOut)) return hostError('interceptor_timeout', contentFree(error));
    this.policy.onError(error, { interceptor, point: this.snapshot.context.interception_point });
    return { ...hostError('interceptor_failed', contentFree(error)), cause: error };
  }
}
