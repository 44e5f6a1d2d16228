/**
 * LangChain streams through callbacks, which would show a model's tokens and a tool's result before their verdict.
 * So the callbacks that feed a caller's stream hear nothing of the real call, and are told afterwards what passed.
 */
import type { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import type { CallbackManager } from '@langchain/core/callbacks/manager';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { type AIMessage, AIMessageChunk, type BaseMessage, type ToolCall } from '@langchain/core/messages';
import { ChatGenerationChunk, type ChatResult } from '@langchain/core/outputs';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';

const STREAM_FEEDERS = /^(Stream\w+Handler|event_stream_tracer|log_stream_tracer)$/;

/** A tracer has the method for tokens, as has every class of handler that may pass them on. */
function feedsStream(handler: BaseCallbackHandler): boolean {
  const isTracer = '_addRunToRunMap' in handler;
  const wantsTokens = handler.handleLLMNewToken ?? handler.handleChatModelStreamEvent;
  return STREAM_FEEDERS.test(handler.name) || (!isTracer && wantsTokens !== undefined);
}

/** A model that says what another has said. */
class Echo extends BaseChatModel {
  constructor(private readonly answer: AIMessage) {
    super({});
  }

  _llmType(): string {
    return 'verdictlog';
  }

  async _generate(...given: Parameters<BaseChatModel['_generate']>): Promise<ChatResult> {
    const { value } = await this._streamResponseChunks(...given).next();
    return { generations: [{ text: (value as ChatGenerationChunk).text, message: this.answer }] };
  }

  override async *_streamResponseChunks(
    ...[, , runManager]: Parameters<BaseChatModel['_generate']>
  ): AsyncGenerator<ChatGenerationChunk> {
    const { id, content, text, tool_calls = [], usage_metadata, response_metadata, additional_kwargs } = this.answer;
    const tool_call_chunks = tool_calls.map(({ id, name, args }, index) => ({
      id,
      name,
      index,
      args: JSON.stringify(args),
    }));
    const message = new AIMessageChunk({
      id,
      content,
      tool_call_chunks,
      usage_metadata,
      response_metadata,
      additional_kwargs,
    });
    const chunk = new ChatGenerationChunk({ text, message });
    await runManager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    yield chunk;
  }
}

/** By the callbacks of a node, which several calls may share: those that were taken out of them. */
const held = new WeakMap<CallbackManager, CallbackManager | undefined>();

/** Takes the stream's callbacks away from all that the current node calls from now on. */
function holdBack(): CallbackManager | undefined {
  const manager: CallbackManager | undefined = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.callbacks;
  if (!manager?.handlers) return undefined;
  if (held.has(manager)) return held.get(manager);
  const feeders = manager.handlers.filter(feedsStream);
  const apart = feeders.length > 0 ? manager.copy() : undefined;
  for (const handler of manager.handlers) (feeders.includes(handler) ? manager : apart)?.removeHandler(handler);
  held.set(manager, apart);
  return apart;
}

export class HeldStream {
  readonly #callbacks = holdBack();

  async tellAnswer(name: string, messages: BaseMessage[], answer: AIMessage): Promise<void> {
    if (this.#callbacks) await new Echo(answer).invoke(messages, { callbacks: this.#callbacks, runName: name });
  }

  /** Gives what tells the result. */
  async tellToolStart({ id, name, args }: ToolCall): Promise<((result: unknown) => Promise<void>) | undefined> {
    const tool = { lc: 1, type: 'not_implemented' as const, id: [name] };
    const run = await this.#callbacks?.handleToolStart(
      tool,
      JSON.stringify(args),
      undefined,
      undefined,
      [],
      {},
      name,
      id,
    );
    return run && ((result) => run.handleToolEnd(result));
  }
}
