/** The SDK's own approvals: a call that needs one ends the step with a request, and the next call's messages bring the answer. */
import { randomUUID } from 'node:crypto';
import type { Tool, ToolCallPart, ToolSet } from 'ai';
import type { ToolCall } from '../../intercept/context.js';
import type { HostDenial } from '../../intercept/emission.js';
import { ignore } from '../../support/errors.js';
import type { CallApproval, RequestTerms } from '../call-desk.js';
import type { GuardedRun } from '../guarded-run.js';
import { type Answered, answersIn } from './answers.js';
import { judgeHostedAnswers } from './hosted-approvals.js';
import { InnerApprovals } from './inner-approvals.js';
import { callWithBadSignature, SignedTerms, type SigningSettings } from './signed-terms.js';
import type { CallSpan } from './telemetry.js';
import { withMembers } from './with-members.js';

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

const BAD_SIGNATURE: HostDenial = {
  code: 'approval_identity_mismatch',
  message: "the SDK has refused the approval's signature",
};

/** The approvals of one call of the SDK. */
export class CallApprovals {
  readonly #answers: Map<string, Answered>;
  readonly #tools: ToolSet;
  readonly #inner = new InnerApprovals();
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

  /**
   * Before each step of the model. By the first, the SDK has run the approved calls of its own tools, and told the model of
   * the others. Rejects if the provider is about to get an approval of a call that may not run.
   */
  async recordAnswers(): Promise<void> {
    this.#terms?.clear();
    const answers = [...this.#answers.values()].filter(({ needsNoRecord }) => !needsNoRecord);
    for (const { call, approvalId, isApproved, isAutomatic, isHosted } of answers)
      if (!isApproved && !isHosted)
        await this.#refuse(call, { isAutomatic, proof: this.#terms?.read(call, approvalId) });
    const hosted = answers.filter(({ isHosted }) => isHosted);
    await this.span.within(() => judgeHostedAnswers(this.run, hosted, this.signal));
    this.#answers.clear();
  }

  /** For the error that has ended the SDK's call. The SDK refuses a bad signature before it reaches any hook. Never rejects. */
  async recordBadSignature(error: unknown): Promise<void> {
    const id = callWithBadSignature(error);
    const call = id === undefined ? undefined : this.#answers.get(id)?.call;
    if (!call) return;
    await this.span.within(async () => {
      await this.run.start(Object.keys(this.#tools)).catch(ignore);
      await this.run.recordStopped(call, BAD_SIGNATURE, !Object.hasOwn(this.#tools, call.name));
    });
  }

  /** For a call that the SDK runs. If the messages have brought it, it needs a request that a person has approved. */
  take(call: ToolCall<unknown>): CallApproval | undefined {
    const answered = this.#answers.get(call.id);
    if (!answered) return this.#inner.takeApproval(call.id);
    answered.needsNoRecord = true;
    return { answer: answered.isApproved, proof: this.#terms?.read(call, answered.approvalId) };
  }

  /** What a tool's `needsApproval` tells the SDK. `isRequired` is what the application's own has said. */
  async isNeeded(call: ToolCall<unknown>, isRequired: boolean): Promise<boolean> {
    // The SDK asks again about an approved call, and refuses it unless it needs an approval.
    if (this.#answers.has(call.id)) return isRequired || this.run.enforces;
    const isInner = this.#inner.has(call.id);
    const approval = { isRequired, isNew: true, ...(isInner ? {} : this.#signing(call)) };
    const mustWait = await this.span.within(() => this.run.mustWait(call, { signal: this.signal, approval }));
    if (mustWait && isInner) this.#inner.noteWait(call);
    return mustWait;
  }

  /** The guarded tools, for a tool that calls them itself. */
  asInner(tools: ToolSet): ToolSet {
    const marked = (tool: Tool): Tool => {
      const { needsApproval: ask } = tool;
      if (typeof ask !== 'function') return tool;
      const needsApproval: typeof ask = (args, options) => {
        this.#inner.add(options.toolCallId);
        return ask(args, options);
      };
      return withMembers(tool, { needsApproval });
    };
    return Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, marked(tool)]));
  }

  /** For what a tool has thrown, which may say that one of its inner calls was rejected. */
  async recordInnerRejection(error: unknown): Promise<void> {
    const call = this.#inner.takeRejected(error);
    if (call) await this.#refuse(call, { isAutomatic: true });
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
