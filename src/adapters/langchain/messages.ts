/** Between LangChain's messages and what interceptors see. */
import {
  AIMessage,
  type BaseMessage,
  type BaseMessageLike,
  coerceMessageLikeToMessage,
  ToolMessage,
} from '@langchain/core/messages';
import type { ToolCall } from '../../intercept/context.js';
import type { Response } from '../guarded-run.js';
import { REASONING } from './blocks.js';
import { asContent, CONTENT_KWARGS, copyOf, rewriteAnswer } from './rewrite.js';

export interface ShownMessage {
  role: string;
  content: unknown;
  tool_calls?: ToolCall<unknown>[];
  tool_call_id?: string;
  name?: string;
  status?: string;
}

const ROLES: Record<string, string> = { human: 'user', ai: 'assistant' };

const callsOf = ({ tool_calls = [] }: AIMessage): ToolCall<unknown>[] =>
  tool_calls.map(({ id = '', name, args }) => ({ id, name, args }));

export function showMessage(message: BaseMessage): ShownMessage {
  const shown: ShownMessage = { role: ROLES[message.type] ?? message.type, content: message.content };
  if (AIMessage.isInstance(message) && message.tool_calls?.length) shown.tool_calls = callsOf(message);
  if (ToolMessage.isInstance(message))
    Object.assign(shown, { tool_call_id: message.tool_call_id, status: message.status });
  if (message.name !== undefined) shown.name = message.name;
  return shown;
}

/** The original of a changed answer, which has the provider's state. A transform may have moved it. */
function originalAnswer(message: ShownMessage, originals: BaseMessage[], index: number): AIMessage | undefined {
  if (message.role !== 'assistant') return undefined;
  const callId = message.tool_calls?.[0]?.id;
  const hasCall = (other: BaseMessage): boolean => AIMessage.isInstance(other) && callsOf(other)[0]?.id === callId;
  const original = callId === undefined ? originals[index] : originals.find(hasCall);
  return original && hasCall(original) ? (original as AIMessage) : undefined;
}

/** `shown` is what `showMessage` made of `originals`. Those that no transform touched stay as they are. */
export function messagesFrom(passed: ShownMessage[], shown: ShownMessage[], originals: BaseMessage[]): BaseMessage[] {
  return passed.map((message, index) => {
    if (message === shown[index]) return originals[index] as BaseMessage;
    const original = originalAnswer(message, originals, index);
    if (!original)
      return coerceMessageLikeToMessage({ ...message, content: asContent(message.content) } as BaseMessageLike);
    const answer = copyOf(original);
    const before = { content: original.content, tool_calls: callsOf(original) };
    rewriteAnswer(answer, before, { content: message.content, tool_calls: message.tool_calls ?? [] });
    return answer;
  });
}

/** The content, with what a message says apart from it as further blocks. */
function wholeContent({ content, additional_kwargs, invalid_tool_calls = [] }: AIMessage): unknown {
  const apart = CONTENT_KWARGS.filter((name) => additional_kwargs[name]).map((type) => ({
    type,
    [type === REASONING ? 'reasoning' : type]: additional_kwargs[type],
  }));
  if (apart.length === 0 && invalid_tool_calls.length === 0) return content;
  return [
    ...apart,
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
