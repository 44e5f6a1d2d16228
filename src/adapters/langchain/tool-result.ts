/** Between what a tool gives and what interceptors see. */
import { BaseMessage, ToolMessage } from '@langchain/core/messages';
import type { ToolCallHandler } from 'langchain';
import { isObject } from '../../record/json.js';
import { messagesFrom, type ShownMessage, showMessage } from './messages.js';
import { asContent, copyOf, rewrite } from './rewrite.js';

export type Result = Awaited<ReturnType<ToolCallHandler>>;
export type Command = Exclude<Result, ToolMessage>;

/** What interceptors see of a result, and the way to put a changed one back. */
export interface Shown {
  value: unknown;
  replace(value: unknown): void;
}

/** What a tool's message holds beside its content. */
function extrasOf({ artifact, additional_kwargs, response_metadata }: ToolMessage): Record<string, unknown> {
  const filled = Object.entries({ additional_kwargs, response_metadata }).filter(
    ([, it]) => Object.keys(it ?? {}).length > 0,
  );
  return { ...(artifact !== undefined && { artifact }), ...Object.fromEntries(filled) };
}

function rewriteToolMessage(message: ToolMessage, passed: Record<string, unknown>): ToolMessage {
  const { content, artifact, additional_kwargs = {}, response_metadata = {} } = passed;
  return rewrite(message, { content: asContent(content), artifact, additional_kwargs, response_metadata });
}

/** The content alone, unless the message holds more. */
function showToolMessage(message: ToolMessage): Shown {
  const extras = extrasOf(message);
  const hasExtras = Object.keys(extras).length > 0;
  return {
    value: hasExtras ? { content: message.content, ...extras } : message.content,
    replace: (value) =>
      rewriteToolMessage(message, hasExtras && isObject(value) && 'content' in value ? value : { content: value }),
  };
}

function showUpdated(message: BaseMessage): ShownMessage {
  if (ToolMessage.isInstance(message)) return { ...showMessage(message), ...extrasOf(message) };
  return BaseMessage.isInstance(message) ? showMessage(message) : message;
}

function updatedFrom(passed: ShownMessage[], shown: ShownMessage[], originals: BaseMessage[]): BaseMessage[] {
  return messagesFrom(passed, shown, originals).map((message, index) => {
    const original = originals[index];
    const isEdit = ToolMessage.isInstance(original) && original.tool_call_id === passed[index]?.tool_call_id;
    return isEdit && message !== original ? rewriteToolMessage(copyOf(original), { ...passed[index] }) : message;
  });
}

/** The update, which goes into the agent's state, and under `sends` what the command gives to other nodes. */
function showCommand(command: Command): Shown {
  const update: Record<string, unknown> = Array.isArray(command.update)
    ? Object.fromEntries(command.update)
    : { ...command.update };
  const messages = [update.messages ?? []].flat() as BaseMessage[];
  const shown = messages.map(showUpdated);
  const sends = ([command.goto].flat() as unknown[]).filter(isObject);
  return {
    value: { ...update, messages: shown, ...(sends.length > 0 && { sends: sends.map(({ args }) => args) }) },
    replace(value) {
      if (!isObject(value) || !Array.isArray(value.messages))
        throw new TypeError("a transform of a command's update must leave an object with messages");
      const { sends: passedSends, ...passedUpdate } = value;
      for (const [index, send] of sends.entries()) send.args = (passedSends as unknown[] | undefined)?.[index];
      const passedMessages = updatedFrom(value.messages as ShownMessage[], shown, messages);
      command.update = { ...(sends.length > 0 ? passedUpdate : value), messages: passedMessages };
    },
  };
}

export const showResult = (result: Result): Shown =>
  ToolMessage.isInstance(result) ? showToolMessage(result) : showCommand(result);
