import { hash } from 'node:crypto';
import type { AgentContextBuilder } from '../intercept/builder.js';
import type { Envelope as Context, Input } from '../intercept/context.js';
import type { PausedEmission } from '../intercept/escalation.js';
import type { Ledger } from '../journal/ledger.js';
import type { MessageType } from '../protocol/message.js';
import { isObject, type Json } from '../record/json.js';
import type { InterceptionPoint } from '../record/types.js';
import type { Observers } from '../tracing/observers.js';
import type { SessionSpan } from '../tracing/session-spans.js';
import type { StepPlace } from '../tracing/signals.js';
import type { Budget } from './budget.js';
import { type Decoded, decode, payloadOf } from './decode.js';
import { InvalidMessage } from './errors.js';
import type { Guard } from './guard.js';
import type { HeldStep, RunApprovals } from './run-approvals.js';
import type { Seat } from './seat.js';
import type { Answer, Turn } from './turn.js';

/** What all the steps of a run share. */
export interface Surroundings {
  sessionId: string;
  protocolId: string;
  budget: Budget;
  observers: Observers;
  guard: Guard | undefined;
  ledger: Ledger | undefined;
  approvals: RunApprovals | undefined;
}

/** What one emission of a step is about, beside its context. */
export interface StepEmission {
  /** By default the step's. */
  span?: SessionSpan;
  message?: string;
  /** Tells the calls of an agent's step apart. */
  action?: string;
  /** A deny goes to the model, and does not end the step. */
  isAgentTool?: boolean;
  /** The run ends whatever the verdict is, so it waits for no approver. The signal takes the place of the run's. */
  lastWord?: AbortSignal;
  /** In place of the run's. */
  signal?: AbortSignal;
  repairs?: Json[];
}

/** A step that was suspended within an emission. */
export type PausedStep = HeldStep & { paused: PausedEmission };

type Build<Target> = (contexts: AgentContextBuilder) => Context<InterceptionPoint, Target>;

/** One live step. A participant acts only through it, so each action is intercepted, traced and within the limits. */
export class Stage {
  /** Those that verdicts gave to what this step has produced. */
  readonly labels = new Set<string>();
  /** Whether the step's model or tool has run. */
  hasActed = false;
  #turn: Turn | undefined;

  constructor(
    readonly run: Surroundings,
    readonly place: StepPlace,
    readonly seat: Seat,
    readonly offer: readonly MessageType[],
    readonly span: SessionSpan,
    /** By action, what an earlier run had got when it was suspended in this step. */
    private readonly held?: Map<string | undefined, HeldStep>,
  ) {}

  get turn(): Turn {
    this.#turn ??= this.#newTurn();
    return this.#turn;
  }

  /** Runs the participant's own code, and stops waiting for it when the run stops. */
  call<Result>(work: () => Answer<Result>, span = this.span): Result | Promise<Result> {
    const { budget, ledger } = this.run;
    const begin = (): Result | Promise<Result> => {
      budget.signal.throwIfAborted();
      return budget.race(span.within(work));
    };
    const confirming = ledger?.confirm();
    return confirming ? confirming.then(begin) : begin();
  }

  /** Fails with `InvalidMessage` if it is not on offer or does not fit its schema. */
  accept(said: unknown): Decoded | Promise<Decoded> {
    const type = this.typeOf(said);
    return this.decode(type, payloadOf(type, said));
  }

  /** Tells that the participant is asked again. */
  invalid(): void {
    this.run.observers.tell({ type: 'answer.invalid', ...this.place });
  }

  /** A message from outside the agent, or from its own code. */
  input(said: unknown, role: Input['role']): Decoded | Promise<Decoded> {
    if (!this.run.guard) return this.accept(said);
    const type = this.typeOf(said);
    return this.#passMessage(type, (contexts) => contexts.input(payloadOf(type, said), role));
  }

  /** A message that leaves the agent. */
  output(said: Decoded): Decoded | Promise<Decoded> {
    return this.run.guard ? this.#passMessage(said.type, (contexts) => contexts.output(said.json)) : said;
  }

