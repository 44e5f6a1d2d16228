/** Puts what LangChain's human-in-the-loop middleware asks, and what a person answers to it, into the trail. */
import { AIMessage, type BaseMessage, type ToolCall, ToolMessage } from '@langchain/core/messages';
import type { AgentMiddleware, Runtime } from 'langchain';
import * as langchain from 'langchain';
import type { CallApproval } from '../call-desk.js';
import { responseIdIn } from './approvals.js';
import { actionsIn, currentTask, isInterrupt, shows, type TaskState } from './interrupts.js';
import type { Invocation, Invocations } from './invocations.js';
import { type HookInput, stateSchema, within } from './middleware.js';

type AfterModel = (state: HookInput['state'], runtime: Runtime) => Promise<{ messages?: BaseMessage[] } | undefined>;

const MIDDLEWARE_NAME = 'HumanInTheLoopMiddleware';

/** The review of tool calls within one hook. */
class Review {
  readonly #invocation: Invocation;

  constructor(
    invocations: Invocations,
    private readonly input: HookInput,
  ) {
    this.#invocation = invocations.of(input.state._verdictlogRun, input.runtime);
  }

  asked(call: ToolCall): Promise<void> {
    return this.#record(call, { isRequired: true });
  }

  /** A person who responds in the tool's place has refused the call too. */
  refused(call: ToolCall): Promise<void> {
    return this.#record(call, { answer: false });
  }

  /** The approval is checked and recorded when the call runs. The checkpoint of an agent inside a tool cannot be read here. */
  approved(asked: ToolCall, approvedArgs: unknown): void {
    const { shown, reviewed } = this.#invocation;
    const isProven = shown?.some((action) => shows(action, asked)) ?? true;
    reviewed.set(asked.id, { approvedArgs, approval: { asked, proof: isProven ? {} : undefined } });
  }

  async #record({ id = '', name, args }: ToolCall, approval: CallApproval): Promise<void> {
    const { signal } = this.input.runtime;
    const responseId = responseIdIn(this.input.state);
    await within(this.#invocation, this.input, (run) =>
      run.judgeOnly({ id, name, args }, { signal, approval: { ...approval, responseId } }),
    );
  }
}

/** In the mode `batched`, one interrupt after the model asks about all of its calls. */
function reviewAfterModel(original: AfterModel, invocations: Invocations): AfterModel {
  return async (state, runtime) => {
    const calls = [...(state.messages?.findLast(AIMessage.isInstance)?.tool_calls ?? [])];
    const review = new Review(invocations, { state, runtime });
    const update = await original(state, runtime).catch(async (error) => {
      const actions = isInterrupt(error) ? actionsIn(error.interrupts) : [];
      for (const call of calls) if (actions.some((action) => shows(action, call))) await review.asked(call);
      throw error;
    });
    const [message, ...refusals] = update?.messages ?? [];
    if (!AIMessage.isInstance(message)) return update;
    // It lists the calls that it has asked about last, one for each decision.
    const { decisions } = (currentTask() as TaskState).resume.at(-1) as { decisions: unknown[] };
    for (const revised of message.tool_calls?.slice(-decisions.length) ?? []) {
      const asked = calls.find(({ id }) => id === revised.id) ?? revised;
      const isRefused = refusals.some((it) => ToolMessage.isInstance(it) && it.tool_call_id === revised.id);
      if (isRefused) await review.refused(asked);
      else review.approved(asked, revised.args);
    }
    return update;
  };
}

/** In the mode `per_call`, each call has an interrupt of its own, just before it runs. */
function reviewEachCall(
  { wrapToolCall: original, contextSchema }: AgentMiddleware,
  invocations: Invocations,
): AgentMiddleware {
  return langchain.createMiddleware({
    name: 'verdictlog-review',
    stateSchema,
    contextSchema,
    async wrapToolCall(request, handler) {
      const { toolCall } = request;
      const review = new Review(invocations, request as HookInput);
      const task = currentTask();
      const interruptsBefore = task?.interruptCounter;
      let isPassedOn = false;
      const passOn: typeof handler = (passed) => {
        isPassedOn = true;
        if (task?.interruptCounter !== interruptsBefore) review.approved(toolCall, passed.toolCall.args);
        return handler(passed);
      };
      try {
        const result = await original?.(request as never, passOn as never);
        if (!isPassedOn) await review.refused(toolCall);
        return result as ToolMessage;
      } catch (error) {
        if (!isPassedOn && isInterrupt(error)) await review.asked(toolCall);
        throw error;
      }
    },
  });
}

/**
 * Gives the application's middleware with its review recorded, and what must come `first`. A review of each call moves
 * there, since the guard would otherwise have allowed a call before the person refuses it.
 */
export function withRecordedReview(
  given: readonly AgentMiddleware[],
  invocations: Invocations,
): { first: AgentMiddleware[]; middleware: AgentMiddleware[] } {
  const index = given.findIndex(({ name }) => name === MIDDLEWARE_NAME);
  const review = given[index];
  if (!review) return { first: [], middleware: [...given] };
  if (review.wrapToolCall)
    return {
      first: [reviewEachCall(review, invocations)],
      middleware: given.with(index, { ...review, wrapToolCall: undefined }),
    };
  const afterModel = review.afterModel as { hook: AfterModel };
  const hook = reviewAfterModel(afterModel.hook, invocations);
  return {
    first: [],
    middleware: given.with(index, { ...review, stateSchema, afterModel: { ...afterModel, hook } } as never),
  };
}
