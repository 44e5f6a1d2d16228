import { BaseMessage, ToolMessage } from '@langchain/core/messages';
import type { ToolCallHandler, ToolCallRequest } from 'langchain';
import { isObject } from '../../record/json.js';
import { messageOf } from '../../support/errors.js';
import type { GuardedRun } from '../guarded-run.js';
import { HeldStream } from './held-stream.js';
import { asContent, messagesFrom, rewrite, type ShownMessage, showMessage } from './messages.js';

type Result = Awaited<ReturnType<ToolCallHandler>>;

/** LangGraph pauses a run by throwing this. */
export const isInterrupt = (error: unknown): boolean => isObject(error) && error.is_bubble_up === true;

/** What interceptors see of a result, and the way to put a changed one back. */
interface Shown {
  value: unknown;
  replace(value: unknown): void;
}

function showResult(result: Result): Shown {
  if (ToolMessage.isInstance(result)) {
    const { content, artifact } = result;
    if (artifact === undefined)
      return { value: content, replace: (value) => rewrite(result, { content: asContent(value) }) };
    return {
      value: { content, artifact },
      replace(value) {
        const both = isObject(value) && 'content' in value ? value : { content: value, artifact: undefined };
        rewrite(result, { content: asContent(both.content), artifact: both.artifact });
      },
    };
  }
  // A command, whose update goes into the agent's state.
  const update: Record<string, unknown> = Array.isArray(result.update)
    ? Object.fromEntries(result.update)
    : { ...result.update };
  const messages = [update.messages ?? []].flat() as BaseMessage[];
  const shown = messages.map((message) => (BaseMessage.isInstance(message) ? showMessage(message) : message));
  return {
    value: { ...update, messages: shown },
    replace(value) {
      if (!isObject(value) || !Array.isArray(value.messages))
        throw new TypeError("a transform of a command's update must leave an object with messages");
      result.update = { ...value, messages: messagesFrom(value.messages as ShownMessage[], shown, messages) };
    },
  };
}

/** Whether the agent gives this result to its caller as its answer. */
function isAnswer({ tool }: ToolCallRequest, result: Result | undefined): result is ToolMessage {
  return isObject(tool) && tool.returnDirect === true && ToolMessage.isInstance(result) && result.status !== 'error';
}

/** A deny and a failure each become an error message for the model, as a failure does with no middleware. */
export async function guardToolCall(
  run: GuardedRun,
  request: ToolCallRequest,
  handler: ToolCallHandler,
): Promise<Result> {
  const [{ toolCall, runtime }, stream] = [request, new HeldStream()];
  const { id = '', name, args } = toolCall;
  let [result, shown] = [] as [Result?, Shown?];
  let interrupt: unknown;
  let tellResult: ((result: unknown) => Promise<void>) | undefined;
  const execute = async (permitted: typeof args): Promise<unknown> => {
    const call = { ...toolCall, args: permitted };
    tellResult = await stream.tellToolStart(call);
    try {
      result = await handler({ ...request, toolCall: call });
    } catch (error) {
      if (!isInterrupt(error)) throw error;
      interrupt = error;
      throw new Error('the run was interrupted');
    }
    shown = showResult(result);
    return shown.value;
  };
  try {
    const isFailure = (): boolean => ToolMessage.isInstance(result) && result.status === 'error';
    const passed = await run.tool({ id, name, args }, execute, {
      signal: runtime.signal,
      isUnknown: !request.tool,
      isFailure,
    });
    if (passed !== shown?.value) shown?.replace(passed);
  } catch (error) {
    if (interrupt || runtime.signal?.aborted) throw interrupt ?? error;
    result = new ToolMessage({ tool_call_id: id, name, status: 'error', content: messageOf(error) });
  }
  if (isAnswer(request, result)) {
    const passed = await run.output(result.content, runtime.signal);
    if (passed !== result.content) rewrite(result, { content: asContent(passed) });
  }
  await tellResult?.(result);
  return result as Result;
}
