import { AIMessage, type BaseMessage, SystemMessage, type ToolMessage } from '@langchain/core/messages';
import type { ModelRequest } from 'langchain';
import { isObject, parseJson } from '../../record/json.js';
import type { GuardedRun } from '../guarded-run.js';
import { blocksOf, joinFragments } from './blocks.js';
import { takeFeeders } from './feeders.js';
import { storeLabels } from './labels.js';
import { messagesFrom, showMessage, showResponse } from './messages.js';
import { ModelStream } from './model-stream.js';
import { rewrite, rewriteAnswer } from './rewrite.js';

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
  if (Array.isArray(answer.content) && 'tool_call_chunks' in answer)
    rewrite(answer, { content: joinFragments(blocksOf(answer.content)) });
  const shown = showResponse(answer);
  const passed = await run.response(model, shown, signal);
  if (passed !== shown) rewriteAnswer(answer, shown, passed);
  return passed !== shown;
}

/** The caller can stream the text of every step, so each is an output. */
async function judgeText(run: GuardedRun, answer: AIMessage, signal?: AbortSignal): Promise<void> {
  const { content, tool_calls } = showResponse(answer);
  if (answer.text === '' && tool_calls.length > 0) return;
  const passed = await run.output(content, signal);
  if (passed !== content) rewriteAnswer(answer, { content, tool_calls }, { content: passed, tool_calls });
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

/** Judges what the handler gives, and resolves to what has passed and to whether `post_model_call` changed it. */
async function judgeResult(
  run: GuardedRun,
  model: string,
  called: Promise<AIMessage | Structured>,
  signal?: AbortSignal,
): Promise<{ result: AIMessage | Structured; wasTransformed: boolean }> {
  const judge = async (answer: AIMessage): Promise<boolean> => {
    const wasTransformed = await judgeAnswer(run, model, answer, signal);
    await judgeText(run, answer, signal);
    return wasTransformed;
  };
  const result = await called.catch(async (error) => {
    // An answer that does not fit the response format reaches the caller inside the error.
    if (isObject(error) && AIMessage.isInstance(error.aiMessage)) await judge(error.aiMessage);
    throw error;
  });
  if (AIMessage.isInstance(result)) return { result, wasTransformed: await judge(result) };
  return { result: await judgeStructured(run, model, result as Structured, signal), wasTransformed: false };
}

export async function guardModelCall(
  run: GuardedRun,
  request: ModelRequest,
  handler: (request: ModelRequest) => AIMessage | Promise<AIMessage>,
): Promise<AIMessage> {
  const model = nameOf(request.model);
  const { signal } = request.runtime;
  const permitted = await permittedRequest(run, model, request);
  const gate = run.stream(model, { signal, outputHasReasoning: true });
  // If nothing judges the response, the caller's stream hears the model itself.
  const callbacks = gate.mode === 'open' ? undefined : takeFeeders();
  const stream = callbacks && new ModelStream(callbacks, gate, request.model.getName(), permitted.messages);
  // A structure is judged after it has been parsed, so its text is not what passes.
  const releasesTokens = gate.mode === 'gated' && !request.responseFormat;
  const call = async (): Promise<AIMessage> => handler(permitted);
  try {
    const called = stream ? stream.during(call, releasesTokens) : call();
    const { result, wasTransformed } = await judgeResult(run, model, called, signal);
    const answer = 'structuredResponse' in result ? (result.messages[0] as AIMessage) : result;
    storeLabels(run, answer);
    await stream?.finish(answer, wasTransformed);
    return result as AIMessage;
  } catch (error) {
    await stream?.fail(error);
    throw error;
  }
}
