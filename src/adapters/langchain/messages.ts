/** Between LangChain's messages and what interceptors see. */
import {
  AIMessage,
  type BaseMessage,
  type BaseMessageLike,
  coerceMessageLikeToMessage,
  ToolMessage,
} from '@langchain/core/messages';
import type { ToolCall } from '../../intercept/context.js';
import { isObject } from '../../record/json.js';
import type { Response } from '../guarded-run.js';

export interface ShownMessage {
  role: string;
  content: unknown;
  tool_calls?: ToolCall<unknown>[];
  tool_call_id?: string;
  name?: string;
  status?: string;
}

const REASONING = 'reasoning_content';
/** Blocks that repeat a tool call. A provider's class writes them anew from `tool_calls`. */
const CALL_BLOCKS = /^(tool_use|tool_call|tool_call_chunk|invalid_tool_call|function_call|functionCall)$/;
const ROLES: Record<string, string> = { human: 'user', ai: 'assistant' };

const callsOf = ({ tool_calls = [] }: AIMessage): ToolCall<unknown>[] =>
  tool_calls.map(({ id = '', name, args }) => ({ id, name, args }));

/** A transform may write any JSON, and a message takes text or a list of blocks. */
export function asContent(value: unknown): BaseMessage['content'] {
  const isBlocks = Array.isArray(value) && value.every((block) => isObject(block) && typeof block.type === 'string');
  return typeof value === 'string' || isBlocks ? (value as BaseMessage['content']) : JSON.stringify(value);
}

export function showMessage(message: BaseMessage): ShownMessage {
  const shown: ShownMessage = { role: ROLES[message.type] ?? message.type, content: message.content };
  if (AIMessage.isInstance(message) && message.tool_calls?.length) shown.tool_calls = callsOf(message);
  if (ToolMessage.isInstance(message))
    Object.assign(shown, { tool_call_id: message.tool_call_id, status: message.status });
  if (message.name !== undefined) shown.name = message.name;
  return shown;
}

/** `shown` is what `showMessage` made of `originals`. Those that no transform touched stay as they are. */
export function messagesFrom(passed: ShownMessage[], shown: ShownMessage[], originals: BaseMessage[]): BaseMessage[] {
  return passed.map((message, index) =>
    message === shown[index]
      ? (originals[index] as BaseMessage)
      : coerceMessageLikeToMessage({ ...message, content: asContent(message.content) } as BaseMessageLike),
  );
}

/** The content, with what a message says apart from it as further blocks. */
function wholeContent({ content, additional_kwargs, invalid_tool_calls = [] }: AIMessage): unknown {
  const reasoning = additional_kwargs.reasoning_content;
  if (!reasoning && invalid_tool_calls.length === 0) return content;
  return [
    ...(reasoning ? [{ type: REASONING, reasoning }] : []),
    ...(typeof content === 'string' ? [{ type: 'text', text: content }] : content),
    ...invalid_tool_calls.map((call) => ({ ...call, type: 'invalid_tool_call' })),
  ];
}

export function showResponse(message: AIMessage): Response {
  const tool_calls = callsOf(message);
  const { finish_reason, stop_reason } = message.response_metadata as Record<string, unknown>;
  const reason = finish_reason ?? stop_reason ?? (tool_calls.length > 0 ? 'tool_calls' : 'stop');
  return { content: wholeContent(message), tool_calls, finish_reason: String(reason) };
}

/** In place, since the agent may hold the message already. `lc_kwargs` is what a checkpoint stores of it. */
export function rewrite<Message extends BaseMessage>(message: Message, members: Record<string, unknown>): Message {
  message.lc_kwargs = { ...message.lc_kwargs, ...members };
  return Object.assign(message, members);
}

/** Also clears the members in which a provider repeats the content. */
export function rewriteAnswer(message: AIMessage, { content, tool_calls }: Omit<Response, 'finish_reason'>): void {
  const { model_provider, model_name } = message.response_metadata;
  const given = asContent(content ?? '');
  const blocks = typeof given === 'string' ? [] : given;
  const reasoning = blocks.find(({ type }) => type === REASONING)?.reasoning;
  rewrite(message, {
    content:
      typeof given === 'string' ? given : blocks.filter(({ type }) => type !== REASONING && !CALL_BLOCKS.test(type)),
    tool_calls: tool_calls.map((call) => ({ ...call, type: 'tool_call' })),
    ...('tool_call_chunks' in message && { tool_call_chunks: [] }),
    invalid_tool_calls: [],
    additional_kwargs: reasoning ? { reasoning_content: reasoning } : {},
    response_metadata: { model_provider, model_name },
  });
  delete message.lc_kwargs.contentBlocks;
}
