import type { AgentContextBuilder } from '../intercept/builder.js';
import type { Envelope, Input, Summary, ToolCall } from '../intercept/context.js';
import { type EmitOptions, type HostDenial, LAST_WORD_MS } from '../intercept/emission.js';
import { AuditUnavailable, InterceptionBlocked } from '../intercept/errors.js';
import { bracketTool } from '../intercept/tool-bracket.js';
import { isObject } from '../record/json.js';
import type { Facts, InterceptionPoint, TraceIds } from '../record/types.js';
import { TimedOut, unlessAborted, within } from '../support/deadline.js';
import { isError } from '../support/errors.js';
import { JsonView } from './json-view.js';
import type { GuardOptions } from './options.js';
import { RunSession, type SessionSettings } from './run-session.js';
import { StreamGate, type StreamOptions } from './streaming/stream-gate.js';
import { type ErrorView, messageOnly } from './tool-error.js';

export interface Response {
  content: unknown;
  tool_calls: ToolCall<unknown>[];
  finish_reason: string;
}

/** In the trail, stands for a name that no tool has. A model or a client made that up, so it is a payload. */
export const UNKNOWN_TOOL = '(unknown)';
const factsFor = (isUnknown?: boolean): Facts | undefined => (isUnknown ? { tool: UNKNOWN_TOOL } : undefined);

export interface ToolOptions<Result> {
  signal?: AbortSignal;
  /** Interceptors still see its name. */
  isUnknown?: boolean;
  /** For a framework whose tools report a failure in their result. */
  isFailure?(result: Result): boolean;
  /** @internal By default, only the message of an error is judged and handed on. */
  errors?: ErrorView;
}

/** Whether the guard stopped an action, as opposed to the action failing. */
export const isStop = (error: unknown): error is Error =>
  isError(error, InterceptionBlocked) || isError(error, AuditUnavailable);

/** For a verdict that permits, but whose transform left a shape that the framework cannot take. */
export const misshapen = (point: InterceptionPoint, shape: string): TypeError =>
  new TypeError(`a transform at ${point} must leave ${shape}`);

/** What has come since the model last spoke. Words that the caller begins the model's answer with do not count. */
export function newMessages<Message>(messages: Message[], isOld: (message: Message) => boolean): Message[] {
  const given = messages.slice(0, messages.findLastIndex((message) => !isOld(message)) + 1);
  return given.slice(given.findLastIndex(isOld) + 1);
}

/** Settles as the tool does. If it has not done so soon after an abort, this rejects, so that the session can end. */
function unlessStuck<Result>(result: PromiseLike<Result> | Result, signal: AbortSignal): Promise<Result> {
  return unlessAborted(result, signal).catch(async (error) => {
    if (!signal.aborted) throw error;
    return within(result, LAST_WORD_MS).catch((later) => Promise.reject(isError(later, TimedOut) ? error : later));
  });
}

/** Emits a context of a framework's values, and gives what passed as such values. */
async function pass<Target>(
  session: RunSession,
  built: Envelope<InterceptionPoint, Target>,
  { signal, facts, denial }: EmitOptions,
): Promise<Target> {
  const view = new JsonView(built.target);
  return view.restore(await session.emit(built, { signal, reader: view, facts, denial }));
}

/**
 * One run of a framework's agent, which is one session. Each method gives what the verdict lets through: the very
 * value that it was given, unless a transform changed it. On a deny it rejects. If the framework goes on after the
 * run has ended, as when it tries a failed call again, that is a new session.
 */
export class GuardedRun {
  readonly #settings: SessionSettings;
  #session: RunSession | undefined;
  #tools: readonly string[] = [];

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
    const passed = await this.#pass((contexts) => contexts.preModelCall(model, messages), { signal });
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
    { id, name, args }: ToolCall<Args>,
    execute: (args: Args) => PromiseLike<Result> | Result,
    { signal, isUnknown, isFailure, errors = messageOnly }: ToolOptions<Result> = {},
  ): Promise<Result> {
    const facts = factsFor(isUnknown);
    return this.#inSession(signal, (session) => {
      let judgedArgs: object;
      const judge = async <Value>(value: Value, failed: boolean): Promise<Value> => {
        const built = session.contexts.postToolCall(id, name, judgedArgs, value, failed);
        const passed = await pass(session, built, { signal, facts });
        return passed === null && value === undefined ? value : passed;
      };
      const perform = signal ? (permitted: Args) => unlessStuck(execute(permitted), signal) : execute;
      return bracketTool(args, perform, {
        async before(given) {
          const view = new JsonView(given);
          const built = session.contexts.preToolCall(id, name, given);
          const json = await session.emit(built, { signal, reader: view, facts });
          if (!isObject(json)) throw misshapen('pre_tool_call', 'the arguments as an object');
          judgedArgs = json;
          return view.restore(json);
        },
        after: (result) => judge(result, isFailure?.(result) ?? false),
        async afterFailure(error) {
          const shown = errors.show(error);
          return errors.restore(error, await judge(shown, true), shown);
        },
      });
    });
  }

  /** Records a deny of a call that the adapter cannot guard, and rejects, unless the emitter only evaluates. */
  async refuseTool(id: string, name: string, why: string, isUnknown = false): Promise<void> {
    const denial: HostDenial = { code: 'context_invalid', message: why };
    await this.#pass((contexts) => contexts.preToolCall(id, name, {}), { facts: factsFor(isUnknown), denial });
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
    return this.#inSession(options.signal, (session) => pass(session, build(session.contexts), options));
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
