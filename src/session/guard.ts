import type { Consultation } from '../intercept/approval.js';
import { AgentContextBuilder, type AgentContextOptions } from '../intercept/builder.js';
import { isHostError } from '../intercept/checked-verdict.js';
import type { Envelope } from '../intercept/context.js';
import type { InterceptionEmitter } from '../intercept/emitter.js';
import { ApprovalPending, InterceptionBlocked } from '../intercept/errors.js';
import { type ApprovalDesk, type Escalation, isWaiting, type PausedEmission } from '../intercept/escalation.js';
import { JournalError } from '../journal/errors.js';
import type { RequestEntry } from '../journal/format.js';
import type { Ledger } from '../journal/ledger.js';
import type { JsonObject } from '../record/json.js';
import { WAITING_REASON } from '../record/outcome.js';
import type { InterceptionPoint } from '../record/types.js';
import { isError } from '../support/errors.js';
import type { Observers } from '../tracing/observers.js';
import type { Attempt, HeldStep, Occasion, RunApprovals } from './run-approvals.js';

/** Each run of a session numbers its records from its own multiple of this, so no crash can make a number repeat. */
const SEQUENCES_A_RUN = 1_000_000_000;

export interface Passage {
  /** Without it, the run cannot wait for an approval here. */
  occasion?: Occasion;
  resumes?: HeldStep;
  /** For interceptors, under `extensions.verdictlog`. */
  about?: JsonObject;
  /** The position of a step whose model or tool has run. Section 6.1 forbids running it again after a deny. */
  actedAt?: string;
  signal?: AbortSignal;
}

/** The denies that are no answer: an approver was to be asked, and has not decided. Each has its request's id, if one waits. */
const undecided = new WeakMap<InterceptionBlocked, string | undefined>();

/** The requests that a run has left waiting when it ends with this error. A resolver that fails leaves one too. */
export function requestsLeftBy(error: unknown): readonly string[] {
  if (isError(error, ApprovalPending)) return error.ids;
  const id = isError(error, InterceptionBlocked) ? undecided.get(error) : undefined;
  return id === undefined ? [] : [id];
}

/** Whether a policy or an approver has refused the action, so that it must not be tried again. */
export const isRefusal = (error: unknown): error is InterceptionBlocked =>
  isError(error, InterceptionBlocked) && !undecided.has(error) && error.record.verdict.reason !== WAITING_REASON;

/** One emission's way to the run's approvals. */
class StepDesk implements ApprovalDesk {
  /** Absent while a consultation is under way, and after one that failed. */
  last: Consultation | undefined;
  wasConsulted = false;

  readonly resumes: PausedEmission | undefined;
  readonly #attempt: Attempt;
  #required: RequestEntry | undefined;

  constructor(
    private readonly approvals: RunApprovals,
    private readonly occasion: Occasion,
    held: HeldStep | undefined,
  ) {
    this.resumes = held?.paused;
    this.#attempt = {
      resumedId: held?.id,
      consulted: new Set(held?.paused?.consultations.flatMap(({ id }) => id ?? [])),
    };
  }

  isRequired(subjects: () => JsonObject[]): boolean {
    const { approvals, occasion } = this;
    if (!approvals.hasRequests(occasion.position)) return false;
    [this.#required] = approvals.outstanding(subjects(), occasion, this.#attempt);
    return this.#required !== undefined;
  }

  async consult(escalation: Escalation): Promise<Consultation> {
    this.wasConsulted = true;
    this.last = undefined;
    if (this.#required) this.#attempt.consulted.add(this.#required.id);
    this.last = await this.approvals.consult(escalation, this.occasion, this.#attempt, this.#required);
    if (this.last.id) this.#attempt.consulted.add(this.last.id);
    return this.last;
  }

  /** What the run throws for the deny of this emission. */
  errorFor(blocked: InterceptionBlocked): Error {
    const { last } = this;
    if (!this.wasConsulted || (last && !isHostError(last.verdict.recorded))) return blocked;
    if (last?.id && isWaiting(last)) return new ApprovalPending(blocked.record, [last.id]);
    undecided.set(blocked, last?.id);
    return isError(blocked.cause, JournalError) ? blocked.cause : blocked;
  }
}

/** A run's side of section 6: it emits, waits for approvals, and remembers results that were denied. */
export class Guard {
  readonly contexts: AgentContextBuilder;

  constructor(
    private readonly emitter: InterceptionEmitter,
    who: Omit<AgentContextOptions, 'framework'>,
    run: number,
    private readonly ledger: Ledger | undefined,
    private readonly approvals: RunApprovals | undefined,
    private readonly observers: Observers,
  ) {
    this.contexts = new AgentContextBuilder({ ...who, framework: 'verdictlog', firstSequence: run * SEQUENCES_A_RUN });
  }

  get enforces(): boolean {
    return this.emitter.enforces !== false;
  }

  /** The context of a paused emission, with a number and a time of this run. */
  renewed({ context }: PausedEmission): Envelope<InterceptionPoint, unknown> {
    const { timestamp, sequence } = this.contexts.input(null);
    return { ...context, timestamp, sequence } as unknown as Envelope<InterceptionPoint, unknown>;
  }

  /** Gives what the verdict lets through. Rejects on a deny, and with `ApprovalPending` while an approver has not answered. */
  async pass<Target>(
    context: Envelope<InterceptionPoint, Target>,
    { occasion, resumes, about, actedAt, signal }: Passage,
  ): Promise<{ target: Target; labels: readonly string[] }> {
    if (about) context.extensions = { verdictlog: { ...(context.extensions?.verdictlog as JsonObject), ...about } };
    const desk = occasion && this.approvals && new StepDesk(this.approvals, occasion, resumes);
    try {
      const { record, target } = await this.emitter.emit(context, { signal, desk });
      this.observers.tell({ type: 'verdict', record });
      return { target, labels: record.verdict.result_labels ?? [] };
    } catch (thrown) {
      const isBlocked = isError(thrown, InterceptionBlocked);
      if (isBlocked) this.observers.tell({ type: 'verdict', record: thrown.record });
      // A deny that only a cancellation caused has judged nothing.
      signal?.throwIfAborted();
      const error = isBlocked && desk ? desk.errorFor(thrown) : thrown;
      if (actedAt !== undefined && isRefusal(error))
        await this.ledger?.append({ type: 'denial', position: actedAt, reason: error.record.verdict.reason });
      throw this.ledger?.failure ?? error;
    }
  }
}
