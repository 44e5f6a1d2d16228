/** Writes what a transform has left into a message, by the rules of provider-state.ts. */
import { isDeepStrictEqual } from 'node:util';
import type { AIMessage, BaseMessage } from '@langchain/core/messages';
import { isObject } from '../../record/json.js';
import type { Response } from '../guarded-run.js';
import { Removal } from '../provider-state.js';
import { type Block, blocksOf, isCallBlock, pieceOf, REASONING } from './blocks.js';

/** Members of `additional_kwargs` that hold content of their own. Interceptors see each as a block of that type. */
export const CONTENT_KWARGS = [REASONING, 'refusal', 'tool_outputs', 'audio'] as const;

/** Members that are a copy of the content or of its calls, or that name the copy which the provider has stored. */
const STALE_KWARGS = [...CONTENT_KWARGS, 'tool_calls', 'function_call', 'parsed', 'reasoning', '__raw_response'];
const STALE_METADATA = ['id', 'output', 'output_text'];
const OPENAI_ITEM_IDS = ['__openai_function_call_ids__', '__openai_custom_tool_call_ids__'];

/** A transform may write any JSON, and a message takes text or a list of blocks. */
export function asContent(value: unknown): BaseMessage['content'] {
  const isBlocks = Array.isArray(value) && value.every((block) => isObject(block) && typeof block.type === 'string');
  return typeof value === 'string' || isBlocks ? (value as BaseMessage['content']) : JSON.stringify(value);
}

/** In place, since the agent may hold the message already. `lc_kwargs` is what a checkpoint stores of it. */
export function rewrite<Message extends BaseMessage>(message: Message, members: Record<string, unknown>): Message {
  // A message that LangChain has made from another has that one's arguments among its own.
  const { lc_kwargs: _, ...kwargs } = message.lc_kwargs;
  message.lc_kwargs = { ...kwargs, ...members };
  return Object.assign(message, members);
}

export function copyOf<Message extends BaseMessage>(message: Message): Message {
  return Object.assign(Object.create(Object.getPrototypeOf(message)), message, { lc_kwargs: { ...message.lc_kwargs } });
}

const reasoningIn = (blocks: Block[]): Block[] => blocks.filter((block) => pieceOf(block)?.kind === 'reasoning');

/** Changed reasoning loses its signature. Anthropic refuses a `thinking` block without one, so it becomes a standard block. */
function unsigned(block: Block, before: Block[]): Block {
  const piece = pieceOf(block);
  if (piece?.kind !== 'reasoning' || before.some((other) => pieceOf(other)?.text === piece.text)) return block;
  return { type: 'reasoning', reasoning: piece.text, ...(block.index !== undefined && { index: block.index }) };
}

/** OpenAI takes a stored reasoning item only with the stored item after it. Without its id, an encrypted one stands alone. */
function detachedReasoning(item: unknown): object | undefined {
  if (!isObject(item) || !item.encrypted_content) return undefined;
  const { id: _, ...detached } = item;
  return { reasoning: detached };
}

/** `blocks` are the content that has passed. Gives the members of `additional_kwargs` that were among them. */
function contentKwargs(blocks: Block[]): Record<string, unknown> {
  const shown = blocks.filter(({ type }) => CONTENT_KWARGS.some((name) => name === type));
  return Object.fromEntries(
    shown.map((block) => [block.type, block.type === REASONING ? block.reasoning : block[block.type]]),
  );
}

/** `before` is what the interceptors were shown of the message. */
export function rewriteAnswer(
  message: AIMessage,
  before: Omit<Response, 'finish_reason'>,
  { content, tool_calls }: Omit<Response, 'finish_reason'>,
): void {
  const removal = new Removal([before.content, before.tool_calls], [content, tool_calls]);
  const given = asContent(content ?? '');
  const oldBlocks = blocksOf(message.content);
  const kwargs = contentKwargs(blocksOf(given));
  const blocks = blocksOf(given)
    .filter((block) => !(block.type in kwargs) && !isCallBlock(block))
    .map((block) => unsigned(block, oldBlocks));
  const oldKwargs = message.additional_kwargs;
  const keepsReasoning = isDeepStrictEqual(reasoningIn(oldBlocks), reasoningIn(blocks));
  // A stored call needs the stored reasoning before it, which goes with any change.
  const keepsCallIds = !oldKwargs.reasoning && isDeepStrictEqual(before.tool_calls, tool_calls);
  const calls = tool_calls.map((call) => ({ ...call, type: 'tool_call' }));
  // Of a message with LangChain's standard blocks, a provider's class reads the content alone. It sends all the reasoning
  // there that comes from its own provider, also with no signature.
  const isStandard = message.response_metadata.output_version === 'v1';
  const staleMetadata = isStandard && !keepsReasoning ? [...STALE_METADATA, 'model_provider'] : STALE_METADATA;
  const standardBlocks = [
    ...(typeof given === 'string' && given !== '' ? [{ type: 'text', text: given }] : blocks),
    ...calls,
  ];
  const ownContent = typeof given === 'string' ? given : blocks;
  rewrite(message, {
    content: isStandard ? standardBlocks : ownContent,
    tool_calls: calls,
    ...('tool_call_chunks' in message && { tool_call_chunks: [] }),
    invalid_tool_calls: [],
    additional_kwargs: {
      ...removal.filter(oldKwargs, keepsCallIds ? STALE_KWARGS : [...STALE_KWARGS, ...OPENAI_ITEM_IDS]),
      ...(keepsReasoning && detachedReasoning(oldKwargs.reasoning)),
      ...kwargs,
    },
    response_metadata: removal.filter(message.response_metadata, staleMetadata),
  });
  delete message.lc_kwargs.contentBlocks;
  // Earlier versions of OpenAI's class give a message the id of the stored item, and send that back.
  if (message.response_metadata.model_provider === 'openai' && message.id?.startsWith('msg_'))
    rewrite(message, { id: `rewritten-${message.id}` });
}
