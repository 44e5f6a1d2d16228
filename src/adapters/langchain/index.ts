import { AIMessage, type BaseMessage, RemoveMessage, SystemMessage } from '@langchain/core/messages';
import { type AgentMiddleware, createMiddleware, type Runtime } from 'langchain';
import { z } from 'zod';
import { parseConfig } from '../../support/config.js';
import { GuardedRun } from '../guarded-run.js';
import { type SharedGuardOptions, sharedGuardSchema } from '../options.js';
import { asContent, rewrite } from './messages.js';
import { guardModelCall } from './model-call.js';
import { guardToolCall, isInterrupt } from './tool-call.js';

export type GuardOptions = SharedGuardOptions<Runtime>;

/** LangChain keeps a member that starts with `_` out of the agent's result. */
const stateSchema = z.object({ _verdictlogRun: z.string().optional() });
type State = z.output<typeof stateSchema>;

interface Invocation {
  run: GuardedRun;
  /** A deny of the start or the input. A hook cannot both throw and take the input out of the thread. */
  refusal?: unknown;
}

/** What has come since the model last spoke. */
const inputIn = (messages: BaseMessage[]): BaseMessage[] =>
  messages.slice(messages.findLastIndex(AIMessage.isInstance) + 1).filter((it) => !SystemMessage.isInstance(it));

/** Throws `ConfigError`. List it last, so that it judges what the model and the tools really get. */
export function guardMiddleware(given: GuardOptions): AgentMiddleware {
  const { caller, ...options } = parseConfig(sharedGuardSchema, given, 'guardMiddleware');
  /**
   * LangGraph makes a `writer` for each invocation, which nested agents share. So a run that is resumed after an
   * interrupt is a new session, on any replica, and nothing is kept of one that ends unseen.
   */
  const invocations = new WeakMap<object, Map<string | undefined, Invocation>>();

  function invocationOf({ _verdictlogRun: key }: State, runtime: Runtime): Invocation {
    const scope = runtime.writer ?? runtime;
    const known = invocations.get(scope) ?? new Map<string | undefined, Invocation>();
    invocations.set(scope, known);
    let invocation = known.get(key);
    // Another middleware may try a call again whose failure has ended the session.
    if (!invocation || (invocation.run.hasEnded && !invocation.refusal)) {
      const thread = runtime.configurable?.thread_id;
      const who = { ...(thread !== undefined && { conversationId: String(thread) }), ...options, ...caller?.(runtime) };
      invocation = { run: new GuardedRun(who, 'langchain') };
      known.set(key, invocation);
    }
    return invocation;
  }

  /** No hook is told when a run fails, so the one in which it fails ends the session. */
  async function within<Result>(
    state: State,
    runtime: Runtime,
    work: (run: GuardedRun) => Promise<Result>,
  ): Promise<Result> {
    const { run, refusal } = invocationOf(state, runtime);
    try {
      if (refusal) throw refusal;
      await run.start([], runtime.signal);
      return await work(run);
    } catch (error) {
      await run.end(runtime.signal?.aborted || isInterrupt(error) ? 'cancelled' : 'error');
      throw error;
    }
  }

  return createMiddleware({
    name: 'verdictlog',
    stateSchema,
    async beforeAgent({ messages }, runtime) {
      const state = { _verdictlogRun: crypto.randomUUID() };
      const [invocation, input] = [invocationOf(state, runtime), inputIn(messages)];
      const changed: BaseMessage[] = [];
      try {
        await within(state, runtime, async (run) => {
          for (const message of input) {
            const content = await run.input(
              message.content,
              message.type === 'human' ? 'user' : 'external',
              runtime.signal,
            );
            if (content === message.content) continue;
            const copy = Object.assign(Object.create(Object.getPrototypeOf(message)), message);
            changed.push(rewrite(copy, { content: asContent(content) }));
          }
        });
        return { ...state, messages: changed };
      } catch (error) {
        invocation.refusal = error;
        const said = input.filter(({ type }) => type !== 'tool');
        return { ...state, messages: said.map(({ id }) => new RemoveMessage({ id: id as string })) };
      }
    },
    wrapModelCall: (request, handler) =>
      within(request.state, request.runtime, (run) => guardModelCall(run, request as never, handler as never)),
    wrapToolCall: (request, handler) =>
      within(request.state, request.runtime, (run) => guardToolCall(run, request as never, handler as never)),
    afterAgent: (state, runtime) => within(state, runtime, (run) => run.end('completed')),
  });
}
