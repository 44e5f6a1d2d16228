/** Between the SDK's parts and what interceptors see: mere text is a string, as in every other framework. */
import type { LanguageModelMiddleware } from 'ai';
import { isObject } from '../../record/json.js';
import type { Response } from '../guarded-run.js';
import { misshapen } from '../stops.js';
import { showCall } from '../tool-call-text.js';
import { originalOf, withoutStaleState } from './provider-metadata.js';

export type Model = Parameters<NonNullable<LanguageModelMiddleware['wrapGenerate']>>[0]['model'];
export type CallOptions = Parameters<Model['doGenerate']>[0];
export type Generated = Awaited<ReturnType<Model['doGenerate']>>;
export type Part = Generated['content'][number];
type Message = CallOptions['prompt'][number];
type Call = Extract<Part, { type: 'tool-call' }>;
export type ShownMessage = Omit<Message, 'content'> & { content: unknown };

export const isOwnCall = (part: Part): part is Call => part.type === 'tool-call' && !part.providerExecuted;
const isText = (part: Part): part is Extract<Part, { type: 'text' }> => part.type === 'text';

const isMereText = (part: Part): boolean => isText(part) && !('citations' in part && part.citations);

export const textOf = (parts: Part[]): string => parts.map((part) => (isText(part) ? part.text : '')).join('');

export function showMessage(message: Message): ShownMessage {
  const [first, second] = typeof message.content === 'string' ? [] : message.content;
  return first?.type === 'text' && !second && !first.providerOptions ? { ...message, content: first.text } : message;
}

function messageFrom(shown: ShownMessage): Message {
  const { role, content } = shown;
  return (
    typeof content === 'string' && role !== 'system' ? { ...shown, content: [{ type: 'text', text: content }] } : shown
  ) as Message;
}

/** `shown` is what `showMessage` made of `originals`, and `passed` what a transform made of that. */
export function messagesFrom(passed: ShownMessage[], shown: ShownMessage[], originals: Message[]): Message[] {
  const partsIn = ({ role, content }: Message): { type: string }[] =>
    role === 'assistant' && Array.isArray(content) && content.every(isObject) ? content : [];
  const originalParts = originals.map(partsIn);
  return passed.map((given, index) => {
    if (given === shown[index]) return originals[index] as Message;
    const message = messageFrom(given);
    const parts = partsIn(message);
    if (parts.length === 0) return message;
    // A transform may have added or removed messages, so the original is known by the state that its parts share.
    const original = originalOf(parts, originalParts, index);
    return { ...message, content: withoutStaleState(original, parts) } as Message;
  });
}

export function showResponse({ content, finishReason }: Pick<Generated, 'content' | 'finishReason'>): Response {
  const others = content.filter((part) => !isOwnCall(part));
  return {
    content: others.every(isMereText) ? textOf(others) : others,
    tool_calls: content
      .filter(isOwnCall)
      .map(({ toolCallId, toolName, input }) => showCall(toolCallId, toolName, input)),
    finish_reason: finishReason.unified.replace('-', '_'),
  };
}

/** `shown` is what `showResponse` made of `original`, and `passed` what a transform made of that. */
export function partsFrom(passed: Response, shown: Response, original: Part[]): Part[] {
  const { content } = passed;
  let others: Part[] = original.filter((part) => !isOwnCall(part));
  if (content !== shown.content) {
    if (typeof content !== 'string' && content !== null && !(Array.isArray(content) && content.every(isObject)))
      throw misshapen('post_model_call', 'the content as text, null or a list of parts');
    others = Array.isArray(content) ? (content as Part[]) : withText(others.filter(isText), content ?? '');
  }
  const calls = original.filter(isOwnCall);
  return [
    ...others,
    ...passed.tool_calls.map((call): Part => {
      const before = calls.find(({ toolCallId }) => toolCallId === call.id);
      const changed = {
        type: 'tool-call' as const,
        toolCallId: call.id,
        toolName: call.name,
        input: JSON.stringify(call.args),
      };
      return calls[shown.tool_calls.indexOf(call)] ?? { ...before, ...changed };
    }),
  ];
}

/** The parts with this as their only text, where their text began. It takes over the metadata of the last text. */
export function withText(parts: Part[], text: string): Part[] {
  const others: Part[] = parts.filter((part) => !isText(part));
  const { providerMetadata } = parts.findLast(isText) ?? {};
  const joined: Part = { type: 'text', text, ...(providerMetadata && { providerMetadata }) };
  return text === '' ? others : others.toSpliced(Math.max(0, parts.findIndex(isText)), 0, joined);
}