  /** If the step was suspended with its whole message at this point, goes on from there. The speaker is not asked again. */
  resumeAt(point: 'input' | 'output'): Promise<Decoded> | undefined {
    const held = this.takeHeld(undefined, point);
    return held && this.#passMessage(this.typeOf(held), held);
  }

  /** The repairs that a model's call had been through when it was suspended. */
  heldRepairs(action: string | undefined): Json[] {
    return this.held?.get(action)?.repairs ?? [];
  }

  /** What is held of this action if it was suspended at this point. It is given once, and restores the step's state. */
  takeHeld(action: string | undefined, point: InterceptionPoint): PausedStep | undefined {
    const held = this.held?.get(action);
    if (held?.paused?.context.interception_point !== point) return undefined;
    this.held?.delete(action);
    this.hasActed ||= held.hasActed;
    for (const label of held.labels) this.labels.add(label);
    return held as PausedStep;
  }

  /** The journaled result of a call within this step, which then need not be made again. */
  recall(action: string): Json | undefined {
    const entry = this.run.ledger?.recalled.openSteps.get(this.place.position)?.actions.get(action);
    for (const label of entry?.labels ?? []) this.labels.add(label);
    return entry?.result;
  }

  async journal(action: string, result: Json): Promise<void> {
    await this.run.ledger?.append({
      type: 'action',
      position: this.place.position,
      action,
      result,
      labels: this.labelList,
    });
  }

  get labelList(): string[] | undefined {
    return this.labels.size > 0 ? [...this.labels] : undefined;
  }

  /** A schema may be asynchronous, and slow. */
  decode(type: MessageType, payload: unknown): Decoded | Promise<Decoded> {
    return this.run.budget.race(decode(type, payload));
  }

  /** Throws `InvalidMessage`. */
  typeOf(said: unknown): MessageType {
    const type = isObject(said) && this.offer.find(({ name }) => name === said.message);
    if (type) return type;
    throw new InvalidMessage(`the message must be ${this.offer.map(({ name }) => name).join(' or ')}`);
  }

  /** Emits a new context, or goes on with a paused emission, and gives the target that passed. The run must have a guard. */
  async pass<Target>(source: Build<Target> | PausedStep, emission: StepEmission = {}): Promise<Target> {
    const guard = this.run.guard as Guard;
    const { span = this.span, message, action, isAgentTool, lastWord, repairs } = emission;
    const { position } = this.place;
    const resumes = typeof source === 'function' ? undefined : source;
    const context = typeof source === 'function' ? source(guard.contexts) : guard.renewed(source.paused);
    const isBefore = context.interception_point.startsWith('pre_');
    const hold = (paused: () => PausedEmission): HeldStep | undefined => {
      const state = { message, labels: [...this.labels], hasActed: this.hasActed, repairs };
      if (!isBefore) return { ...state, paused: paused() };
      return repairs?.length ? state : undefined;
    };
    // Within an agent's step, what one tool has given is a source of the next call.
    const sources = this.labels.size > 0 && action ? new Set([...this.seat.labels, ...this.labels]) : this.seat.labels;
    const passage = {
      occasion: lastWord ? undefined : { position, action, message, hold },
      resumes,
      about: { ...this.place, ...(message && { message }), source_labels: [...sources] },
      actedAt: this.hasActed && !isBefore && !isAgentTool ? position : undefined,
      signal: lastWord ?? emission.signal ?? this.run.budget.signal,
    };
    const { target, labels } = await span.within(() => guard.pass(context, passage));
    for (const label of labels) this.labels.add(label);
    return target as Target;
  }

  async #passMessage(type: MessageType, source: Build<{ content: unknown }> | PausedStep): Promise<Decoded> {
    const { content } = await this.pass(source, { message: type.name });
    return this.decode(type, content);
  }

  #newTurn(): Turn {
    const { sessionId, protocolId, budget } = this.run;
    const { position, from, to } = this.place;
    const idempotencyKey = hash('sha256', `${protocolId} ${position} ${sessionId}`).slice(0, 32);
    const { offer, seat } = this;
    return { position, from, to, sessionId, idempotencyKey, offer, history: seat.history, signal: budget.signal };
  }
}
