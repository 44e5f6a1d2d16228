/** One call of a model within a step: its span, its two emissions, and its share of the limits. */
import type { ChatMessage, ModelResponse, ToolCall } from '../intercept/context.js';
import { contentFree } from '../intercept/host-error.js';
import { JsonReader } from '../intercept/plain-json.js';
import { isObject, type Json, parseJson } from '../record/json.js';
import { GEN_AI } from '../record/semconv.js';
import { typeOf } from '../support/errors.js';
import type { SessionSpan } from '../tracing/session-spans.js';
import { SessionError } from './errors.js';
import type { Model, ModelRequest, ModelToolCall } from './model.js';
import type { Stage } from './stage.js';

export interface ModelCall {
  model: Model;
  prompt: ChatMessage[];
  tools: ModelRequest['tools'];
  /** How often the model has called tools in this step. */
  round: number;
  /** Its invalid answers since then, each followed by its correction. */
  repairs: ChatMessage[];
}

/** An answer after its verdicts. Its content may be anything. */
export type PassedAnswer = Pick<ModelResponse, 'content' | 'tool_calls'>;

interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
}

/** The first round has no name, as in a step with no tools. */
export const actionOfRound = (round: number): string | undefined => (round === 0 ? undefined : String(round));

const tokens = (count: unknown): number =>
  Number.isSafeInteger(count) && (count as number) > 0 ? (count as number) : 0;

/** Models like to put their JSON in a Markdown fence. Text that is no JSON object stays text. */
function structured(content: Json | undefined): Json {
  if (typeof content !== 'string') return content ?? null;
  const parsed = parseJson(content.trim().replace(/^```(?:json)?|```$/g, ''));
  return isObject(parsed) ? (parsed as Json) : content;
}

/** Arguments that are no object stand under `value`, where the tool's schema finds them wrong. */
function shownCall({ id, name, args = {}, state }: ModelToolCall, defaultId: string): ToolCall {
  const parsed = typeof args === 'string' ? (parseJson(args.trim() || '{}') ?? args) : args;
  const call = { id: id || defaultId, name, args: isObject(parsed) ? parsed : { value: parsed }, state };
  try {
    return new JsonReader().read(call) as ToolCall;
  } catch (error) {
    throw new SessionError(`a tool call of the model is no JSON: ${contentFree(error)}`);
  }
}

function checked({ content, tool_calls }: PassedAnswer): PassedAnswer {
  const isCall = (call: unknown): boolean =>
    isObject(call) && typeof call.id === 'string' && typeof call.name === 'string' && isObject(call.args);
  if (Array.isArray(tool_calls) && tool_calls.every(isCall)) return { content, tool_calls };
  throw new SessionError("a model's tool calls must be a list, each with an id, a name and its arguments as an object");
}

async function generate(
  stage: Stage,
  span: SessionSpan,
  model: Model,
  request: ModelRequest,
): Promise<PassedAnswer & { usage: Usage }> {
  const { observers, budget } = stage.run;
  const about = { ...stage.place, model: model.id };
  try {
    stage.hasActed = true;
    observers.tell({ type: 'model.called', ...about });
    const { content, toolCalls = [], usage } = await stage.call(() => model.generate(request), span);
    const inputTokens = tokens(usage?.inputTokens);
    const outputTokens = tokens(usage?.outputTokens);
    const tool_calls = toolCalls.map((call, index) => shownCall(call, `${request.idempotencyKey}-${index}`));
    budget.tokens += inputTokens + outputTokens;
    span.set({ [GEN_AI.inputTokens]: inputTokens, [GEN_AI.outputTokens]: outputTokens });
    observers.tell({ type: 'model.answered', ...about, inputTokens, outputTokens });
    return {
      content: structured(content),
      tool_calls,
      usage: { prompt_tokens: inputTokens, completion_tokens: outputTokens },
    };
  } catch (error) {
    observers.tell({ type: 'model.failed', ...about, error: typeOf(error) });
    throw error;
  }
}

/** An answer that an earlier run was suspended with is judged on, and the model is not asked for it again. */
export async function callModel(
  stage: Stage,
  { model, prompt, tools, round, repairs }: ModelCall,
): Promise<PassedAnswer> {
  const { guard, budget } = stage.run;
  const action = actionOfRound(round);
  const paused = stage.takeHeld(action, 'post_model_call');
  if (paused) return checked(await stage.pass<PassedAnswer>(paused, { action, repairs }));

  const attempt = repairs.length / 2;
  const id = `${stage.turn.idempotencyKey}-${action ? `${action}-` : ''}${attempt}`;
  const whole = [...prompt, ...repairs];
  budget.beginModelCall();
  return stage.span.model(model.id, model.provider).around(async (span) => {
    const emission = { span, action, repairs };
    const messages = guard
      ? await stage.pass((contexts) => ({ ...contexts.preModelCall(model.id, whole), request_id: id }), emission)
      : whole;
    const offer = stage.offer.map(({ name, jsonSchema }) => ({ name, schema: jsonSchema }));
    const progress = { sent: stage.seat.spoken, round };
    const request = { messages, offer, tools, progress, idempotencyKey: id, signal: budget.signal };
    const { usage, ...answer } = await generate(stage, span, model, request);
    if (!guard) return checked(answer);
    const passed = await stage.pass(
      (contexts) => ({ ...contexts.postModelCall(model.id, answer.content, answer.tool_calls), usage, request_id: id }),
      emission,
    );
    return checked(passed);
  });
}
