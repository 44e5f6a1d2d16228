import type { ToolCall } from '../intercept/context.js';
import { type HostDenial, LAST_WORD_MS } from '../intercept/emission.js';
import { ApprovalPending, InterceptionBlocked } from '../intercept/errors.js';
import { bracketTool, shownArgs } from '../intercept/tool-bracket.js';
import { isObject } from '../record/json.js';
import type { Facts } from '../record/types.js';
import { TimedOut, unlessAborted, within } from '../support/deadline.js';
import { ignore, isError } from '../support/errors.js';
import { type CallApproval, CallDesk } from './call-desk.js';
import { JsonView } from './json-view.js';
import type { RunSession } from './run-session.js';
import { isStop, misshapen } from './stops.js';
import { type ErrorView, messageOnly } from './tool-error.js';

/** In the trail, stands for a name that no tool has. A model or a client made that up, so it is a payload. */
export const UNKNOWN_TOOL = '(unknown)';
export const factsFor = (isUnknown?: boolean): Facts | undefined => (isUnknown ? { tool: UNKNOWN_TOOL } : undefined);

const SUSPENDED: HostDenial = { code: 'approval_unresolved', message: 'the tool has suspended the run' };

export interface ToolOptions<Result> {
  signal?: AbortSignal;
  /** Interceptors still see its name. */
  isUnknown?: boolean;
  /** For a framework whose tools report a failure in their result. */
  isFailure?(result: Result): boolean;
  /** An escalation that nobody answers at once rejects with `ApprovalPending`. Make the same call again once it is answered. */
  canWait?: boolean;
  /** @internal By default, only the message of an error is judged and handed on. */
  errors?: ErrorView;
  /** @internal The name comes from a client, and no list of tools has it. It counts as unknown unless the call has a request. */
  isNameClaimed?: boolean;
  /** @internal */
  approval?: CallApproval;
}

/** Settles as the tool does. If it has not done so soon after an abort, this rejects, so that the session can end. */
function unlessStuck<Result>(result: PromiseLike<Result> | Result, signal: AbortSignal): Promise<Result> {
  return unlessAborted(result, signal).catch(async (error) => {
    if (!signal.aborted) throw error;
    return within(result, LAST_WORD_MS).catch((later) => Promise.reject(isError(later, TimedOut) ? error : later));
  });
}

/** The two emissions around one tool call of a framework. The first may come well before the framework runs the tool. */
export class GuardedToolCall {
  readonly #desk: CallDesk | undefined;
  #facts: Facts | undefined;
  /** Gives the arguments that passed. */
  #verdict: Promise<object> | undefined;
  /** The same, as JSON. */
  #judgedArgs!: object;

  constructor(
    readonly session: RunSession,
    readonly call: ToolCall<unknown>,
    private readonly options: ToolOptions<never>,
  ) {
    const { canWait, approval = canWait ? {} : undefined } = options;
    this.#desk = approval && new CallDesk(session.options, call, approval);
    this.#facts = factsFor(options.isUnknown);
  }

  get isApproved(): boolean {
    return this.#desk?.isGranted ?? false;
  }

  async repeatsRefusal(): Promise<boolean> {
    return (await this.#desk?.repeatsRefusal()) ?? false;
  }

  /** Emits `pre_tool_call`. `failed` is a deny because no request could be kept, and so no answer of a policy or a person. */
  async judge(): Promise<'permitted' | 'waiting' | 'denied' | 'failed'> {
    this.#verdict = this.#before();
    const stop = await this.#verdict.then(ignore, (error: unknown) => error);
    if (stop !== undefined && !isStop(stop)) throw stop;
    if (this.#desk?.waitsFor) return 'waiting';
    if (stop === undefined) return 'permitted';
    return this.#desk?.wasConsulted && isError(stop, InterceptionBlocked) && stop.cause !== undefined
      ? 'failed'
      : 'denied';
  }

  /** Emits `pre_tool_call`, and gives the arguments that passed. Rejects on a deny. */
  permit(): Promise<object> {
    return this.#before();
  }

  /** The `post_tool_call` of a call that was permitted, and that the framework then never ran. */
  readonly closeUnrun = (): Promise<void> =>
    this.#after('the framework did not run the call', true, this.options.signal).then(ignore, ignore);

  /** Runs the tool if its call passes. What it throws is judged too. */
  run<Args, Result>(
    execute: (args: Args) => PromiseLike<Result> | Result,
    options: ToolOptions<Result>,
  ): Promise<Result> {
    const { signal, isFailure, errors = messageOnly } = options;
    const perform = signal ? (permitted: Args) => unlessStuck(execute(permitted), signal) : execute;
    return bracketTool(this.call.args as Args, perform, {
      before: () => this.#verdict ?? this.#before(),
      after: (result) => this.#after(result, isFailure?.(result) ?? false, signal),
      afterFailure: async (error) => {
        if (options.approval?.isSuspension?.(error)) return this.#suspended().then(() => error);
        const shown = errors.show(error);
        return errors.restore(error, await this.#after(shown, true, signal), shown);
      },
    });
  }

  async #before(): Promise<object> {
    const { session, call } = this;
    const { signal, approval, isNameClaimed } = this.options;
    const desk = this.#desk;
    if (approval?.isResumed) await desk?.lookForRequest();
    if (isNameClaimed) this.#facts = factsFor(!(await desk?.hasRequest()));
    const given = shownArgs(call.args);
    const view = new JsonView(given);
    let json: unknown;
    try {
      const built = session.contexts.preToolCall(call.id, call.name, given);
      json = await session.emit(built, { signal, reader: view, facts: this.#facts, desk });
    } catch (error) {
      if (!desk || !isError(error, InterceptionBlocked)) throw error;
      await desk.closeUnused().catch(ignore);
      throw desk.suspension ?? (desk.waitsFor ? new ApprovalPending(error.record, [desk.waitsFor]) : error);
    }
    if (!isObject(json)) throw misshapen('pre_tool_call', 'the arguments as an object');
    this.#judgedArgs = json;
    return view.restore(json);
  }

  async #after<Value>(value: Value, failed: boolean, signal: AbortSignal | undefined): Promise<Value> {
    const { session, call } = this;
    const built = session.contexts.postToolCall(call.id, call.name, this.#judgedArgs, value, failed);
    const passed = await session.pass(built, { signal, facts: this.#facts });
    return passed === null && value === undefined ? value : passed;
  }

  /** The tool has no result yet, and runs again when the run is resumed. So the trail says that its call waits. */
  async #suspended(): Promise<void> {
    const { session, call } = this;
    await this.#desk?.restoreGrant().catch(ignore);
    const built = session.contexts.preToolCall(call.id, call.name, this.#judgedArgs);
    await session.emit(built, { facts: this.#facts, denial: SUSPENDED }).catch(ignore);
  }
}
