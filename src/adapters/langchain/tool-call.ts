import { ToolMessage } from '@langchain/core/messages';
import type { ToolCallHandler, ToolCallRequest } from 'langchain';
import { isObject } from '../../record/json.js';
import { messageOf } from '../../support/errors.js';
import { isStop } from '../stops.js';
import { approvalFor } from './approvals.js';
import { type ToldTool, takeFeeders, tellToolStart } from './feeders.js';
import { isInterrupt } from './interrupts.js';
import type { Invocation } from './invocations.js';
import { storeLabels } from './labels.js';
import { asContent, rewrite } from './rewrite.js';
import { type Command, type Result, type Shown, showResult } from './tool-result.js';

const leavesForParent = (result: Result | undefined): boolean => isObject(result) && result.graph === '__parent__';

/** Whether the agent gives the tool's result to its caller as its answer. */
const answersDirectly = ({ tool }: ToolCallRequest): boolean => isObject(tool) && tool.returnDirect === true;

/** A deny and a failure each become an error message for the model, as a failure does with no middleware. */
export async function guardToolCall(
  invocation: Invocation,
  request: ToolCallRequest,
  handler: ToolCallHandler,
): Promise<Result> {
  const { run } = invocation;
  const { toolCall, runtime } = request;
  // If nothing judges the result, the caller's stream hears the tool itself.
  const isJudged = run.mayWithholdAt('post_tool_call') || (answersDirectly(request) && run.mayWithholdAt('output'));
  const feeders = isJudged ? takeFeeders()?.feeders : undefined;
  const { id = '', name, args } = toolCall;
  let [result, shown] = [] as [Result?, Shown?];
  let thrownCommand: unknown;
  let told: ToldTool | undefined;
  const execute = async (permitted: typeof args): Promise<unknown> => {
    const call = { ...toolCall, args: permitted };
    told = await tellToolStart(feeders, call);
    try {
      result = await handler({ ...request, toolCall: call });
    } catch (error) {
      if (!isInterrupt(error)) throw error;
      // A graph that runs inside the tool throws the command with which it hands over to this one.
      const { command } = error as { command?: Command };
      if (!command) throw error;
      [result, thrownCommand] = [command, error];
    }
    shown = showResult(result as Result);
    return shown.value;
  };
  try {
    const isFailure = (): boolean => ToolMessage.isInstance(result) && result.status === 'error';
    const passed = await run.tool({ id, name, args }, execute, {
      signal: runtime.signal,
      isUnknown: !request.tool,
      isFailure,
      approval: approvalFor(invocation, request),
    });
    if (passed !== shown?.value) shown?.replace(passed);
  } catch (error) {
    if (isInterrupt(error) || runtime.signal?.aborted) throw error;
    thrownCommand = undefined;
    const content = isStop(error) ? error.message : `Error: ${messageOf(error)}\n Please fix your mistakes.`;
    result = new ToolMessage({ tool_call_id: id, name, status: 'error', content });
  }
  if (answersDirectly(request) && ToolMessage.isInstance(result) && result.status !== 'error') {
    const passed = await run.output(result.content, runtime.signal);
    if (passed !== result.content) rewrite(result, { content: asContent(passed) });
  }
  if (ToolMessage.isInstance(result)) storeLabels(run, result);
  // Also after a failure: told of an error, the event streams of LangChain 1.6.5 leave a rejection unhandled.
  await told?.handleToolEnd(result);
  // No later hook runs.
  if (thrownCommand || leavesForParent(result)) await run.end('completed');
  if (thrownCommand) throw thrownCommand;
  return result as Result;
}
