/**
 * The approvals that a provider asks for before it runs a tool that it hosts. The provider knows a request by its
 * `approvalId` alone, so that id is part of what an answer is bound to.
 */
import type { GuardedRun } from '../guarded-run.js';
import type { ToolOptions } from '../guarded-tool-call.js';
import { showCall } from '../tool-call-text.js';
import type { Answered } from './answers.js';
import type { Part } from './content.js';

/** Call it before the caller gets the response, so that no answer can come before its request is stored. */
export async function recordHostedWaits(run: GuardedRun, parts: Part[], signal?: AbortSignal): Promise<void> {
  for (const request of parts) {
    if (request.type !== 'tool-approval-request') continue;
    const part = parts.find((each) => each.type === 'tool-call' && each.toolCallId === request.toolCallId);
    if (part?.type !== 'tool-call') continue;
    const call = showCall(part.toolCallId, part.toolName, part.input);
    const approval = { isRequired: true, isNew: true, responseId: request.approvalId };
    await run.judgeOnly(call, { signal, approval });
  }
}

/**
 * Call it before the answers go to the provider. It rejects if an approved call may not run. Turning that approval into
 * a refusal would hold for one request only, since the client sends its own history again with the next.
 */
export async function judgeHostedAnswers(run: GuardedRun, answers: Answered[], signal?: AbortSignal): Promise<void> {
  const optionsFor = ({ approvalId, isApproved }: Answered): ToolOptions<never> => ({
    signal,
    isNameClaimed: true,
    approval: { answer: isApproved, responseId: approvalId },
  });
  for (const answer of answers) if (!answer.isApproved) await run.judgeOnly(answer.call, optionsFor(answer));
  const approved = answers.filter(({ isApproved }) => isApproved);
  const calls = approved.map((answer) => ({ call: answer.call, options: optionsFor(answer) }));
  if (calls.length > 0) await run.permitElsewhere(calls, signal);
}
