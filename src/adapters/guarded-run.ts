import { randomUUID } from 'node:crypto';
import { context } from '@opentelemetry/api';
import { AgentContextBuilder } from '../intercept/builder.js';
import type { Envelope, Input, Summary, ToolCall } from '../intercept/context.js';
import { type EmitOptions, forLastWord } from '../intercept/emission.js';
import type { InterceptionEmitter } from '../intercept/emitter.js';
import { AuditUnavailable, InterceptionBlocked } from '../intercept/errors.js';
import { InvalidValue } from '../intercept/host-error.js';
import { isObject } from '../record/json.js';
import type { Facts, InterceptionPoint, TraceIds } from '../record/types.js';
import { ignore, isError, messageOf } from '../support/errors.js';
import { JsonView } from './json-view.js';
import type { GuardOptions } from './options.js';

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

/**
 * One run of a framework's agent, which is one session. Each method gives what the verdict lets through: the very
 * value that it was given, unless a transform changed it. On a deny it rejects.
 */
export class GuardedRun {
  readonly #emitter: InterceptionEmitter;
  readonly #contexts: AgentContextBuilder;
  #started: Promise<unknown> | undefined;
  /** The shutdown may come from outside the framework's spans, and still belongs to their trace. */
  #spanContext = context.active();
  #toolsRunning = 0;
  #ending: Summary['reason'] | undefined;

  /** `trace` is for a run whose caller's trace may be known to no tracer. */
  constructor(
    { emitter, agentId, conversationId, tenantId, actor }: GuardOptions,
    framework: string,
    private readonly trace?: TraceIds,
  ) {
    this.#emitter = emitter;
    const sessionId = randomUUID();
    this.#contexts = new AgentContextBuilder({ agentId, conversationId, tenantId, actor, framework, sessionId });
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  /** Emits once. Await it before anything else, so that a denied start stops it all. */
  start(tools: readonly string[], signal?: AbortSignal): Promise<unknown> {
    if (!this.#started) this.#spanContext = context.active();
    this.#started ??= this.#emit(this.#contexts.agentStartup(tools), { signal });
    return this.#started;
  }

  async input<Content>(content: Content, role: Input['role'], signal?: AbortSignal): Promise<Content> {
    return (await this.#pass(this.#contexts.input(content, role), signal)).content;
  }

  async request<Message extends { role: string }>(
    model: string,
    messages: Message[],
    signal?: AbortSignal,
  ): Promise<Message[]> {
    const passed = await this.#pass(this.#contexts.preModelCall(model, messages), signal);
    if (Array.isArray(passed) && passed.every((message) => typeof message?.role === 'string')) return passed;
    throw misshapen('pre_model_call', 'a list of messages, each with a role');
  }

  async response(model: string, response: Response, signal?: AbortSignal): Promise<Response> {
    const built = { ...this.#contexts.postModelCall(model, null), target: response, response };
    const passed = await this.#pass(built, signal);
    const isCall = (call: unknown): boolean =>
      isObject(call) && typeof call.id === 'string' && typeof call.name === 'string';
    if (Array.isArray(passed.tool_calls) && passed.tool_calls.every(isCall)) return passed;
    throw misshapen('post_model_call', 'tool_calls as a list, each with an id and a name');
  }

  async output<Content>(content: Content, signal?: AbortSignal): Promise<Content> {
    return (await this.#pass(this.#contexts.output(content), signal)).content;
  }

  /** Runs the tool if its call passes. What it throws is judged by its message, which is what a model would read. */
  async tool<Args, Result>(
    { id, name, args }: ToolCall<Args>,
    execute: (args: Args) => PromiseLike<Result> | Result,
    { signal, isUnknown, isFailure }: ToolOptions<Result> = {},
  ): Promise<Result> {
    // Arguments are an object, so any other value stands under `value`.
    const isWrapped = Object.prototype.toString.call(args) !== '[object Object]';
    const pre = this.#contexts.preToolCall(id, name, isWrapped ? { value: args } : (args as object));
    const [view, facts] = [new JsonView(pre.target), factsFor(isUnknown)];
    this.#toolsRunning++;
    try {
      const json = await this.#emit(pre, { signal, reader: view, facts });
      if (!isObject(json)) throw misshapen('pre_tool_call', 'the arguments as an object');
      const judge = async <Value>(value: Value, failed: boolean): Promise<Value> => {
        const passed = await this.#pass(this.#contexts.postToolCall(id, name, json, value, failed), signal, facts);
        return passed === null && value === undefined ? value : passed;
      };
      const permitted = view.restore(json);
      let result: Result;
      try {
        result = await execute((isWrapped ? (permitted as { value: unknown }).value : permitted) as Args);
      } catch (error) {
        const said = error instanceof Error ? messageOf(error) : error;
        const passed = await judge(said, true);
        throw passed === said ? error : new Error(typeof passed === 'string' ? passed : JSON.stringify(passed));
      }
      return await judge(result, isFailure?.(result) ?? false);
    } finally {
      if (--this.#toolsRunning === 0 && this.#ending) await this.#shutDown(this.#ending);
    }
  }

  /** For a call whose result the adapter would never see. Rejects, unless the emitter only evaluates. */
  async refuseTool(id: string, name: string, isUnknown: boolean, cause: string): Promise<void> {
    // The emitter denies what it cannot read, with our own words for why.
    const unreadable = {
      get args(): never {
        throw new InvalidValue(cause);
      },
    };
    await this.#emit(this.#contexts.preToolCall(id, name, unreadable), { facts: factsFor(isUnknown) });
  }

  /** Never rejects, and is safe twice. While tools run, the shutdown is left to the last of them. */
  async end(reason: Summary['reason']): Promise<void> {
    if (this.#ending || !this.#started) return;
    this.#ending = reason;
    if (this.#toolsRunning === 0) await this.#shutDown(reason);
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

  /** Nothing is left to prevent, so neither a deny nor a failing sink matters. */
  #shutDown(reason: Summary['reason']): Promise<unknown> {
    return context.with(this.#spanContext, () => this.#emit(this.#contexts.agentShutdown(reason)).catch(ignore));
  }

  async #pass<Target>(
    built: Envelope<InterceptionPoint, Target>,
    signal: AbortSignal | undefined,
    facts?: Facts,
  ): Promise<Target> {
    const view = new JsonView(built.target);
    return view.restore(await this.#emit(built, { signal, reader: view, facts }));
  }

  async #emit(
    built: Envelope<InterceptionPoint, unknown>,
    { signal, reader, facts }: EmitOptions = {},
  ): Promise<unknown> {
    if (this.trace) built.trace = this.trace;
    try {
      return (await this.#emitter.emit(built, { signal: signal && forLastWord(signal), reader, facts })).target;
    } finally {
      signal?.throwIfAborted();
    }
  }
}
