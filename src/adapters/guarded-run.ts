import { isDeepStrictEqual } from 'node:util';
import type { AgentContextBuilder } from '../intercept/builder.js';
import { hostError } from '../intercept/checked-verdict.js';
import type { Envelope, Input, Summary, ToolCall } from '../intercept/context.js';
import type { EmitOptions, HostDenial } from '../intercept/emission.js';
import type { ApprovalDesk } from '../intercept/escalation.js';
import { shownArgs } from '../intercept/tool-bracket.js';
import { isObject } from '../record/json.js';
import type { InterceptionPoint, TraceIds } from '../record/types.js';
import { ignore } from '../support/errors.js';
import { factsFor, GuardedToolCall, type ToolOptions } from './guarded-tool-call.js';
import type { GuardOptions } from './options.js';
import { RunSession, type SessionSettings } from './run-session.js';
import { misshapen } from './stops.js';
import { StreamGate, type StreamOptions } from './streaming/stream-gate.js';

export interface Response {
  content: unknown;
  tool_calls: ToolCall<unknown>[];
  finish_reason: string;
}

/** What has come since the model last spoke. Words that the caller begins the model's answer with do not count. */
export function newMessages<Message>(messages: Message[], isOld: (message: Message) => boolean): Message[] {
  const given = messages.slice(0, messages.findLastIndex((message) => !isOld(message)) + 1);
  return given.slice(given.findLastIndex(isOld) + 1);
}

/**
 * One run of a framework's agent, which is one session. Each method gives what the verdict lets through: the very
 * value that it was given, unless a transform changed it. On a deny it rejects. If the framework goes on after the
 * run has ended, as when it tries a failed call again, that is a new session.
 */
export class GuardedRun {
  /** @internal Whether something that a resolver throws is the framework's way to suspend a run. */
  isSuspension: ((thrown: unknown) => boolean) | undefined;
  readonly #settings: SessionSettings;
  #session: RunSession | undefined;
  #tools: readonly string[] = [];
  /** The calls that have their verdict, and that the framework has yet to run. */
  readonly #judged = new Set<GuardedToolCall>();

  /** `trace` is for a run whose caller's trace may be known to no tracer. */
  constructor(options: GuardOptions, framework: string, trace?: TraceIds) {
    this.#settings = { options, framework, labels: options.labels ?? new Set(), trace, isAbandoned: false };
  }

  /** What permitting verdicts have given as `result_labels`. Later contexts show them as `source_labels`. */
  get labels(): Set<string> {
    return this.#settings.labels;
  }

  /** Emits `agent_startup` once. Every other method waits for that, and begins with it if you have not. */
  async start(tools: readonly string[], signal?: AbortSignal): Promise<void> {
    this.#tools = tools;
    await this.#inSession(signal, async () => {});
  }

