import { AIMessage, type BaseMessage, RemoveMessage, SystemMessage, ToolMessage } from '@langchain/core/messages';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import { type AgentMiddleware, createMiddleware, type Runtime } from 'langchain';
import { z } from 'zod';
import { GuardedRun, isStop, newMessages } from '../guarded-run.js';
import { optionsByRequest, type SharedGuardOptions } from '../options.js';
import { asContent, rewrite } from './messages.js';
import { guardModelCall } from './model-call.js';
import { guardToolCall, isInterrupt } from './tool-call.js';

/** `Context` is what the agent is invoked with as `context`. */
export type GuardOptions<Context = unknown> = SharedGuardOptions<Omit<Runtime, 'context'> & { context: Context }>;

/** LangChain keeps a member that starts with `_` out of the agent's result. */
const stateSchema = z.object({ _verdictlogRun: z.string().optional() });
type State = z.output<typeof stateSchema>;

interface Invocation {
  run: GuardedRun;
  /** What has ended the run for good. Every later hook throws it, so that no retry goes on past a deny. */
  refusal?: unknown;
  /** The ids of the tool calls that a model with a response format has made, and that no tool has been given. */
  unanswered: Set<string | undefined>;
}

function inputIn(messages: BaseMessage[]): BaseMessage[] {
  const isOld = (message: BaseMessage): boolean => AIMessage.isInstance(message) || ToolMessage.isInstance(message);
  return newMessages(messages, isOld).filter((message) => !SystemMessage.isInstance(message));
}

/** Gives copies of the messages that a transform has changed. */
async function judgeInput(run: GuardedRun, input: BaseMessage[], signal?: AbortSignal): Promise<BaseMessage[]> {
  const changed: BaseMessage[] = [];
  for (const message of input) {
    const content = await run.input(message.content, 'user', signal);
    if (content === message.content) continue;
    const copy = Object.assign(Object.create(Object.getPrototypeOf(message)), message);
    changed.push(rewrite(copy, { content: asContent(content) }));
  }
  return changed;
}

/** Throws `ConfigError`. List it last, so that it judges what the model and the tools really get. */
export function guardMiddleware<Context = unknown>(given: GuardOptions<Context>): AgentMiddleware {
  const optionsFor = optionsByRequest(given, 'guardMiddleware');
  /**
   * LangGraph makes a `writer` for each invocation, which nested agents share. So a run that is resumed after an
   * interrupt is a new session, on any replica, and nothing is kept of one that ends unseen.
   */
  const invocations = new WeakMap<object, Map<string | undefined, Invocation>>();

  function newRun(runtime: Runtime): GuardedRun {
    // A hook's own runtime has only the members of the context that its middleware declares.
    const context = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.context ?? runtime.context;
    const thread = runtime.configurable?.thread_id;
    const conversationId = thread === undefined ? undefined : String(thread);
    return new GuardedRun({ conversationId, ...optionsFor({ ...runtime, context }) }, 'langchain');
  }

  function invocationOf({ _verdictlogRun: key }: State, runtime: Runtime): Invocation {
    const scope = runtime.writer ?? runtime;
    const known = invocations.get(scope) ?? new Map<string | undefined, Invocation>();
    const invocation = known.get(key) ?? { run: newRun(runtime), unanswered: new Set() };
    invocations.set(scope, known.set(key, invocation));
    return invocation;
  }

  /** No hook is told when a run fails, so the one in which it fails ends the session. */
  async function within<Result>(
    invocation: Invocation,
    runtime: Runtime,
    work: (run: GuardedRun) => Promise<Result>,
  ): Promise<Result> {
    if (invocation.refusal) throw invocation.refusal;
    // Another middleware tries a failed call again.
    if (invocation.run.hasEnded) invocation.run = newRun(runtime);
    const { run } = invocation;
    try {
      await run.start([], runtime.signal);
      return await work(run);
    } catch (error) {
      if (isStop(error)) invocation.refusal = error;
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
      try {
        return {
          ...state,
          messages: await within(invocation, runtime, (run) => judgeInput(run, input, runtime.signal)),
        };
      } catch (error) {
        // A hook cannot both throw and take the input out of the thread, so the next one throws.
        invocation.refusal = error;
        return { ...state, messages: input.map(({ id }) => new RemoveMessage({ id: id as string })) };
      }
    },
    async wrapModelCall(request, handler) {
      const invocation = invocationOf(request.state, request.runtime);
      const answer = await within(invocation, request.runtime, (run) =>
        guardModelCall(run, request as never, handler as never),
      );
      if (request.responseFormat) for (const { id } of answer.tool_calls ?? []) invocation.unanswered.add(id);
      return answer;
    },
    wrapToolCall(request, handler) {
      const invocation = invocationOf(request.state, request.runtime);
      invocation.unanswered.delete(request.toolCall.id);
      return within(invocation, request.runtime, (run) => guardToolCall(run, request as never, handler as never));
    },
    async afterAgent(state, runtime) {
      const [{ run, refusal, unanswered }, last] = [invocationOf(state, runtime), state.messages.at(-1)];
      if (refusal) throw refusal;
      // When the agent sends back a structure that does not fit, this hook runs beside the model's next try.
      if (!(ToolMessage.isInstance(last) && unanswered.has(last.tool_call_id))) await run.end('completed');
    },
  });
}
