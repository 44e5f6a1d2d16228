import type { ToolCall } from '../intercept/context.js';
import { isObject, parseJson } from '../record/json.js';

/** A tool call whose arguments a model has written as text. What is no JSON object stands under `value`. */
export function showCall(id: string, name: string, argsText: string): ToolCall<unknown> {
  const args = parseJson(argsText.trim() || '{}') ?? argsText;
  return { id, name, args: isObject(args) ? args : { value: args } };
}
