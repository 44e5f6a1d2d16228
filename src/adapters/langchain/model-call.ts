import { AIMessage, type BaseMessage, SystemMessage, type ToolMessage } from '@langchain/core/messages';
import type { ModelRequest } from 'langchain';
import { isObject, parseJson } from '../../record/json.js';
import type { GuardedRun } from '../guarded-run.js';
import { HeldStream } from './held-stream.js';
import { messagesFrom, rewriteAnswer, showMessage, showResponse } from './messages.js';

/** What the agent's handler gives when the agent has a `responseFormat`. */
interface Structured {
  structuredResponse: unknown;
  messages: BaseMessage[];
}

function nameOf(model: ModelRequest['model']): string {
  const {
    model: name,
    modelName,
    _defaultConfig,
  } = model as unknown as Record<string, { model?: unknown } | undefined>;
  return [name, modelName, _defaultConfig?.model].find((it) => typeof it === 'string') ?? model.getName();
}

async function permittedRequest(run: GuardedRun, model: string, request: ModelRequest): Promise<ModelRequest> {
  const { systemMessage, messages, runtime } = request;
  const all = systemMessage.text === '' ? messages : [systemMessage, ...messages];
  const shown = all.map(showMessage);
  const passed = await run.request(model, shown, runtime.signal);
  if (passed === shown) return request;
  const changed = messagesFrom(passed, shown, all);
  const system = SystemMessage.isInstance(changed[0]) ? (changed.shift() as SystemMessage) : new SystemMessage('');
  return { ...request, systemMessage: system, messages: changed };
}

/** Rewrites the message if a transform says so, and gives whether one did. */
async function judgeAnswer(run: GuardedRun, model: string, answer: AIMessage, signal?: AbortSignal): Promise<boolean> {
  const shown = showResponse(answer);
  const passed = await run.response(model, shown, signal);
  if (passed !== shown) rewriteAnswer(answer, passed);
  return passed !== shown;
}

/** The caller can stream the text of every step, so each is an output. */
async function judgeText(run: GuardedRun, answer: AIMessage, signal?: AbortSignal): Promise<void> {
  const { content, tool_calls } = showResponse(answer);
  if (answer.text === '' && tool_calls.length > 0) return;
  const passed = await run.output(content, signal);
  if (passed !== content) rewriteAnswer(answer, { content: passed, tool_calls });
}

async function judgeStructured(
  run: GuardedRun,
  model: string,
  given: Structured,
  signal?: AbortSignal,
): Promise<Structured> {
  const [answer, receipt] = given.messages as [AIMessage, ToolMessage?];
  const wasChanged = await judgeAnswer(run, model, answer, signal);
  // With a receipt, the structure came as a tool call, and any text stands beside it.
  if (receipt) await judgeText(run, answer, signal);
  const call = answer.tool_calls?.find(({ id }) => id === receipt?.tool_call_id);
  const structure = wasChanged ? (receipt ? call?.args : parseJson(answer.text)) : given.structuredResponse;
  const structuredResponse = await run.output(structure, signal);
  if (structuredResponse === given.structuredResponse) return given;
  // The agent has repeated the structure in each of its messages.
  return {
    structuredResponse,
    messages: [new AIMessage({ id: answer.id, content: JSON.stringify(structuredResponse) ?? '' })],
  };
}

export async function guardModelCall(
  run: GuardedRun,
  request: ModelRequest,
  handler: (request: ModelRequest) => AIMessage | Promise<AIMessage>,
): Promise<AIMessage> {
  const [model, { signal }, stream] = [nameOf(request.model), request.runtime, new HeldStream()];
  const permitted = await permittedRequest(run, model, request);
  const judge = async (answer: AIMessage): Promise<void> => {
    await judgeAnswer(run, model, answer, signal);
    await judgeText(run, answer, signal);
  };
  let result: AIMessage | Structured;
  try {
    result = await handler(permitted);
  } catch (error) {
    // An answer that does not fit the response format reaches the caller inside the error.
    if (isObject(error) && AIMessage.isInstance(error.aiMessage)) await judge(error.aiMessage);
    throw error;
  }
  if (AIMessage.isInstance(result)) await judge(result);
  else result = await judgeStructured(run, model, result as Structured, signal);
  const answer = 'structuredResponse' in result ? (result.messages[0] as AIMessage) : result;
  await stream.tellAnswer(request.model.getName(), permitted.messages, answer);
  return result as AIMessage;
}
