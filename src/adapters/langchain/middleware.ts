import { isDeepStrictEqual } from 'node:util';
import { type BaseMessage, RemoveMessage, ToolMessage } from '@langchain/core/messages';
import type { AgentMiddleware, Runtime } from 'langchain';
import * as langchain from 'langchain';
import { z } from 'zod';
import { cloneJson } from '../../record/json.js';
import type { GuardedRun } from '../guarded-run.js';
import { isStop } from '../stops.js';
import { isInterrupt } from './interrupts.js';
import { type Invocation, type Invocations, inputIn, judgeInput } from './invocations.js';
import { recallLabels } from './labels.js';
import { guardModelCall } from './model-call.js';
import { notePastApproval, recordPastRefusals } from './past-review.js';
import { guardToolCall } from './tool-call.js';

/** LangChain keeps a member that starts with `_` out of the agent's result. */
export const stateSchema = z.object({ _verdictlogRun: z.string().optional() });

export interface HookInput {
  state: { messages?: BaseMessage[]; _verdictlogRun?: string };
  runtime: Runtime;
}

/** No hook is told when a run fails, so the one in which it fails ends the session. */
export async function within<Result>(
  invocation: Invocation,
  { state, runtime: { signal } }: HookInput,
  work: (run: GuardedRun) => Promise<Result>,
): Promise<Result> {
  if (invocation.refusal) throw invocation.refusal;
  const { run } = invocation;
  recallLabels(run, state.messages);
  try {
    return await run.during(() => work(run), signal);
  } catch (error) {
    if (isStop(error)) invocation.refusal = error;
    await run.end(signal?.aborted || isInterrupt(error) ? 'cancelled' : 'error');
    throw error;
  }
}

/**
 * Goes before all other middleware. So a tool is guarded also if one of those runs it itself, a retry among them sees the
 * tool's own errors, and the result that is judged is the one that the model gets.
 */
export function outerMiddlewareFor(invocations: Invocations): AgentMiddleware {
  return langchain.createMiddleware({
    name: 'verdictlog-tools',
    stateSchema,
    wrapToolCall(request, handler) {
      const invocation = invocations.of(request.state._verdictlogRun, request.runtime);
      const goOn: typeof handler = async (permitted) => {
        const { toolCall } = permitted;
        // A copy, since a middleware may change the call in place.
        invocation.permitted.set(toolCall.id, cloneJson(toolCall));
        try {
          return await handler(permitted);
        } finally {
          invocation.permitted.delete(toolCall.id);
        }
      };
      invocation.unanswered.delete(request.toolCall.id);
      return within(invocation, request, () => guardToolCall(invocation, request as never, goOn as never));
    },
  });
}

/** Goes after all other middleware, so that it judges what the model and the tools really get. */
export function middlewareFor(invocations: Invocations, isAlone: boolean): AgentMiddleware {
  return langchain.createMiddleware({
    name: 'verdictlog',
    stateSchema,
    async beforeAgent(given, runtime) {
      const state = { _verdictlogRun: crypto.randomUUID() };
      const invocation = invocations.of(state._verdictlogRun, runtime);
      invocation.askedEarlier = Promise.resolve(new Map());
      const input = inputIn(given.messages).filter(({ id }) => !invocation.judged.has(id));
      const changedInput = async (run: GuardedRun): Promise<BaseMessage[]> => {
        const passed: BaseMessage[] = [];
        for (const message of input) passed.push(await judgeInput(run, message, runtime.signal));
        return passed.filter((message) => !input.includes(message));
      };
      try {
        return { ...state, messages: await within(invocation, { state: given, runtime }, changedInput) };
      } catch (error) {
        // A hook cannot both throw and take the input out of the thread, so the next one throws.
        invocation.refusal = error;
        return { ...state, messages: input.map(({ id }) => new RemoveMessage({ id: id as string })) };
      }
    },
    async wrapModelCall(request, handler) {
      const invocation = invocations.of(request.state._verdictlogRun, request.runtime);
      const answer = await within(invocation, request, async (run) => {
        if (isAlone) await recordPastRefusals(invocation, request.state.messages, request.runtime.signal);
        return guardModelCall(run, request as never, handler as never);
      });
      if (request.responseFormat) for (const { id } of answer.tool_calls ?? []) invocation.unanswered.add(id);
      return answer;
    },
    wrapToolCall(request, handler) {
      const invocation = invocations.of(request.state._verdictlogRun, request.runtime);
      const { toolCall } = request;
      invocation.unanswered.delete(toolCall.id);
      // A call that a middleware has changed since its verdict is another call.
      if (isDeepStrictEqual(invocation.permitted.get(toolCall.id), toolCall)) return handler(request);
      return within(invocation, request, async () => {
        if (isAlone) await notePastApproval(invocation, toolCall, request.state.messages);
        return guardToolCall(invocation, request as never, handler as never);
      });
    },
    async afterAgent(state, runtime) {
      const { run, refusal, unanswered } = invocations.of(state._verdictlogRun, runtime);
      const last = state.messages.at(-1);
      if (refusal) throw refusal;
      // When the agent sends back a structure that does not fit, this hook runs beside the model's next try.
      if (!(ToolMessage.isInstance(last) && unanswered.has(last.tool_call_id))) await run.end('completed');
    },
  });
}
