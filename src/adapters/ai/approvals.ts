/** The SDK's own approvals: a call that needs one ends the step with a request, and the next call's messages bring the answer. */
import { randomUUID } from 'node:crypto';
import type { ModelMessage, ToolApprovalRequest, ToolApprovalResponse, ToolCallPart, ToolSet } from 'ai';
import type { ToolCall } from '../../intercept/context.js';
import type { CallApproval, RequestTerms } from '../call-desk.js';
import type { GuardedRun } from '../guarded-run.js';
import { SignedTerms, type SigningSettings } from './signed-terms.js';
import type { CallSpan } from './telemetry.js';

/** What a `toolApproval` of version 7 gives. */
type Status = string | { type: string } | undefined;
type Decide = (...given: never[]) => Status | PromiseLike<Status>;
type ToolApproval = Decide | Record<string, Status | Decide>;

export interface ApprovalSettings extends SigningSettings {
  tools?: ToolSet;
  prompt?: unknown;
  messages?: unknown;
  toolApproval?: ToolApproval;
}

interface Answered {
  call: ToolCall<unknown>;
  isApproved: boolean;
  approvalId: string;
  /** The application's `toolApproval` has decided, and no person. */
  isAutomatic?: boolean;
  /** It is in the trail already, or is the provider's to run. */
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
function answersIn(messages: ModelMessage[]): Map<string, Answered> {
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
  for (const { approvalId, approved } of responses) {
    const request = requests.get(approvalId);
    const part = request && calls.get(request.toolCallId);
    if (!part || answers.has(part.toolCallId)) continue;
    answers.set(part.toolCallId, {
      call: { id: part.toolCallId, name: part.toolName, args: part.input },
      isApproved: approved,
      approvalId,
      needsNoRecord: part.providerExecuted || request.isAutomatic,
    });
  }
  return answers;
}

/** The approvals of one call of the SDK. */
export class CallApprovals {
  readonly #answers: Map<string, Answered>;
  readonly #tools: ToolSet;
  readonly #terms: SignedTerms | undefined;

  constructor(
    private readonly run: GuardedRun,
    private readonly span: CallSpan,
    settings: ApprovalSettings,
    private readonly signal: AbortSignal | undefined,
  ) {
    const messages = settings.messages ?? settings.prompt;
    this.#answers = answersIn(Array.isArray(messages) ? messages : []);
    this.#tools = settings.tools ?? {};
    this.#terms = SignedTerms.of(settings, run.options);
  }

  /** What the SDK's call needs beyond the application's settings. */
  get settings(): SigningSettings {
    return this.#terms?.settings ?? {};
  }

  /** Before the model's first step. By then the SDK has run the approved calls, and told the model of the others. */
  async recordRefusals(): Promise<void> {
    this.#terms?.clear();
    for (const { call, approvalId, isApproved, isAutomatic, needsNoRecord } of this.#answers.values())
      if (!isApproved && !needsNoRecord)
        await this.#refuse(call, { isAutomatic, proof: this.#terms?.read(call, approvalId) });
    this.#answers.clear();
  }

  /** For a call that the SDK runs. If the messages have brought it, it needs a request that a person has approved. */
  take(call: ToolCall<unknown>): CallApproval | undefined {
    const answered = this.#answers.get(call.id);
    if (!answered) return undefined;
    answered.needsNoRecord = true;
    return { answer: answered.isApproved, proof: this.#terms?.read(call, answered.approvalId) };
  }

  /** What a tool's `needsApproval` tells the SDK. `isRequired` is what the application's own has said. */
  async isNeeded(call: ToolCall<unknown>, isRequired: boolean): Promise<boolean> {
    // The SDK asks again about an approved call, and refuses it unless it needs an approval.
    if (this.#answers.has(call.id)) return isRequired || this.run.enforces;
    const approval = { isRequired, isNew: true, ...this.#signing(call) };
    return this.span.within(() => this.run.mustWait(call, { signal: this.signal, approval }));
  }

  /**
   * A signed request is found by the id in its terms. It gets a row of its own, since a later, equal call would otherwise
   * take the row over, and the store would forget that this approval has served.
   */
  #signing(call: ToolCall<unknown>): CallApproval {
    const signed = this.#terms;
    if (!signed) return {};
    signed.clear();
    return { responseId: randomUUID(), onWait: (terms: RequestTerms) => signed.announce(call, terms) };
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
    const answered = this.#answers.get(call.id);
    if (type === 'denied') {
      if (answered)
        this.#answers.set(call.id, { call, approvalId: answered.approvalId, isApproved: false, isAutomatic: true });
      else await this.#refuse(call, { isAutomatic: true });
    }
    if (type === 'denied' || answered) return own;
    const isRequired = type === 'user-approval';
    if (await this.isNeeded(call, isRequired)) return isRequired ? own : 'user-approval';
    return isRequired ? 'not-applicable' : own;
  }

  #isOwnTool(name: string): boolean {
    return Object.hasOwn(this.#tools, name) && this.#tools[name]?.execute !== undefined;
  }

  async #refuse(call: ToolCall<unknown>, known: CallApproval): Promise<void> {
    const isUnknown = !Object.hasOwn(this.#tools, call.name);
    const approval = { ...known, answer: false };
    await this.span.within(() => this.run.judgeOnly(call, { signal: this.signal, isUnknown, approval }));
  }
}
