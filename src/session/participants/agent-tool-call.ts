/** One call of an agent's tool. Whatever the model is told of it is journaled, so a finished call never runs again. */
import type { AgentContextBuilder } from '../../intercept/builder.js';
import type { ToolCall } from '../../intercept/context.js';
import { forLastWord } from '../../intercept/emission.js';
import { ApprovalPending } from '../../intercept/errors.js';
import { contentFree } from '../../intercept/host-error.js';
import { JsonReader } from '../../intercept/plain-json.js';
import { JournalError } from '../../journal/errors.js';
import { isObject, type Json } from '../../record/json.js';
import { ignore, isError, messageOf, typeOf } from '../../support/errors.js';
import type { SessionSpan } from '../../tracing/session-spans.js';
import { InvalidMessage } from '../errors.js';
import { isRefusal } from '../guard.js';
import type { PausedStep, Stage } from '../stage.js';
import type { AgentTool } from './agent-tool.js';

/** What the model is told. */
export type ToolResult = { content: Json; is_error?: true };

const failure = (content: Json): ToolResult => ({ content, is_error: true });

function asResult(value: unknown): ToolResult {
  try {
    return { content: new JsonReader(true).read(value ?? null) };
  } catch (error) {
    return failure(`the tool ran, but its result is no JSON: ${contentFree(error)}`);
  }
}

class AgentToolCall {
  constructor(
    private readonly stage: Stage,
    private readonly tool: AgentTool,
    private readonly call: ToolCall,
    private readonly action: string,
  ) {}

  async resume(held: PausedStep): Promise<ToolResult> {
    const content = await this.stage.pass<Json>(held, { action: this.action, isAgentTool: true });
    const { tool_result: result } = held.paused.context;
    return isObject(result) && result.is_error ? failure(content) : { content };
  }

  async run(span: SessionSpan): Promise<ToolResult> {
    const { stage, action } = this;
    const { id, name, args: given } = this.call;
    // Arguments that do not fit never run, so no approver is asked about them.
    const { json, payload } = await stage.decode(this.tool.input, given);
    if (!stage.run.guard) return this.#execute(payload, span);

    const emission = { span, action, isAgentTool: true };
    const args = await stage.pass((contexts) => contexts.preToolCall(id, name, json as object), emission);
    const after = (result: ToolResult) => (contexts: AgentContextBuilder) =>
      contexts.postToolCall(id, name, args, result.content, result.is_error);
    let result: ToolResult;
    try {
      result = await this.#execute((await stage.decode(this.tool.input, args)).payload, span);
    } catch (error) {
      if (isError(error, ApprovalPending)) throw error;
      const lastWord = forLastWord(stage.run.budget.signal);
      await stage.pass(after(failure({ error: typeOf(error) })), { ...emission, lastWord }).catch(ignore);
      throw error;
    }
    // The call has finished. If the run stops now, its result may still be judged and journaled.
    const signal = stage.run.budget.graceSignal;
    return { ...result, content: await stage.pass(after(result), { ...emission, signal }) };
  }

  /** Rejects only if the run has stopped, or if the tool runs a session of its own that waits. */
  async #execute(args: unknown, span: SessionSpan): Promise<ToolResult> {
    const { stage, tool } = this;
    const { observers, budget } = stage.run;
    const { sessionId, signal } = stage.turn;
    const turn = { sessionId, signal, idempotencyKey: `${stage.turn.idempotencyKey}-${this.action}` };
    const about = { ...stage.place, tool: tool.name };
    observers.tell({ type: 'tool.called', ...about });
    try {
      const value = await stage.call(() => tool.execute(args, turn), span);
      observers.tell({ type: 'tool.returned', ...about });
      return asResult(value);
    } catch (error) {
      if (isError(error, ApprovalPending)) throw error;
      observers.tell({ type: 'tool.failed', ...about, error: typeOf(error) });
      if (budget.signal.aborted || isError(error, JournalError)) throw error;
      span.fail(error);
      return failure(messageOf(error).toWellFormed());
    }
  }
}

async function resultOf(
  stage: Stage,
  tools: ReadonlyMap<string, AgentTool>,
  call: ToolCall,
  action: string,
): Promise<ToolResult> {
  const tool = tools.get(call.name);
  if (!tool) return failure(`there is no such tool. The tools are: ${[...tools.keys()].join(', ')}`);
  const toolCall = new AgentToolCall(stage, tool, call, action);
  const paused = stage.takeHeld(action, 'post_tool_call');
  try {
    return await (paused ? toolCall.resume(paused) : stage.span.tool(tool.name).around((span) => toolCall.run(span)));
  } catch (error) {
    // Another call's failure may be the reason of a run that has stopped.
    const { signal } = stage.run.budget;
    if (signal.aborted && error === signal.reason) throw error;
    if (isRefusal(error)) return failure(error.message);
    if (isError(error, InvalidMessage)) return failure(`the arguments are invalid.\n${error.details()}`);
    throw error;
  }
}

/** A deny, a rejection and a failure each become an error for the model. Rejects if the call waits, or the run has stopped. */
export async function callAgentTool(
  stage: Stage,
  tools: ReadonlyMap<string, AgentTool>,
  call: ToolCall,
  action: string,
): Promise<ToolResult> {
  const recalled = stage.recall(action);
  if (recalled) return recalled as ToolResult;
  const result = await resultOf(stage, tools, call, action);
  await stage.journal(action, result);
  return result;
}
