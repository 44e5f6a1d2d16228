import { hash } from 'node:crypto';
import type { AgentContextBuilder } from '../intercept/builder.js';
import type { ChatMessage, Envelope as Context, Input } from '../intercept/context.js';
import { forLastWord } from '../intercept/emission.js';
import { bracketTool } from '../intercept/tool-bracket.js';
import type { Message, MessageType } from '../protocol/message.js';
import { isObject, type Json, parseJson } from '../record/json.js';
import { GEN_AI } from '../record/semconv.js';
import type { InterceptionPoint } from '../record/types.js';
import { ignore, typeOf } from '../support/errors.js';
import type { Observers } from '../tracing/observers.js';
import type { SessionSpan } from '../tracing/session-spans.js';
import type { StepPlace } from '../tracing/signals.js';
import type { Budget } from './budget.js';
import { type Decoded, decode } from './decode.js';
import { InvalidMessage } from './errors.js';
import type { Guard } from './guard.js';
import type { Model } from './model.js';
import type { Seat } from './seat.js';
import type { Answer, Turn } from './turn.js';

/** What all the steps of a run share. */
export interface Surroundings {
  sessionId: string;
  protocolId: string;
  budget: Budget;
  observers: Observers;
  guard: Guard | undefined;
}

const tokens = (count: unknown): number =>
  Number.isSafeInteger(count) && (count as number) > 0 ? (count as number) : 0;

/** Models like to put their JSON in a Markdown fence. Text that is no JSON object stays text. */
function structured(content: Json): Json {
  if (typeof content !== 'string') return content ?? null;
  const parsed = parseJson(content.trim().replace(/^```(?:json)?|```$/g, ''));
  return isObject(parsed) ? (parsed as Json) : content;
}

/** One live step. A participant acts only through it, so each action is intercepted, traced and within the limits. */
export class Stage {
  /** Those that verdicts gave to what this step has produced. */
  readonly labels = new Set<string>();
  readonly turn: Turn;
  #hasActed = false;

  constructor(
    private readonly run: Surroundings,
    private readonly place: StepPlace,
    readonly seat: Seat,
    offer: readonly MessageType[],
    private readonly span: SessionSpan,
  ) {
    const { sessionId, protocolId, budget } = run;
    const { position, from, to } = place;
    const idempotencyKey = hash('sha256', `${protocolId} ${position} ${sessionId}`).slice(0, 32);
    this.turn = { position, from, to, sessionId, idempotencyKey, offer, history: seat.history, signal: budget.signal };
  }

  /** Runs the participant's own code, and stops waiting for it when the run stops. */
  call<Result>(work: () => Answer<Result>, span = this.span): Result | Promise<Result> {
    this.run.budget.signal.throwIfAborted();
    return this.run.budget.race(span.within(work));
  }

  /** Rejects with `InvalidMessage` if it is not on offer or does not fit its schema. */
  async accept(said: unknown): Promise<Decoded> {
    return this.#decode(this.#typeOf(said), (said as Message).payload);
  }

  /** Tells that the participant is asked again. */
  invalid(): void {
    this.run.observers.tell({ type: 'answer.invalid', ...this.place });
  }

