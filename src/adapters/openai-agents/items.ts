/** Between the SDK's items and what interceptors see: mere text is a string, as in every other framework. */
import { isDeepStrictEqual } from 'node:util';
import type { AgentInputItem, AssistantMessageItem, FunctionCallItem } from '@openai/agents';
import { isObject } from '../../record/json.js';
import type { Response } from '../guarded-run.js';
import { Removal, staleReferences } from '../provider-state.js';
import { misshapen } from '../stops.js';
import { showCall } from '../tool-call-text.js';

export type Item = AgentInputItem;
export type Message = Extract<Item, { role: string }>;
export interface ShownMessage {
  role: string;
  content: unknown;
}

export const isMessage = (item: Item): item is Message => 'role' in item;
export const isAnswer = (item: Item): item is AssistantMessageItem => isMessage(item) && item.role === 'assistant';
export const isCall = (item: Item): item is FunctionCallItem => item.type === 'function_call';

/** A tool in a namespace is `namespace.name`, so that a list of allowed tools cannot take it for another. */
export const qualifiedName = ({ name, namespace }: { name: string; namespace?: string }): string =>
  namespace && namespace !== name ? `${namespace}.${name}` : name;

/** Whether a member of a part's provider data has content of its own, such as citations or `reasoning_content`. */
const saysMore = ([name, value]: [string, unknown]): boolean =>
  !['role', 'type', 'logprobs', 'tool_calls'].includes(name) &&
  (typeof value === 'string' ? value !== '' : Object.keys(value ?? {}).length > 0);

/** The text of a message that holds nothing else. */
function mereText({ content }: Message): string | undefined {
  if (typeof content === 'string') return content;
  const [part, second] = content;
  const isText = part?.type === 'output_text' || part?.type === 'input_text';
  return isText && !second && !Object.entries(part.providerData ?? {}).some(saysMore) ? part.text : undefined;
}

export function showContent(message: Message): unknown {
  return mereText(message) ?? message.content;
}

export function withContent(message: Partial<Message>, content: unknown): Item {
  if (message.role !== 'assistant') return { ...message, content } as Item;
  const parts = typeof content === 'string' ? [{ type: 'output_text', text: content }] : content;
  return { type: 'message', status: 'completed', ...message, content: parts } as Item;
}

/** An item that is no message stands alone in the content of one, which has the role of its author. */
export function showItem(item: Item): ShownMessage {
  if (isMessage(item)) return { role: item.role, content: showContent(item) };
  return { role: /_(?:result|output)$/.test(item.type ?? '') ? 'tool' : 'assistant', content: [item] };
}

/** The types of what a message can hold. Any other type is that of an item. */
const PART_TYPES = /^(?:input_\w+|output_text|refusal|audio|image)$/;
const holdsItems = (content: unknown): content is Item[] =>
  Array.isArray(content) && content.length > 0 && content.every((it) => isObject(it) && !PART_TYPES.test(`${it.type}`));

/** `shown` is what `showItem` made of `originals`, and `passed` what a transform made of that. */
export function itemsFrom(passed: ShownMessage[], shown: ShownMessage[], originals: Item[]): Item[] {
  const isAligned = passed.length === shown.length;
  const items = passed.flatMap((message, index): Item[] => {
    const same = isAligned ? index : shown.findIndex((other) => isDeepStrictEqual(other, message));
    const original = originals[same];
    if (original && isDeepStrictEqual(shown[same], message)) return [original];
    if (holdsItems(message.content)) return message.content;
    const isEdit = original && isMessage(original) && original.role === message.role;
    return [withContent(isEdit ? original : ({ role: message.role } as Message), message.content)];
  });
  return withoutStaleState(originals, items);
}

export function showResponse(output: Item[]): Response {
  const [first, ...more] = output.filter((item) => !isCall(item));
  const text = first && isAnswer(first) && more.length === 0 ? mereText(first) : undefined;
  const tool_calls = output.filter(isCall).map((call) => showCall(call.callId, qualifiedName(call), call.arguments));
  return {
    content: first ? (text ?? [first, ...more]) : '',
    tool_calls,
    finish_reason: tool_calls.length > 0 ? 'tool_calls' : 'stop',
  };
}

function otherItemsFrom(content: unknown, originals: Item[]): Item[] {
  if (Array.isArray(content) && content.every(isObject)) return content as Item[];
  if (typeof content !== 'string' && content !== null)
    throw misshapen('post_model_call', 'the content as text, null or a list of items');
  return [withContent(originals.findLast(isAnswer) ?? { role: 'assistant' }, content ?? '')];
}

/** `shown` is what `showResponse` made of `output`, and `passed` what a transform made of that. */
export function outputFrom(passed: Response, shown: Response, output: Item[]): Item[] {
  const originals = output.filter((item) => !isCall(item));
  const others = passed.content === shown.content ? originals : otherItemsFrom(passed.content, originals);
  const originalCalls = output.filter(isCall);
  const calls = passed.tool_calls.map((call): Item => {
    const before = originalCalls.find(({ callId }) => callId === call.id);
    const isRenamed = !before || qualifiedName(before) !== call.name;
    const changed = { ...before, type: 'function_call', callId: call.id, arguments: JSON.stringify(call.args) };
    const name = isRenamed && { name: call.name, namespace: undefined };
    return originalCalls[shown.tool_calls.indexOf(call)] ?? ({ ...changed, ...name } as Item);
  });
  // A reasoning item must stay before the item that it led to.
  if (others.length !== originals.length || calls.length !== originalCalls.length) return [...others, ...calls];
  const queues = { others: [...others], calls };
  return output.map((item) => queues[isCall(item) ? 'calls' : 'others'].shift() as Item);
}

/** What an item says, without the provider's state on it and on its parts. */
const contentOf = (items: Item[]): unknown =>
  JSON.parse(JSON.stringify(items, (name, value) => (name === 'providerData' ? undefined : value)));

/** Items after a transform, by the rules of provider-state.ts. */
export function withoutStaleState(before: Item[], after: Item[]): Item[] {
  const [given, kept] = [new Set(before), new Set(after)];
  const made = after.filter((item) => !given.has(item));
  const changed = before.filter((item) => !kept.has(item) && !made.some((other) => isDeepStrictEqual(item, other)));
  const changedItems = new Set(changed);
  const stale = staleReferences(
    before.map((item) => ({
      reference: item.id,
      // What a user or a tool says ends the items that depend on a piece of reasoning.
      isReasoning: item.type === 'reasoning' || showItem(item).role !== 'assistant',
      isChanged: changedItems.has(item),
    })),
  );
  const removal = new Removal(contentOf(changed), contentOf(made));
  const filtered = <Holder extends { providerData?: object }>(holder: Holder, names?: string[]): Holder =>
    holder.providerData ? { ...holder, providerData: removal.filter(holder.providerData, names) } : holder;
  return after.map((item) => {
    if (given.has(item) && !stale.has(item.id)) return item;
    const isChanged = !given.has(item) && !before.some((other) => isDeepStrictEqual(item, other));
    if (!isChanged && !stale.has(item.id)) return item;
    const { id: _, ...detached } = item;
    // A signature or an encrypted copy stands for the reasoning as it was.
    if (item.type === 'reasoning' && isChanged) return { ...detached, providerData: undefined } as Item;
    const parts = isMessage(item) &&
      Array.isArray(item.content) && { content: item.content.map((part) => filtered(part)) };
    return filtered({ ...detached, ...parts }, ['id']) as Item;
  });
}
