import { BaseMessage, ToolMessage } from '@langchain/core/messages';
import type { ToolCallHandler, ToolCallRequest } from 'langchain';
import { isObject } from '../../record/json.js';
import { messageOf } from '../../support/errors.js';
import type { GuardedRun } from '../guarded-run.js';
import { takeFeeders, tellToolStart } from './feeders.js';
import { storeLabels } from './labels.js';
import { messagesFrom, type ShownMessage, showMessage } from './messages.js';
import { asContent, rewrite } from './rewrite.js';

type Result = Awaited<ReturnType<ToolCallHandler>>;
type Command = Exclude<Result, ToolMessage>;

/** LangGraph pauses a run by throwing this. */
export const isInterrupt = (error: unknown): boolean => isObject(error) && error.is_bubble_up === true;

/** What interceptors see of a result, and the way to put a changed one back. */
interface Shown {
  value: unknown;
  replace(value: unknown): void;
}

const isFilled = (value: unknown): boolean => !isObject(value) || Object.keys(value).length > 0;

/** The content alone, unless the message holds more. */
function showToolMessage(result: ToolMessage): Shown {
  const { content, artifact, additional_kwargs, response_metadata } = result;
  const others = Object.entries({ additional_kwargs, response_metadata }).filter(([, it]) => it && isFilled(it));
  if (artifact === undefined && others.length === 0)
    return { value: content, replace: (value) => rewrite(result, { content: asContent(value) }) };
  return {
    value: { content, artifact, ...Object.fromEntries(others) },
    replace(value) {
      const all = isObject(value) && 'content' in value ? value : { content: value };
      rewrite(result, {
        content: asContent(all.content),
        artifact: all.artifact,
        additional_kwargs: all.additional_kwargs ?? {},
        response_metadata: all.response_metadata ?? {},
      });
    },
  };
}

/** The update, which goes into the agent's state, and under `sends` what the command gives to other nodes. */
function showCommand(command: Command): Shown {
  const update: Record<string, unknown> = Array.isArray(command.update)
    ? Object.fromEntries(command.update)
    : { ...command.update };
  const messages = [update.messages ?? []].flat() as BaseMessage[];
  const shown = messages.map((message) => (BaseMessage.isInstance(message) ? showMessage(message) : message));
  const sends = ([command.goto].flat() as unknown[]).filter(isObject);
  return {
    value: { ...update, messages: shown, ...(sends.length > 0 && { sends: sends.map(({ args }) => args) }) },
    replace(value) {
      if (!isObject(value) || !Array.isArray(value.messages))
        throw new TypeError("a transform of a command's update must leave an object with messages");
      const { sends: passedSends, ...passedUpdate } = value;
      for (const [index, send] of sends.entries()) send.args = (passedSends as unknown[] | undefined)?.[index];
      const passedMessages = messagesFrom(value.messages as ShownMessage[], shown, messages);
      command.update = { ...(sends.length > 0 ? passedUpdate : value), messages: passedMessages };
    },
  };
}

const leavesForParent = (result: Result | undefined): boolean => isObject(result) && result.graph === '__parent__';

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
  const { toolCall, runtime } = request;
  const feeders = takeFeeders()?.feeders;
  const { id = '', name, args } = toolCall;
  let [result, shown] = [] as [Result?, Shown?];
  let interrupt: unknown;
  let thrownCommand: unknown;
  let tellResult: ((result: unknown) => Promise<void>) | undefined;
  const execute = async (permitted: typeof args): Promise<unknown> => {
    const call = { ...toolCall, args: permitted };
    tellResult = await tellToolStart(feeders, call);
    try {
      result = await handler({ ...request, toolCall: call });
    } catch (error) {
      if (!isInterrupt(error)) throw error;
      // A graph that runs inside the tool throws the command with which it hands over to this one.
      const { command } = error as { command?: Command };
      if (command) [result, thrownCommand] = [command, error];
      else {
        interrupt = error;
        throw new Error('the run was interrupted');
      }
    }
    shown = ToolMessage.isInstance(result) ? showToolMessage(result) : showCommand(result as Command);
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
    thrownCommand = undefined;
    result = new ToolMessage({ tool_call_id: id, name, status: 'error', content: messageOf(error) });
  }
  if (isAnswer(request, result)) {
    const passed = await run.output(result.content, runtime.signal);
    if (passed !== result.content) rewrite(result, { content: asContent(passed) });
  }
  if (ToolMessage.isInstance(result)) storeLabels(run, result);
  await tellResult?.(result);
  // No later hook runs.
  if (thrownCommand || leavesForParent(result)) await run.end('completed');
  if (thrownCommand) throw thrownCommand;
  return result as Result;
}
