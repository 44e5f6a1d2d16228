import type {
  CallSettings,
  LanguageModel,
  ModelMessage,
  PrepareStepFunction,
  StreamTextTransform,
  Tool,
  ToolExecutionOptions,
  ToolSet,
} from 'ai';
import type { Summary } from '../../intercept/context.js';
import { GuardedRun, newMessages } from '../guarded-run.js';
import type { GuardOptions } from '../options.js';
import { guardModel } from './guarded-model.js';

/** What the guard touches of the settings of a call. */
export interface Settings {
  model: LanguageModel;
  tools?: ToolSet;
  prepareStep?: PrepareStepFunction;
  experimental_prepareStep?: PrepareStepFunction;
}

type Limits = Pick<CallSettings, 'abortSignal' | 'timeout'>;

export interface StreamSettings {
  experimental_transform?: StreamTextTransform<ToolSet> | StreamTextTransform<ToolSet>[];
}

/** A tool that streams has its last value as its result. Those before it are not judged, and so not let out. */
async function finalValue(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) last = value;
  return last;
}

/** One call of `generateText`, `streamText` or an agent. It begins inside the SDK's own span, at its first action. */
export class GuardedCall {
  readonly run: GuardedRun;
  readonly #signal: AbortSignal | undefined;
  readonly #chunkMs: number | undefined;
  #toolNames: string[] = [];
  #admitted: Promise<Map<ModelMessage, ModelMessage>> | undefined;

  constructor(options: GuardOptions, { abortSignal, timeout }: Limits) {
    this.#signal = abortSignal;
    this.#chunkMs = typeof timeout === 'object' ? timeout.chunkMs : undefined;
    this.run = new GuardedRun(options, 'vercel-ai');
  }

  /** The model is wrapped for each step, since `prepareStep` may choose another. */
  settings<Given extends Settings>(given: Given): Given {
    const { tools, prepareStep = given.experimental_prepareStep } = given;
    this.#toolNames = Object.keys(tools ?? {});
    const guardedStep: PrepareStepFunction = async (step) => {
      const messages = await this.#admit(step.messages);
      const chosen = await prepareStep?.({ ...step, messages });
      return {
        ...chosen,
        messages: chosen?.messages ?? messages,
        model: guardModel(chosen?.model ?? step.model, this.run, this.#chunkMs),
      };
    };
    const guardedTools = Object.entries(tools ?? {}).map(([name, tool]) => [name, this.#guardTool(name, tool)]);
    return { ...given, tools: tools && Object.fromEntries(guardedTools), prepareStep: guardedStep };
  }

  /** Ends the run with the stream. */
  streamSettings<Given extends StreamSettings>(given: Given): Given {
    let reason: Summary['reason'] = 'completed';
    const transformer = {
      transform(part: { type: string }, controller: TransformStreamDefaultController): void {
        if (part.type === 'error') reason = 'error';
        if (part.type === 'abort') reason = 'cancelled';
        controller.enqueue(part);
      },
      flush: () => this.run.end(reason),
      cancel: () => this.run.end(this.#signal?.aborted ? 'cancelled' : 'error'),
    };
    const own: StreamTextTransform<ToolSet> = () => new TransformStream(transformer);
    return { ...given, experimental_transform: [given.experimental_transform ?? [], own].flat() };
  }

  #guardTool(name: string, tool: Tool): Tool {
    const { execute } = tool;
    if (!execute) return tool;
    const guarded = async (args: unknown, options: ToolExecutionOptions): Promise<unknown> => {
      const messages = await this.#admit(options.messages);
      const call = { id: options.toolCallId, name, args };
      const perform = (permitted: unknown): Promise<unknown> =>
        finalValue(execute.call(tool, permitted, { ...options, messages }));
      return this.run.tool(call, perform, { signal: options.abortSignal });
    };
    return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, { execute: guarded });
  }

  /** The messages, with the input as its verdicts left it. The SDK gives the same objects to every step. */
  async #admit(messages: ModelMessage[]): Promise<ModelMessage[]> {
    this.#admitted ??= this.#begin(messages);
    const replaced = await this.#admitted;
    return replaced.size === 0 ? messages : messages.map((message) => replaced.get(message) ?? message);
  }

  async #begin(messages: ModelMessage[]): Promise<Map<ModelMessage, ModelMessage>> {
    await this.run.start(this.#toolNames, this.#signal);
    const replaced = new Map<ModelMessage, ModelMessage>();
    for (const message of newMessages(messages, ({ role }) => role === 'assistant')) {
      if (message.role === 'system') continue;
      const content = await this.run.input(
        message.content,
        message.role === 'user' ? 'user' : 'external',
        this.#signal,
      );
      if (content !== message.content) replaced.set(message, { ...message, content } as ModelMessage);
    }
    return replaced;
  }
}
