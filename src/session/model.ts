import type { ChatMessage } from '../intercept/context.js';
import type { Message } from '../protocol/message.js';
import { isObject, type Json, type JsonObject } from '../record/json.js';
import { SessionError } from './errors.js';

export interface ModelRequest {
  /** After the verdicts. A message of the protocol is an object; write it as JSON for a model that takes text. */
  messages: ChatMessage[];
  /** The answer must be `{ "message": NAME, "payload": … }` for one of these. */
  offer: { name: string; schema: JsonObject }[];
  /** What the model may call before it answers. In `messages`, a call is among `tool_calls`, and its result has the role `tool`. */
  tools: { name: string; description: string; schema: JsonObject }[];
  /** How many messages the role has sent, and how often the model has called tools since. Recalled ones count. */
  progress: { sent: number; round: number };
  /** The same when this call is made again after a crash. */
  idempotencyKey: string;
  signal: AbortSignal;
}

export interface ModelToolCall {
  id?: string;
  name: string;
  /** An object, or the text of it. */
  args?: Json;
  /** What the provider needs back with the call, such as a signature. */
  state?: Json;
}

export interface ModelAnswer {
  /** JSON, or the text of it. */
  content?: Json;
  /** If there are any, they are run, and the model is asked again. */
  toolCalls?: ModelToolCall[];
  usage?: { inputTokens?: number; outputTokens?: number };
}

export interface Model {
  /** Appears on spans and in the facts of records. */
  readonly id: string;
  /** Such as `openai`, for spans. */
  readonly provider?: string;
  generate(request: ModelRequest): PromiseLike<ModelAnswer>;
}

type Reply = Message | string | { toolCalls: ModelToolCall[] };

const callsTools = (reply: Reply): reply is { toolCalls: ModelToolCall[] } => isObject(reply) && 'toolCalls' in reply;

/** The index of the first reply that a resumed session has not recalled. */
function firstLive(list: readonly Reply[], { sent, round }: ModelRequest['progress']): number {
  const after = (start: number, count: number, counts: (reply: Reply) => boolean): number => {
    const indexes = [...list.keys()].filter((index) => index >= start && counts(list[index] as Reply));
    return count === 0 ? start : (indexes[count - 1] ?? list.length) + 1;
  };
  const stepStart = after(0, sent, (reply) => typeof reply !== 'string' && !callsTools(reply));
  return after(stepStart, round, callsTools);
}

/**
 * A model for tests. It gives the replies of a list in turn, or what a function makes of the request. A string
 * is raw text, for an invalid answer. In a resumed session, a new list passes over the answers that were recalled.
 */
export function replies(answers: readonly Reply[] | ((request: ModelRequest) => Reply | PromiseLike<Reply>)): Model {
  let next: number | undefined;
  const fromList = (list: readonly Reply[], { progress }: ModelRequest): Reply => {
    next ??= firstLive(list, progress);
    const reply = list[next++];
    if (reply === undefined) throw new SessionError(`replies() has no more than ${list.length} answers`);
    return reply;
  };
  return {
    id: 'replies',
    async generate(request) {
      const reply = typeof answers === 'function' ? await answers(request) : fromList(answers, request);
      return callsTools(reply) ? reply : { content: reply as Json };
    },
  };
}
