/** Reads the answers to requests for approval from the messages of a call. */
import type { ModelMessage, ToolApprovalRequest, ToolApprovalResponse, ToolCallPart, ToolResultPart } from 'ai';
import type { ToolCall } from '../../intercept/context.js';

export interface Answered {
  call: ToolCall<unknown>;
  approvalId: string;
  isApproved: boolean;
  /** The application's `toolApproval` has decided, and no person. */
  isAutomatic?: boolean;
  /** The provider runs the tool. */
  isHosted?: boolean;
  /** It is in the trail already, or has no effect. */
  needsNoRecord?: boolean;
}

type Request = ToolApprovalRequest & { isAutomatic?: boolean };

/** The SDK checks the messages only later, so they may be anything. */
function partsOf<Part>(messages: ModelMessage[], role: string, type: string): Part[] {
  const contents = messages.flatMap((message) =>
    message?.role === role && Array.isArray(message.content) ? [message.content] : [],
  );
  return contents.flat().filter((part) => part?.type === type) as Part[];
}

/** By the id of its call, each answer that has come since the model last spoke. The first for a call counts. */
export function answersIn(messages: ModelMessage[]): Map<string, Answered> {
  const answers = new Map<string, Answered>();
  const latest = messages.slice(messages.findLastIndex((message) => message?.role === 'assistant') + 1);
  const responses = partsOf<ToolApprovalResponse>(latest, 'tool', 'tool-approval-response');
  if (responses.length === 0) return answers;
  const calls = new Map(
    partsOf<ToolCallPart>(messages, 'assistant', 'tool-call').map((part) => [part.toolCallId, part]),
  );
  const requests = new Map(
    partsOf<Request>(messages, 'assistant', 'tool-approval-request').map((part) => [part.approvalId, part]),
  );
  const hostedResults = partsOf<ToolResultPart>(messages, 'assistant', 'tool-result');
  for (const { approvalId, approved, providerExecuted: isSentOn } of responses) {
    const request = requests.get(approvalId);
    const part = request && calls.get(request.toolCallId);
    if (!part || answers.has(part.toolCallId)) continue;
    const isHosted = Boolean(part.providerExecuted || isSentOn);
    const hasRun = hostedResults.some(({ toolCallId }) => toolCallId === part.toolCallId);
    // The SDK sends an approval on to the provider only if the response itself says `providerExecuted`.
    const hasNoEffect = isHosted && (hasRun || (approved && !isSentOn));
    answers.set(part.toolCallId, {
      call: { id: part.toolCallId, name: part.toolName, args: part.input },
      approvalId,
      isApproved: approved,
      isHosted,
      needsNoRecord: request.isAutomatic || hasNoEffect,
    });
  }
  return answers;
}