  async input<Content>(content: Content, role: Input['role'] = 'user', signal?: AbortSignal): Promise<Content> {
    return (await this.#pass((contexts) => contexts.input(content, role), { signal })).content;
  }

  async request<Message extends { role: string }>(
    model: string,
    messages: Message[],
    signal?: AbortSignal,
  ): Promise<Message[]> {
    const passed = await this.#passUnlessSuspended((contexts) => contexts.preModelCall(model, messages), signal);
    if (Array.isArray(passed) && passed.every((message) => typeof message?.role === 'string')) return passed;
    throw misshapen('pre_model_call', 'a list of messages, each with a role');
  }

  response(model: string, response: Response, signal?: AbortSignal): Promise<Response> {
    return this.#response(model, response, { signal });
  }

  async output<Content>(content: Content, signal?: AbortSignal): Promise<Content> {
    return (await this.#pass((contexts) => contexts.output(content), { signal })).content;
  }

  /** The gate for one streamed response of a model. */
  stream(model: string, options: StreamOptions = {}): StreamGate {
    const { signal } = options;
    return new StreamGate(this.#settings.options.emitter.streamJudges?.(), options, {
      response: (content, finish_reason, denial) =>
        this.#response(model, { content, tool_calls: [], finish_reason }, { signal, denial }),
      output: (content) => this.output(content, signal),
    });
  }

  /** Runs the tool if its call passes. What it throws is judged too. */
  tool<Args, Result>(
    call: ToolCall<Args>,
    execute: (args: Args) => PromiseLike<Result> | Result,
    options: ToolOptions<Result> = {},
  ): Promise<Result> {
    return this.#inSession(options.signal, (session) => {
      const guarded = this.#takeJudged(call, session) ?? new GuardedToolCall(session, call, options);
      return guarded.run(execute, options);
    });
  }

  /**
   * @internal For a framework that asks before it runs a tool whether to suspend. That takes the call's verdict, so
   * `pre_tool_call` is emitted here, and `tool` goes on from it.
   */
  mustWait(call: ToolCall<unknown>, options: ToolOptions<never>): Promise<boolean> {
    return this.#inSession(options.signal, async (session) => {
      const guarded = new GuardedToolCall(session, call, options);
      const state = await guarded.judge();
      // Only a deny spares the person whom the application asks.
      if (state === 'waiting' || (options.approval?.isRequired && state !== 'denied' && !guarded.isApproved))
        return true;
      this.#judged.add(guarded);
      if (state === 'permitted') session.owed.add(guarded.closeUnrun);
      return false;
    });
  }

  /** @internal Emits `pre_tool_call` alone, for a call that waits, is refused, or runs where we cannot see. Gives whether it may run. */
  judgeOnly(call: ToolCall<unknown>, options: ToolOptions<never>): Promise<boolean> {
    return this.#inSession(options.signal, async (session) => {
      const guarded = new GuardedToolCall(session, call, options);
      return !(await guarded.repeatsRefusal()) && (await guarded.judge()) === 'permitted';
    });
  }

  /**
   * @internal Emits `pre_tool_call` for calls that run together where we cannot see, and whose arguments we cannot change.
   * Rejects unless all pass as they are. The caller must then run none, and end the run.
   */
  permitElsewhere(
    calls: { call: ToolCall<unknown>; options: ToolOptions<never> }[],
    signal?: AbortSignal,
  ): Promise<void> {
    return this.#inSession(signal, async (session) => {
      const all = calls.map(({ call, options }) => new GuardedToolCall(session, call, options));
      for (const guarded of all) {
        const passed = await guarded.permit();
        session.owed.add(guarded.closeUnrun);
        if (!isDeepStrictEqual(passed, shownArgs(guarded.call.args)))
          throw misshapen('pre_tool_call', 'the arguments of a tool that the provider hosts as they are');
      }
      for (const guarded of all) session.owed.delete(guarded.closeUnrun);
    });
  }

  /** @internal */
  get options(): GuardOptions {
    return this.#settings.options;
  }

  /** @internal */
  get enforces(): boolean {
    return this.#settings.options.emitter.enforces !== false;
  }

  /** Records a deny of a call that the adapter cannot guard, and rejects, unless the emitter only evaluates. */
  async refuseTool(id: string, name: string, why: string, isUnknown = false): Promise<void> {
    const denial: HostDenial = { code: 'context_invalid', message: why };
    await this.#pass((contexts) => contexts.preToolCall(id, name, {}), { facts: factsFor(isUnknown), denial });
  }

  /** @internal Records a call that the framework itself has stopped. Never rejects, since nothing is left to prevent. */
  async recordStopped({ id, name, args }: ToolCall<unknown>, denial: HostDenial, isUnknown: boolean): Promise<void> {
    const options = { facts: factsFor(isUnknown), denial };
    await this.#pass((contexts) => contexts.preToolCall(id, name, shownArgs(args)), options).catch(ignore);
  }

  /** Keeps the session open until `work` has settled, so that all its records come before the shutdown. */
  during<Result>(work: () => PromiseLike<Result>, signal?: AbortSignal): Promise<Result> {
    return this.#inSession(signal, () => work());
  }

  /** Emits `agent_shutdown`, or leaves that to the last action that is under way. Never rejects, and is safe twice. */
  async end(reason: Summary['reason']): Promise<void> {
    await this.#session?.end(reason);
  }

  /** @internal */
  get isAbandoned(): boolean {
    return this.#settings.isAbandoned;
  }

  /** @internal While nobody waits for the run, its session ends as soon as the framework does nothing more. */
  setAbandoned(isAbandoned: boolean): void {
    this.#settings.isAbandoned = isAbandoned;
    this.#session?.endIfAbandoned();
  }

  /** @internal Whether a verdict at this point could keep anything from the caller. */
  mayWithholdAt(point: InterceptionPoint): boolean {
    return this.#settings.options.emitter.streamJudges?.()?.some(({ points }) => points.has(point)) ?? true;
  }

  /** Ends the run when `work` has settled. */
  async until<Result>(work: PromiseLike<Result>, signal?: AbortSignal): Promise<Result> {
    try {
      const result = await work;
      await this.end('completed');
      return result;
    } catch (error) {
      await this.end(signal?.aborted ? 'cancelled' : 'error');
      throw error;
    }
  }

  /** A shell's action comes to its tool without the id of its call, so a call is known by its name and arguments. */
  #takeJudged({ id, name, args }: ToolCall<unknown>, session: RunSession): GuardedToolCall | undefined {
    if (this.#judged.size === 0) return undefined;
    const alike = [...this.#judged].filter(({ call }) => call.name === name && isDeepStrictEqual(call.args, args));
    const judged = alike.find(({ call }) => call.id === id) ?? alike[0];
    if (!judged) return undefined;
    this.#judged.delete(judged);
    const wasPermitted = judged.session.owed.delete(judged.closeUnrun);
    // A session that has ended has closed its permitted calls. Its denies still hold.
    return wasPermitted && judged.session !== session ? undefined : judged;
  }

  #inSession<Result>(
    signal: AbortSignal | undefined,
    work: (session: RunSession) => PromiseLike<Result>,
  ): Promise<Result> {
    // A run that an abort has ended opens no new session.
    if (this.#session?.hasShutDown && signal?.aborted) return Promise.reject(signal.reason);
    if (!this.#session || this.#session.hasShutDown)
      this.#session = new RunSession(this.#settings, this.#tools, signal);
    return this.#session.during(work);
  }

  #pass<Target>(
    build: (contexts: AgentContextBuilder) => Envelope<InterceptionPoint, Target>,
    options: EmitOptions,
  ): Promise<Target> {
    return this.#inSession(options.signal, (session) => session.pass(build(session.contexts), options));
  }

  /** A resolver may suspend the framework's run by what it throws. The action has not begun, so it is judged again later. */
  async #passUnlessSuspended<Target>(
    build: (contexts: AgentContextBuilder) => Envelope<InterceptionPoint, Target>,
    signal: AbortSignal | undefined,
  ): Promise<Target> {
    const { isSuspension } = this;
    if (!isSuspension) return this.#pass(build, { signal });
    let suspension: unknown;
    const consult: ApprovalDesk['consult'] = async (escalation) => {
      const asked = await escalation.askResolver();
      if (!isSuspension(asked.thrown)) return asked;
      suspension = asked.thrown;
      return { verdict: hostError('approval_unresolved') };
    };
    return this.#pass(build, { signal, desk: { needsResolver: true, consult } }).catch((error) => {
      throw suspension ?? error;
    });
  }

  async #response(model: string, response: Response, options: EmitOptions): Promise<Response> {
    const build = (contexts: AgentContextBuilder): Envelope<InterceptionPoint, Response> =>
      Object.assign(contexts.postModelCall(model, null), { target: response, response });
    const passed = await this.#pass(build, options);
    const isCall = (call: unknown): boolean =>
      isObject(call) && typeof call.id === 'string' && typeof call.name === 'string';
    if (Array.isArray(passed.tool_calls) && passed.tool_calls.every(isCall)) return passed;
    throw misshapen('post_model_call', 'tool_calls as a list, each with an id and a name');
  }
}
