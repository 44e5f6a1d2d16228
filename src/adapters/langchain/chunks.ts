import type { AIMessage, AIMessageChunk, AIMessageChunkFields, ToolCallChunk } from '@langchain/core/messages';
import type { Piece } from '../streaming/stream-gate.js';
import { type Block, blocksOf, pieceOf, REASONING } from './blocks.js';

/** The id of a message's text where its content is a string. */
const STRING_CONTENT = 'content';

interface Call {
  id: string;
  name: string | undefined;
  index: number | undefined;
  isAnnounced: boolean;
}

/** With their arguments as text, also those that are no JSON. */
function callsOf({ tool_calls = [], invalid_tool_calls = [] }: AIMessage): ToolCallChunk[] {
  const valid = tool_calls.map(({ id, name, args }) => ({ id, name, args: JSON.stringify(args) }));
  return [...valid, ...invalid_tool_calls.map(({ id, name, args }) => ({ id, name, args }))];
}

/** Takes a response's chunks apart into pieces for the gate, and makes chunks of the pieces that it releases. */
export class Chunks {
  /** The first that the model has given. */
  #messageId: string | undefined;
  /** By the id of a piece, the shape of its block. */
  readonly #blocks = new Map<string, Block>();
  /** A call's later chunks have its index alone. */
  readonly #calls: Call[] = [];

  piecesOf(chunk: AIMessageChunk): Piece[] {
    this.#messageId ??= chunk.id;
    const pieces = this.#proseOf(chunk);
    for (const { id, name, index, args = '' } of chunk.tool_call_chunks ?? []) {
      if (id && !this.#callWith(id)) this.#calls.push({ id, name, index, isAnnounced: false });
      const call = id ? this.#callWith(id) : this.#calls.findLast((known) => known.index === index);
      if (call) pieces.push({ kind: 'tool-input', id: call.id, text: args });
    }
    return pieces;
  }

  chunkOf({ kind, id, text }: Piece): AIMessageChunkFields {
    const fields = { id: this.#messageId, content: '' };
    if (kind === 'tool-input') return { ...fields, tool_call_chunks: [this.#callChunk(id, undefined, text)] };
    if (id === REASONING) return { ...fields, additional_kwargs: { [REASONING]: text } };
    const block = this.#blocks.get(id);
    return { ...fields, content: block ? [{ ...block, [block.type]: text }] : text };
  }

  /** The parts of the whole answer, as `lastChunk` takes their rests. */
  partsOf(answer: AIMessage): Piece[] {
    const calls = callsOf(answer).map(({ id = '', args = '' }): Piece => ({ kind: 'tool-input', id, text: args }));
    return [...this.#proseOf(answer), ...calls];
  }

  /** All of the answer that has not gone out. `rests` has the text that is left of each of `partsOf(answer)`. */
  lastChunk(answer: AIMessage, rests: string[]): AIMessageChunkFields {
    const { id, content, usage_metadata, response_metadata } = answer;
    const next = (): string => rests.shift() as string;
    const additional_kwargs = { ...answer.additional_kwargs };
    if (typeof additional_kwargs[REASONING] === 'string') additional_kwargs[REASONING] = next();
    const rest =
      typeof content === 'string'
        ? next()
        : blocksOf(content).map((block) => (pieceOf(block) ? { ...block, [block.type]: next() } : block));
    const tool_call_chunks = callsOf(answer).map((call) => this.#callChunk(call.id ?? '', call.name, next()));
    return { id, content: rest, tool_call_chunks, usage_metadata, response_metadata, additional_kwargs };
  }

  #proseOf({ content, additional_kwargs }: AIMessage): Piece[] {
    const pieces: Piece[] = [];
    const reasoning = additional_kwargs[REASONING];
    if (typeof reasoning === 'string') pieces.push({ kind: 'reasoning', id: REASONING, text: reasoning });
    if (typeof content === 'string') pieces.push({ kind: 'text', id: STRING_CONTENT, text: content });
    for (const block of blocksOf(content)) {
      const piece = pieceOf(block);
      if (!piece) continue;
      pieces.push(piece);
      if (!this.#blocks.has(piece.id)) this.#blocks.set(piece.id, { type: block.type, index: block.index });
    }
    return pieces;
  }

  #callWith(id: string): Call | undefined {
    return this.#calls.find((call) => call.id === id);
  }

  /** LangChain joins the names of a call's chunks as it does their text, so only the first has one. */
  #callChunk(id: string, name: string | undefined, args: string): ToolCallChunk {
    let call = id ? this.#callWith(id) : undefined;
    if (!call) {
      call = { id, name, index: 1 + Math.max(-1, ...this.#calls.map(({ index = 0 }) => index)), isAnnounced: false };
      this.#calls.push(call);
    }
    const index = call.index ?? this.#calls.indexOf(call);
    if (call.isAnnounced) return { index, args };
    call.isAnnounced = true;
    return { index, args, id, name: name ?? call.name };
  }
}
