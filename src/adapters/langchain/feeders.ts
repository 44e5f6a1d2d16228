/**
 * LangChain streams through callbacks, which would show a model's tokens and a tool's result before their verdict.
 * So the callbacks that feed a caller's stream hear nothing of the real call, and are told what has passed.
 */
import type { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import type { CallbackManager, CallbackManagerForToolRun } from '@langchain/core/callbacks/manager';
import type { ToolCall } from '@langchain/core/messages';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';

const STREAM_FEEDERS = /^(Stream\w+Handler|event_stream_tracer|log_stream_tracer)$/;

/** A tracer has the method for tokens, as has every class of handler that may pass them on. */
function feedsStream(handler: BaseCallbackHandler): boolean {
  const isTracer = '_addRunToRunMap' in handler;
  const wantsTokens = handler.handleLLMNewToken ?? handler.handleChatModelStreamEvent;
  return STREAM_FEEDERS.test(handler.name) || (!isTracer && wantsTokens !== undefined);
}

/** The callbacks of one node of the graph, in two. */
export interface SplitCallbacks {
  /** Those that hear the real calls. */
  node: CallbackManager;
  feeders: CallbackManager;
}

/** By the callbacks of a node, which several calls may share. */
const splits = new WeakMap<CallbackManager, SplitCallbacks | undefined>();

/** Takes the stream's callbacks away from all that the current node calls from now on. `undefined` if nobody streams. */
export function takeFeeders(): SplitCallbacks | undefined {
  const node: CallbackManager | undefined = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.callbacks;
  if (!node?.handlers) return undefined;
  if (splits.has(node)) return splits.get(node);
  const taken = node.handlers.filter(feedsStream);
  const feeders = taken.length > 0 ? node.copy() : undefined;
  for (const handler of node.handlers) (taken.includes(handler) ? node : feeders)?.removeHandler(handler);
  splits.set(node, feeders && { node, feeders });
  return splits.get(node);
}

export const serialized = (name: string): { lc: 1; type: 'not_implemented'; id: string[] } => ({
  lc: 1,
  type: 'not_implemented',
  id: [name],
});

export type ToldTool = CallbackManagerForToolRun;

/** Tells of a tool call, and gives what is told of its end. */
export async function tellToolStart(
  feeders: CallbackManager | undefined,
  call: ToolCall,
): Promise<ToldTool | undefined> {
  // LangChain's own tools give the arguments as an object too, though the type asks for text.
  const input = call.args as unknown as string;
  return feeders?.handleToolStart(serialized(call.name), input, undefined, undefined, [], {}, call.name, call.id);
}
