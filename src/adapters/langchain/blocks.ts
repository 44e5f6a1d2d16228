/** LangChain's content blocks, whose shapes differ by provider. */
import type { BaseMessage } from '@langchain/core/messages';
import type { Piece } from '../streaming/stream-gate.js';

export type Block = { type: string; index?: number } & Record<string, unknown>;

/** The member of `additional_kwargs` in which several providers give their reasoning. */
export const REASONING = 'reasoning_content';

/** Blocks that repeat a tool call. A provider's class writes them anew from `tool_calls`. */
export const isCallBlock = ({ type }: Block): boolean =>
  /^(tool_use|input_json_delta|tool_call|tool_call_chunk|invalid_tool_call|function_call|functionCall)$/.test(type);

/** A block of these types has its text in the member of the same name. */
const PROSE_KINDS: Record<string, 'text' | 'reasoning' | undefined> = {
  text: 'text',
  reasoning: 'reasoning',
  thinking: 'reasoning',
};

export const blocksOf = (content: BaseMessage['content']): Block[] =>
  typeof content === 'string' ? [] : (content as Block[]);

/** `undefined` for a block that is neither text nor reasoning. */
export function pieceOf(block: Block): Piece | undefined {
  const kind = PROSE_KINDS[block.type];
  const text = block[block.type];
  return kind && typeof text === 'string' ? { kind, id: `${block.type} ${block.index}`, text } : undefined;
}

/** LangChain joins the chunks of a block only if they have an index. Left apart, they would hide a secret that spans two. */
export function joinFragments(blocks: Block[]): Block[] {
  const joined: Block[] = [];
  for (const block of blocks) {
    const last = joined.at(-1);
    const piece = block.index === undefined ? pieceOf(block) : undefined;
    if (last && piece && piece.id === pieceOf(last)?.id)
      joined[joined.length - 1] = { ...last, ...block, [block.type]: last[block.type] + piece.text };
    else joined.push(block);
  }
  return joined;
}
