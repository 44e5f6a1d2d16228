/** A policy's escalation, as an interrupt in the shape of LangChain's human-in-the-loop middleware. Its clients can answer it. */
import { isDeepStrictEqual } from 'node:util';
import { AIMessage, type BaseMessage, type ToolCall } from '@langchain/core/messages';
import type { ToolCallRequest } from 'langchain';
import { isObject } from '../../record/json.js';
import type { CallApproval } from '../call-desk.js';
import {
  actionsIn,
  countInterrupted,
  currentTask,
  hasAnswerLeft,
  isInterrupt,
  type ShownAction,
  shows,
  type TaskState,
} from './interrupts.js';
import type { Invocation } from './invocations.js';

type Interrupt = (value: unknown) => unknown;

/** `{ decisions: [decision] }`, or the decision alone. Anything else is no answer. */
function answerIn(response: unknown): boolean | undefined {
  const decisions = isObject(response) && Array.isArray(response.decisions) ? response.decisions : [response];
  const type = decisions.length === 1 && isObject(decisions[0]) ? decisions[0].type : undefined;
  return type === 'approve' || type === 'reject' ? type === 'approve' : undefined;
}

function asking(
  interrupt: Interrupt,
  task: TaskState,
  { id: toolCallId, name, args }: ToolCall,
  isAddressChecked: boolean,
): CallApproval['ask'] {
  return async ({ id, expiresAt, isAnswered, reason }) => {
    // With several interrupts, an answer that names none could approve a call that nobody has seen.
    if (!isAddressChecked && task.nullResume !== undefined && (await countInterrupted()) > 1)
      task.nullResume = undefined;
    const description = `Tool execution requires approval${reason ? ` (${reason})` : ''}\n\nTool: ${name}`;
    const action: ShownAction & { description: string } = {
      name,
      args,
      description,
      toolCallId,
      approval: { id, expiresAt },
    };
    const request = {
      actionRequests: [action],
      reviewConfigs: [{ actionName: name, allowedDecisions: ['approve', 'reject'] }],
    };
    // A request that is answered in the store needs no answer here, but must take one that has come for it.
    if (isAnswered) return hasAnswerLeft(task) ? answerIn(interrupt(request)) : undefined;
    for (;;) {
      const answer = answerIn(interrupt(request));
      if (answer !== undefined) return answer;
    }
  };
}

export const responseIdIn = ({ messages }: { messages?: BaseMessage[] }): string | undefined =>
  messages?.findLast(AIMessage.isInstance)?.id;

/** Throws unless a resumed run says which of its interrupts it answers, where one of several is a policy's. */
export function checkAddressed(input: unknown, interrupts: readonly { id?: string; value?: unknown }[]): void {
  if (!isObject(input) || input.lg_name !== 'Command' || input.resume === undefined) return;
  if (interrupts.length < 2 || !actionsIn(interrupts).some(({ approval }) => approval)) return;
  const { resume } = input;
  if (isObject(resume) && interrupts.some(({ id = '' }) => id in resume)) return;
  throw new TypeError(
    `${interrupts.length} interrupts wait, so answer each by its id: new Command({ resume: { [interrupt.id]: { decisions } } })`,
  );
}

/** What is known of this call's approval. With no checkpointer, nobody can be asked. */
export function approvalFor(invocation: Invocation, { toolCall, runtime, state }: ToolCallRequest): CallApproval {
  const task = currentTask();
  if (!task) return { isSuspension: isInterrupt, cannotAsk: true };
  const common = { isSuspension: isInterrupt, responseId: responseIdIn(state) };
  const reviewed = invocation.reviewed.get(toolCall.id);
  invocation.reviewed.delete(toolCall.id);
  if (reviewed) {
    // A call that has changed since is not the one that was approved, and finds no request.
    const isSame = isDeepStrictEqual(reviewed.approvedArgs, toolCall.args);
    return { ...common, answer: true, ...(isSame && reviewed.approval) };
  }
  // Under the tool behaviour `v1` all calls share a task, and an answer could reach the wrong one.
  const isOwnTask = isObject(task.currentTaskInput) && 'lg_tool_call' in task.currentTaskInput;
  const proof = invocation.shown?.find((action) => action.approval && shows(action, toolCall))?.approval;
  return {
    ...common,
    isResumed: hasAnswerLeft(task) || proof !== undefined,
    cannotAsk: !isOwnTask,
    proof,
    ask: isOwnTask ? asking(runtime.interrupt as Interrupt, task, toolCall, invocation.shown !== undefined) : undefined,
  };
}
