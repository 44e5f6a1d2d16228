import type { CallSettings, LanguageModel, ModelMessage, PrepareStepFunction, StreamTextTransform, ToolSet } from 'ai';
import { ignore } from '../../support/errors.js';
import { GuardedRun, newMessages } from '../guarded-run.js';
import type { GuardOptions } from '../options.js';
import { type ApprovalSettings, CallApprovals } from './approvals.js';
import { guardModel, type ModelGuard } from './guarded-model.js';
import { type Admit, guardTool } from './guarded-tool.js';
import { endWithStream } from './stream-end.js';
import { CallSpan, type TelemetrySettings } from './telemetry.js';
import { ChunkTimer } from './timeouts.js';

/** What the guard touches of the settings of a call. */
export interface Settings extends TelemetrySettings, ApprovalSettings {
  model: LanguageModel;
  prepareStep?: PrepareStepFunction;
  experimental_prepareStep?: PrepareStepFunction;
}

export interface StreamSettings extends Pick<CallSettings, 'timeout' | 'abortSignal'> {
  /** In version 7, lets the caller add messages while the call runs. */
  experimental_steering?: unknown;
  experimental_transform?: StreamTextTransform<ToolSet> | StreamTextTransform<ToolSet>[];
}

/** One call of `generateText`, `streamText` or an agent. It begins inside the SDK's own span, at its first action. */
export class GuardedCall {
  readonly run: GuardedRun;
  readonly #signal: AbortSignal | undefined;
  readonly #models: ModelGuard;
  readonly #span = new CallSpan();
  #toolNames: string[] = [];
  /** For each message of the input that a verdict has changed, what takes its place. */
  readonly #replaced = new Map<ModelMessage, ModelMessage>();
  #approvals: CallApprovals | undefined;
  #begun: Promise<void> | undefined;

  constructor(options: GuardOptions, signal?: AbortSignal) {
    this.#signal = signal;
    this.run = new GuardedRun(options, 'vercel-ai');
    this.#models = { run: this.run, timer: new ChunkTimer({}), onLastResponse: (reason) => void this.run.end(reason) };
  }

  /** The model is wrapped for each step, since `prepareStep` may choose another. */
  settings<Given extends Settings>(given: Given): Given {
    const { tools, prepareStep = given.experimental_prepareStep } = given;
    this.#toolNames = Object.keys(tools ?? {});
    const approvals = new CallApprovals(this.run, this.#span, given, this.#signal);
    this.#approvals = approvals;
    const guardedStep: PrepareStepFunction = async (step) => {
      const messages = await this.#admit(step.messages, Reflect.get(step, 'experimental_steeringMessages'));
      await approvals.recordAnswers();
      const chosen = await prepareStep?.({ ...step, messages });
      return {
        ...chosen,
        messages: chosen?.messages ?? messages,
        model: guardModel(chosen?.model ?? step.model, this.#models),
      };
    };
    const admit: Admit = (messages) => this.#admit(messages);
    const guardedTools = Object.entries(tools ?? {}).map(([name, tool]) => [
      name,
      guardTool(name, tool, this.run, admit, approvals),
    ]);
    return {
      ...given,
      ...this.#span.settings(given),
      ...approvals.settings,
      tools: tools && Object.fromEntries(guardedTools),
      ...(given.toolApproval && { toolApproval: approvals.guarded(given.toolApproval) }),
      prepareStep: guardedStep,
    };
  }

  /** What a streamed call needs beyond `settings`. */
  streamSettings<Given extends StreamSettings>(given: Given): Given {
    this.#models.timer = new ChunkTimer(given);
    const { forSdk } = this.#models.timer;
    if (given.experimental_steering) this.#models.onLastResponse = ignore;
    const ending = endWithStream(this.run, forSdk.abortSignal, async (error) =>
      this.#approvals?.recordBadSignature(error),
    );
    const transforms = [given.experimental_transform ?? [], ending].flat();
    return { ...given, ...forSdk, experimental_transform: transforms };
  }

  /** Ends the run when a call that is not streamed has settled. */
  until<Result>(work: Promise<Result>): Promise<Result> {
    const recorded = work.catch(async (error) => {
      await this.#approvals?.recordBadSignature(error);
      throw error;
    });
    return this.run.until(recorded, this.#signal);
  }

  /** The messages, with the input as its verdicts left it. The SDK gives the same objects to every step. */
  async #admit(messages: ModelMessage[], added: ModelMessage[] = []): Promise<ModelMessage[]> {
    this.#begun ??= this.#span.within(async () => {
      await this.run.start(this.#toolNames, this.#signal);
      const input = newMessages(messages, ({ role }) => role === 'assistant');
      await this.#judgeInput(input.filter((message) => !added.includes(message)));
    });
    await this.#begun;
    if (added.length > 0) await this.#span.within(() => this.#judgeInput(added));
    return this.#replaced.size === 0 ? messages : messages.map((message) => this.#replaced.get(message) ?? message);
  }

  async #judgeInput(messages: ModelMessage[]): Promise<void> {
    for (const message of messages) {
      if (message.role === 'system') continue;
      const role = message.role === 'user' ? 'user' : 'external';
      const content = await this.run.input(message.content, role, this.#signal);
      if (content !== message.content) this.#replaced.set(message, { ...message, content } as ModelMessage);
    }
  }
}
