/**
 * A middleware's first hook runs after the graph has stored the input, and no hook hears of every end. So this wraps the
 * methods that start a run: it judges the input before the graph has it, and listens for the end of the graph.
 */
import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import { CallbackManager } from '@langchain/core/callbacks/manager';
import { type BaseMessage, type BaseMessageLike, coerceMessageLikeToMessage } from '@langchain/core/messages';
import { mergeConfigs, type RunnableConfig } from '@langchain/core/runnables';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import { IterableReadableStream } from '@langchain/core/utils/stream';
import type { Runtime } from 'langchain';
import { isObject } from '../../record/json.js';
import type { GuardedRun } from '../guarded-run.js';
import { checkAddressed } from './approvals.js';
import { actionsIn, currentTask } from './interrupts.js';
import { HANDED_OVER, type HandOver, type Invocation, type Invocations, inputIn, judgeInput } from './invocations.js';
import { recallLabels } from './labels.js';
import { copyOf, rewrite } from './rewrite.js';

type Config = RunnableConfig & { context?: unknown; version?: string };
type Start = (input: unknown, config?: Config, ...more: unknown[]) => unknown;

/** What the wrapper touches of LangChain's agent. */
export interface Agent {
  invoke: Start;
  stream: Start;
  streamEvents: Start;
  withConfig(config: Config): Agent;
  getState(config: Config): Promise<{
    values: { messages?: BaseMessage[] };
    tasks: { interrupts: { id?: string; value?: unknown }[]; result?: unknown }[];
  }>;
  options: { tools?: { name?: unknown }[] };
}

/** The middleware has ended a run that went to its end. Any other has been interrupted, stopped or broken. */
function endWithGraph(run: GuardedRun, signal: AbortSignal | undefined): BaseCallbackHandler {
  let graphId: string | undefined;
  const handler = BaseCallbackHandler.fromMethods({
    handleChainStart(_chain, _inputs, runId) {
      graphId ??= runId;
    },
    handleChainEnd: (_outputs, runId) => runId === graphId && run.end('cancelled'),
    handleChainError(error, runId) {
      const isCancelled = signal?.aborted || error?.is_bubble_up || /^Abort/.test(`${error?.name}`);
      return runId === graphId && run.end(isCancelled ? 'cancelled' : 'error');
    },
  });
  return Object.assign(handler, { awaitHandlers: true });
}

/** With a checkpointer, earlier turns that the caller brings are stored too. So then each of the user's messages is an input. */
async function judgedInput(
  invocation: Invocation,
  input: unknown,
  isStored: boolean,
  signal?: AbortSignal,
): Promise<unknown> {
  if (isObject(input) && input.lg_name === 'Command') {
    const given = Array.isArray(input.update) ? Object.fromEntries(input.update) : input.update;
    const update = await judgedInput(invocation, given, isStored, signal);
    return update === given ? input : Object.assign(Object.create(Object.getPrototypeOf(input)), input, { update });
  }
  if (!isObject(input) || input.messages === undefined) return input;
  const { run, judged } = invocation;
  const given = (Array.isArray(input.messages) ? input.messages : [input.messages]) as BaseMessageLike[];
  const messages = given.map(coerceMessageLikeToMessage);
  recallLabels(run, messages);
  const latest = inputIn(messages);
  for (const [index, message] of messages.entries()) {
    if (!latest.includes(message) && !(isStored && message.type === 'human')) continue;
    const passed = await judgeInput(run, message, signal);
    const withId = passed.id ? passed : rewrite(copyOf(passed), { id: crypto.randomUUID() });
    judged.add(withId.id);
    messages[index] = withId;
  }
  return { ...input, messages };
}

/** Changes the agent in place. `defaults` is what `withConfig` has given it. */
export function wrapAgent(agent: Agent, invocations: Invocations, defaults: Config = {}): Agent {
  const { invoke, stream, streamEvents, withConfig } = agent;
  const toolNames = (agent.options.tools ?? []).flatMap(({ name }) => (typeof name === 'string' ? name : []));

  async function start(method: Start, input: unknown, given: Config = {}, more: unknown[] = []): Promise<unknown> {
    const outer: Config = AsyncLocalStorageProviderSingleton.getRunnableConfig() ?? {};
    const configurable = { ...outer.configurable, ...defaults.configurable, ...given.configurable };
    const context = given.context ?? defaults.context ?? outer.context;
    const { signal } = given;
    let waiting: Invocation | undefined = invocations.create({ context, configurable, signal } as Runtime);
    const { run } = waiting;
    // The agent's own first hook takes it, and so no agent that runs inside a tool does.
    const handOver: HandOver = (taker) => {
      const invocation = taker === invocations ? waiting : undefined;
      if (invocation) waiting = undefined;
      return invocation;
    };
    try {
      // Without a checkpointer or a thread, there is no earlier state.
      const earlier = await agent.getState({ configurable }).catch(() => undefined);
      recallLabels(run, earlier?.values.messages);
      // Inside another graph's task, that state is not this agent's own.
      const interrupts = earlier?.tasks.flatMap((task) => (task.result === undefined ? task.interrupts : [])) ?? [];
      if (!currentTask()) waiting.shown = actionsIn(interrupts);
      checkAddressed(input, interrupts);
      await run.start(toolNames, signal);
      const passed = await judgedInput(waiting, input, earlier !== undefined, signal);
      const callbacks = CallbackManager.configure(given.callbacks ?? outer.callbacks)?.copy() ?? new CallbackManager();
      // The nodes do not inherit it, so it costs nothing for each token.
      callbacks.addHandler(endWithGraph(run, signal), false);
      const inherited = given.configurable ?? (defaults.configurable ? {} : outer.configurable);
      const config = { ...given, callbacks, configurable: { ...inherited, [HANDED_OVER]: handOver } };
      return await method.call(agent, passed, config, ...more);
    } catch (error) {
      await run.end(signal?.aborted ? 'cancelled' : 'error');
      throw error;
    }
  }

  async function* events(input: unknown, config: Config | undefined, more: unknown[]): AsyncGenerator<unknown> {
    yield* (await start(streamEvents, input, config, more)) as AsyncIterable<unknown>;
  }

  const methods: Partial<Agent> = {
    invoke: (input, config) => start(invoke, input, config),
    stream: (input, config) => start(stream, input, config),
    // Only version 3 gives a promise. The earlier ones give their stream at once.
    streamEvents: (input, config, ...more) =>
      config?.version === 'v3' && more[0] == null
        ? start(streamEvents, input, config)
        : IterableReadableStream.fromAsyncGenerator(events(input, config, more)),
    withConfig: (config) => wrapAgent(withConfig.call(agent, config), invocations, mergeConfigs(defaults, config)),
  };
  return Object.assign(agent, methods);
}
