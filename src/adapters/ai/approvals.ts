/** The SDK's own approvals: a call that needs one ends the step with a request, and the next call's messages bring the answer. */
import type { ModelMessage, ToolApprovalRequest, ToolCallPart, ToolSet } from 'ai';
import * as sdk from 'ai';
import type { ToolCall } from '../../intercept/context.js';
import type { CallApproval } from '../call-desk.js';
import type { GuardedRun } from '../guarded-run.js';

/** What a `toolApproval` of version 7 gives. */
type Status = string | { type: string } | undefined;
type Decide = (...given: never[]) => Status | PromiseLike<Status>;
type ToolApproval = Decide | Record<string, Status | Decide>;

export interface ApprovalSettings {
  tools?: ToolSet;
  prompt?: unknown;
  messages?: unknown;
  toolApproval?: ToolApproval;
  experimental_toolApprovalSecret?: unknown;
}

interface Answered {
  call: ToolCall<unknown>;
  isApproved: boolean;
  isSigned: boolean;
}

/** The first releases of version 6 take no secret. */
const CHECKS_SIGNATURES = 'InvalidToolApprovalSignatureError' in sdk;

const partsOf = (messages: ModelMessage[]): { type: string }[] =>
  messages.flatMap((message): { type: string }[] => (Array.isArray(message?.content) ? message.content : []));

/** By the id of its call, each answer that a person has given since the model last spoke. The first for a call counts. */
function answersIn(messages: ModelMessage[]): Map<string, Answered> {
  const answers = new Map<string, Answered>();
  const latest = messages.slice(messages.findLastIndex((message) => message?.role === 'assistant') + 1);
  const responses = partsOf(latest).filter(
    (part) => part?.type === 'tool-approval-response',
  ) as sdk.ToolApprovalResponse[];
  if (responses.length === 0) return answers;
  const calls = new Map<string, ToolCallPart>();
  const requests = new Map<string, ToolApprovalRequest & { isAutomatic?: boolean; signature?: string }>();
  for (const part of partsOf(messages.filter((message) => message?.role === 'assistant')) as (
    | ToolCallPart
    | ToolApprovalRequest
  )[]) {
    if (part?.type === 'tool-call') calls.set(part.toolCallId, part);
    if (part?.type === 'tool-approval-request') requests.set(part.approvalId, part);
  }
  for (const { approvalId, approved } of responses) {
    const request = requests.get(approvalId);
    const part = request && calls.get(request.toolCallId);
    if (!part || part.providerExecuted || request.isAutomatic || answers.has(part.toolCallId)) continue;
    const call = { id: part.toolCallId, name: part.toolName, args: part.input };
    answers.set(call.id, { call, isApproved: approved, isSigned: request.signature !== undefined });
  }
  return answers;
}

/** The approvals of one call of the SDK. */
export class CallApprovals {
  readonly #answers: Map<string, Answered>;
  readonly #tools: ToolSet;
  readonly #isVerified: boolean;
  #hasResumed = false;

  constructor(
    private readonly run: GuardedRun,
    settings: ApprovalSettings,
    private readonly signal: AbortSignal | undefined,
  ) {
    const messages = settings.messages ?? settings.prompt;
    this.#answers = answersIn(Array.isArray(messages) ? messages : []);
    this.#tools = settings.tools ?? {};
    this.#isVerified = CHECKS_SIGNATURES && settings.experimental_toolApprovalSecret != null;
  }

  /** Before the model's first step. By then the SDK has run the approved calls, and told the model of the others. */
  async recordRefusals(): Promise<void> {
    if (this.#hasResumed) return;
    this.#hasResumed = true;
    for (const { call, isApproved } of this.#answers.values()) if (!isApproved) await this.#refuse(call);
    this.#answers.clear();
  }

  /** For a call that the SDK runs. Before the first step it runs only what the messages approve, so a call there needs a request. */
  take(id: string): CallApproval | undefined {
    if (this.#hasResumed) return undefined;
    const isProven = this.#isVerified && this.#answers.get(id)?.isSigned;
    this.#answers.delete(id);
    return { answer: true, proof: isProven ? {} : undefined };
  }

  /** What a tool's `needsApproval` tells the SDK. `isRequired` is what the application's own has said. */
  async isNeeded(call: ToolCall<unknown>, isRequired: boolean): Promise<boolean> {
    // The SDK asks again about an approved call, and refuses it unless it needs an approval.
    if (!this.#hasResumed) return isRequired || this.run.enforces;
    return this.run.mustWait(call, { signal: this.signal, approval: { isRequired, isNew: true } });
  }

  /** Where version 7 has a `toolApproval` for a tool, it does not call the tool's `needsApproval`. */
  guarded(given: ToolApproval): ToolApproval {
    if (typeof given === 'function') {
      return async (options: { toolCall: ToolCallPart }) => {
        const { toolCallId: id, toolName: name, input: args, providerExecuted } = options.toolCall;
        const status = await given(options as never);
        return providerExecuted ? status : this.#statusOf({ id, name, args }, status);
      };
    }
    const guard =
      (name: string, own: Status | Decide): Decide =>
      async (args: unknown, options: { toolCallId: string }) => {
        const status = typeof own === 'function' ? await own(args as never, options as never) : own;
        return this.#statusOf({ id: options.toolCallId, name, args }, status);
      };
    return Object.fromEntries(Object.entries(given).map(([name, own]) => [name, own == null ? own : guard(name, own)]));
  }

  async #statusOf(call: ToolCall<unknown>, own: Status): Promise<Status> {
    const type = typeof own === 'object' ? own?.type : own;
    if (!this.#isOwnTool(call.name)) return own;
    if (type === 'denied') {
      if (this.#hasResumed) await this.#refuse(call);
      else this.#answers.set(call.id, { call, isApproved: false, isSigned: false });
    }
    if (type === 'denied' || !this.#hasResumed) return own;
    const isRequired = type === 'user-approval';
    if (await this.isNeeded(call, isRequired)) return isRequired ? own : 'user-approval';
    return isRequired ? 'not-applicable' : own;
  }

  #isOwnTool(name: string): boolean {
    return Object.hasOwn(this.#tools, name) && this.#tools[name]?.execute !== undefined;
  }

  async #refuse(call: ToolCall<unknown>): Promise<void> {
    const isUnknown = !Object.hasOwn(this.#tools, call.name);
    await this.run.judgeOnly(call, { signal: this.signal, isUnknown, approval: { answer: false } });
  }
}