  /** A message from outside the agent, or from its own code. */
  async input(said: unknown, role: Input['role']): Promise<Decoded> {
    if (!this.run.guard) return this.accept(said);
    const type = this.#typeOf(said);
    const { content } = await this.#pass(
      this.span,
      (contexts) => contexts.input((said as Message).payload, role),
      type.name,
    );
    return this.#decode(type, content);
  }

  /** A message that leaves the agent. */
  async output(said: Decoded): Promise<Decoded> {
    if (!this.run.guard) return said;
    const { content } = await this.#pass(this.span, (contexts) => contexts.output(said.json), said.type.name);
    return this.#decode(said.type, content);
  }

  /** Runs a handler as a tool, on a request that the role has received. */
  async tool(tool: string, request: Decoded, handle: (payload: unknown) => Answer<Message>): Promise<Decoded> {
    const { guard, observers } = this.run;
    const id = this.turn.idempotencyKey;
    const about = { ...this.place, tool };
    return this.#inSpan(this.span.tool(tool), async (span) => {
      let args!: object;
      let type!: MessageType;
      const execute = async (permitted: unknown): Promise<unknown> => {
        const { payload } = guard ? await this.#decode(request.type, permitted) : request;
        this.#hasActed = true;
        observers.tell({ type: 'tool.called', ...about });
        const said = await this.call(() => handle(payload), span);
        type = this.#typeOf(said);
        return said.payload;
      };
      const result = await bracketTool(request.json as unknown, execute, {
        before: async (given) => {
          args = guard
            ? await this.#pass(span, (contexts) => contexts.preToolCall(id, tool, given), request.type.name)
            : given;
          return args;
        },
        after: async (value) => {
          observers.tell({ type: 'tool.returned', ...about });
          return guard
            ? this.#pass(span, (contexts) => contexts.postToolCall(id, tool, args, value), type.name)
            : value;
        },
        // The error ends the run and reaches no participant, so only its type is judged.
        afterFailure: async (error) => {
          const failure = { error: typeOf(error) };
          observers.tell({ type: 'tool.failed', ...about, ...failure });
          const build = (contexts: AgentContextBuilder) => contexts.postToolCall(id, tool, args, failure, true);
          if (guard) await this.#pass(span, build, undefined, forLastWord(this.turn.signal)).catch(ignore);
          return error;
        },
      });
      return this.#decode(type, result);
    });
  }

  /** One call of a model. Gives the content of its answer, which may be anything. */
  async model(model: Model, prompt: ChatMessage[], attempt: number): Promise<Json> {
    const { guard, observers, budget } = this.run;
    const about = { ...this.place, model: model.id };
    const id = `${this.turn.idempotencyKey}-${attempt}`;
    budget.beginModelCall();
    return this.#inSpan(this.span.model(model.id, model.provider), async (span) => {
      const messages = guard
        ? await this.#pass(span, (contexts) => ({ ...contexts.preModelCall(model.id, prompt), request_id: id }))
        : prompt;
      const offer = this.turn.offer.map(({ name, jsonSchema }) => ({ name, schema: jsonSchema }));
      const request = {
        messages,
        offer,
        idempotencyKey: id,
        signal: budget.signal,
      };
      let content: Json;
      let usage: { prompt_tokens: number; completion_tokens: number };
      try {
        this.#hasActed = true;
        observers.tell({ type: 'model.called', ...about });
        const answer = await this.call(() => model.generate(request), span);
        content = structured(answer.content);
        usage = {
          prompt_tokens: tokens(answer.usage?.inputTokens),
          completion_tokens: tokens(answer.usage?.outputTokens),
        };
      } catch (error) {
        observers.tell({ type: 'model.failed', ...about, error: typeOf(error) });
        throw error;
      }
      const { prompt_tokens: inputTokens, completion_tokens: outputTokens } = usage;
      budget.tokens += inputTokens + outputTokens;
      span.set({ [GEN_AI.inputTokens]: inputTokens, [GEN_AI.outputTokens]: outputTokens });
      observers.tell({ type: 'model.answered', ...about, inputTokens, outputTokens });
      if (!guard) return content;
      return (
        await this.#pass(span, (contexts) => ({ ...contexts.postModelCall(model.id, content), usage, request_id: id }))
      ).content;
    });
  }

  /** A schema may be asynchronous, and slow. */
  #decode(type: MessageType, payload: unknown): Decoded | Promise<Decoded> {
    return this.run.budget.race(decode(type, payload));
  }

  #typeOf(said: unknown): MessageType {
    const { offer } = this.turn;
    const type = isObject(said) && offer.find(({ name }) => name === said.message);
    if (type) return type;
    throw new InvalidMessage(`the message must be ${offer.map(({ name }) => name).join(' or ')}`);
  }

  async #inSpan<Result>(span: SessionSpan, work: (span: SessionSpan) => Promise<Result>): Promise<Result> {
    try {
      return await work(span);
    } catch (error) {
      span.fail(error);
      throw error;
    } finally {
      span.end();
    }
  }

  async #pass<Target>(
    span: SessionSpan,
    build: (contexts: AgentContextBuilder) => Context<InterceptionPoint, Target>,
    message?: string,
    signal = this.turn.signal,
  ): Promise<Target> {
    const guard = this.run.guard as Guard;
    const context = build(guard.contexts);
    const about = { ...this.place, ...(message && { message }), source_labels: [...this.seat.labels] };
    const passage = {
      position: this.place.position,
      about,
      hasActed: this.#hasActed && !context.interception_point.startsWith('pre_'),
      signal,
    };
    const { target, labels } = await span.within(() => guard.pass(context, passage));
    for (const label of labels) this.labels.add(label);
    return target;
  }
}
