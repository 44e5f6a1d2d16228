import { AIMessage, type BaseMessage, SystemMessage, type ToolCall, ToolMessage } from '@langchain/core/messages';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import type { Runtime } from 'langchain';
import type { CallApproval } from '../call-desk.js';
import { GuardedRun, newMessages } from '../guarded-run.js';
import type { GuardOptions } from '../options.js';
import { type AskedCall, isInterrupt, type ShownAction } from './interrupts.js';
import { asContent, copyOf, rewrite } from './rewrite.js';

/** One `invoke` or stream of an agent. */
export interface Invocation {
  run: GuardedRun;
  /** What has ended the run for good. Every later hook throws it, so that no retry goes on past a deny. */
  refusal?: unknown;
  /** The ids of the tool calls that a model with a response format has made, and that no tool has been given. */
  unanswered: Set<string | undefined>;
  /** The ids of the messages that have been judged as input. */
  judged: Set<string | undefined>;
  /** By their ids, the tool calls under way that the outer middleware has let through. */
  permitted: Map<string | undefined, ToolCall>;
  /** By their ids, the calls that a person has approved through the human-in-the-loop middleware, and that have yet to run. */
  reviewed: Map<string | undefined, { approvedArgs: unknown; approval: CallApproval }>;
  /** The calls that the thread's interrupts were asking about when this run began. Absent if its checkpoint was not read. */
  shown?: ShownAction[];
  /** Under `guardMiddleware`, what a person was asked before this run. It is empty unless the run is a resumed one. */
  askedEarlier?: Promise<Map<string | undefined, AskedCall>>;
}

/** The member of `configurable` through which the wrapper of an agent hands its invocation to the middleware. */
export const HANDED_OVER = '__verdictlog_invocation';
export type HandOver = (taker: Invocations) => Invocation | undefined;

/** The invocations of one middleware. */
export class Invocations {
  /**
   * LangGraph makes a `writer` for each invocation, which nested agents share. So a run that is resumed after an
   * interrupt is a new session, on any replica, and nothing is kept of one that ends unseen.
   */
  readonly #byScope = new WeakMap<object, Map<string | undefined, Invocation>>();

  constructor(private readonly optionsFor: (runtime: Runtime) => GuardOptions) {}

  /** Throws `ConfigError`. */
  create(runtime: Runtime): Invocation {
    const thread = runtime.configurable?.thread_id;
    const conversationId = thread === undefined ? undefined : String(thread);
    const run = new GuardedRun({ conversationId, ...this.optionsFor(runtime) }, 'langchain');
    run.isSuspension = isInterrupt;
    return { run, unanswered: new Set(), judged: new Set(), permitted: new Map(), reviewed: new Map() };
  }

  /** The invocation that a hook runs in. `key` is in the agent's state, and tells nested agents apart. */
  of(key: string | undefined, runtime: Runtime): Invocation {
    const scope = runtime.writer ?? runtime;
    const known = this.#byScope.get(scope) ?? new Map<string | undefined, Invocation>();
    const invocation = known.get(key) ?? this.#begin(runtime);
    this.#byScope.set(scope, known.set(key, invocation));
    return invocation;
  }

  #begin(runtime: Runtime): Invocation {
    const handedOver = (runtime.configurable?.[HANDED_OVER] as HandOver | undefined)?.(this);
    // A hook's own runtime has only the members of the context that its middleware declares.
    const context = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.context ?? runtime.context;
    return handedOver ?? this.create({ ...runtime, context });
  }
}

export function inputIn(messages: BaseMessage[]): BaseMessage[] {
  const isOld = (message: BaseMessage): boolean => AIMessage.isInstance(message) || ToolMessage.isInstance(message);
  return newMessages(messages, isOld).filter(
    (message) => !SystemMessage.isInstance(message) && message.type !== 'remove',
  );
}

/** Gives the message itself, or a copy if a transform has changed it. */
export async function judgeInput(run: GuardedRun, message: BaseMessage, signal?: AbortSignal): Promise<BaseMessage> {
  const content = await run.input(message.content, 'user', signal);
  return content === message.content ? message : rewrite(copyOf(message), { content: asContent(content) });
}
