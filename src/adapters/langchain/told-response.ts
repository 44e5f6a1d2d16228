import { Readable } from 'node:stream';
import type { CallbackManagerForLLMRun } from '@langchain/core/callbacks/manager';
import { convertChunksToEvents } from '@langchain/core/language_models/compat';
import { type AIMessage, AIMessageChunk, type AIMessageChunkFields } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';
import { ignore } from '../../support/errors.js';
import { type Block, blocksOf, isCallBlock, pieceOf, REASONING } from './blocks.js';

/** Tells one response to the callbacks that feed a stream, as a model would: as tokens, and as events to those that want them. */
export class ToldResponse {
  /** The chunks that become events, and the end of their telling. */
  readonly #events: { chunks: Readable; told: Promise<void> } | undefined;
  /** Events number all the blocks of a message in one row, where chunks number each kind by itself. */
  readonly #places = new Map<string, number>();

  constructor(private readonly run: CallbackManagerForLLMRun) {
    if (!run.handlers.some((handler) => Reflect.get(handler, 'lc_prefer_chat_model_stream_events'))) return;
    const chunks = new Readable({ objectMode: true, read: ignore });
    const tellEvents = async (): Promise<void> => {
      for await (const event of convertChunksToEvents(chunks)) await run.handleChatModelStreamEvent(event);
    };
    this.#events = { chunks, told: tellEvents().catch(ignore) };
  }

  async chunk(fields: AIMessageChunkFields): Promise<void> {
    const message = new AIMessageChunk(fields);
    const chunk = new ChatGenerationChunk({ text: message.text, message });
    await this.run.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    this.#events?.chunks.push({ text: chunk.text, message: new AIMessageChunk(this.#numbered(fields)) });
  }

  async end(answer: AIMessage): Promise<void> {
    this.#events?.chunks.push(null);
    await this.#events?.told;
    const generation = { text: answer.text, message: answer };
    const usage = answer.usage_metadata;
    const tokenUsage = usage && {
      promptTokens: usage.input_tokens,
      completionTokens: usage.output_tokens,
      totalTokens: usage.total_tokens,
    };
    await this.run.handleLLMEnd({ generations: [[generation]], llmOutput: tokenUsage && { tokenUsage } });
  }

  async fail(error: unknown): Promise<void> {
    this.#events?.chunks.destroy();
    await this.#events?.told;
    await this.run.handleLLMError(error);
  }

  #placeOf(key: string): number {
    if (!this.#places.has(key)) this.#places.set(key, this.#places.size);
    return this.#places.get(key) as number;
  }

  #numbered(fields: AIMessageChunkFields): AIMessageChunkFields {
    const { content = '', additional_kwargs, tool_call_chunks = [] } = fields;
    const reasoning = additional_kwargs?.[REASONING];
    const blocks: Block[] = [
      ...(reasoning ? [{ type: 'reasoning', reasoning }] : []),
      ...(typeof content === 'string' && content !== '' ? [{ type: 'text', text: content }] : []),
      ...blocksOf(content).filter((block) => !isCallBlock(block)),
    ];
    const numbered = blocks.flatMap(({ thinking, ...given }) => {
      const key = `${given.type} ${given.index}`;
      const isNew = !this.#places.has(key);
      // Events have one name for reasoning.
      const named: Block = thinking === undefined ? given : { ...given, type: 'reasoning', reasoning: thinking };
      const block = { ...named, index: this.#placeOf(key) };
      // The first chunk of a block becomes its start, and readers take text from deltas alone.
      return isNew && pieceOf(block) ? [{ ...block, [block.type]: '' }, block] : [block];
    });
    const calls = tool_call_chunks.map((call) => ({ ...call, index: this.#placeOf(`call ${call.index}`) }));
    return { ...fields, content: numbered, tool_call_chunks: calls };
  }
}
