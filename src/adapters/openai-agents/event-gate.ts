import type { ResponseStreamEvent } from '@openai/agents';
import { isObject } from '../../record/json.js';
import type { Piece, StreamGate } from '../streaming/stream-gate.js';
import { asText } from '../tool-error.js';
import { type Item, isAnswer, isCall } from './items.js';

export type Event = ResponseStreamEvent;
type RawEvent = Extract<Event, { type: 'model' }>;
type Done = Extract<Event, { type: 'response_done' }>;

/** The SDK has an event of its own for text alone. Reasoning and arguments stream as the Responses API's own events. */
const RAW_DELTAS: Record<string, Piece['kind'] | undefined> = {
  'response.reasoning_summary_text.delta': 'reasoning',
  'response.reasoning_text.delta': 'reasoning',
  'response.function_call_arguments.delta': 'tool-input',
};

const RAW_TEXT = 'response.output_text.delta';
const FROM_RESPONSES = { rawModelEventSource: 'openai-responses' };

/** Events of the Responses API that come before any content. */
const OPENINGS = /^response\.(?:created|in_progress|(?:output_item|content_part|reasoning_summary_part)\.added)$/;

/** The members of a Chat Completions delta that the SDK puts in the output. */
const IN_OUTPUT = new Set(['role', 'content', 'refusal', 'reasoning', 'tool_calls', 'annotations', 'audio']);

function isEmptyOpening({ type, item, part, response }: Record<string, unknown>): boolean {
  const holder = (item ?? part ?? response ?? {}) as Record<string, { length?: number } | undefined>;
  const isProse = !item || ['message', 'reasoning'].includes(String(holder.type));
  const hasContent = ['content', 'summary', 'text', 'refusal', 'output'].some((name) => holder[name]?.length);
  return OPENINGS.test(String(type)) && isProse && !hasContent;
}

/** Takes a model's events, and gives those that the reader may have. */
export class EventGate {
  /** The provider's last event comes after the SDK's own, and repeats the whole response. */
  hasPassedUnchanged = false;
  /** The provider's other events. They repeat the response, so they go out only if it passes unchanged. */
  readonly #waiting: Event[] = [];
  /** By the id of a piece, the event that carries its text. */
  readonly #carriers = new Map<string, (text: string) => Event[]>();
  /** By the id of a call's item, the id of the call. */
  readonly #callIds = new Map<unknown, string>();
  /** By the id of a call, the event that names it, until its first arguments go out. */
  readonly #announcements = new Map<string, Event>();
  /** The ids of the pieces of each kind, in order. */
  readonly #ids: Record<Piece['kind'], Set<string>> = {
    text: new Set(),
    reasoning: new Set(),
    'tool-input': new Set(),
  };

  /** What raw chunks say that the SDK leaves out of the output, such as `reasoning_content`, by member. */
  readonly #asides = new Map<string, string>();
  /** The raw events of text are written anew beside the SDK's own. */
  #writesRawText = false;

  constructor(private readonly gate: StreamGate) {}

  /** Gives the output that has passed. What only the raw chunks say is judged with it, as reasoning. */
  async judge(output: Item[], judge: (output: Item[]) => Promise<Item[]>): Promise<Item[]> {
    if (this.#asides.size === 0) return judge(output);
    const rawContent = [...this.#asides.values()].map((text) => ({ type: 'reasoning_text' as const, text }));
    const whole: Item[] = [{ type: 'reasoning', content: [], rawContent }, ...output];
    const passed = await judge(whole);
    return passed === whole ? output : passed.slice(passed[0]?.type === 'reasoning' ? 1 : 0);
  }

  /** Rejects on a deny. */
  async write(event: Exclude<Event, Done>): Promise<Event[]> {
    if (this.gate.mode === 'open') {
      if (event.type === 'output_text_delta') await this.gate.write({ kind: 'text', id: '', text: event.delta });
      return [event];
    }
    // With Chat Completions, this one has the first chunk as its provider data.
    if (event.type === 'response_started') return [{ type: event.type }];
    if (event.type === 'model') return this.#writeRaw(event);
    const { delta, providerData, ...others } = event;
    const id = `text ${Reflect.get(others, 'itemId')} ${providerData?.content_index}`;
    this.#writesRawText = providerData?.type === RAW_TEXT;
    const rawTwin = (text: string): Event[] =>
      providerData?.type === RAW_TEXT
        ? [{ type: 'model', event: { ...providerData, delta: text, logprobs: [] }, providerData: FROM_RESPONSES }]
        : [];
    return this.#writePiece({ kind: 'text', id, text: delta }, (text) => [
      { ...others, delta: text },
      ...rawTwin(text),
    ]);
  }

  /** The events that end a response whose output has passed. Rejects if that does not go on from what has gone out. */
  async finish(done: Done, passed: Item[]): Promise<Event[]> {
    const isUnchanged = passed === done.response.output;
    this.hasPassedUnchanged = isUnchanged;
    if (this.gate.mode === 'open' && isUnchanged) return [done];
    const parts = this.#partsOf(passed);
    const rests = await this.gate.restOf(parts, !isUnchanged);
    const deltas = parts.flatMap(({ kind, id }, index): Event[] => {
      const text = rests[index] as string;
      if (this.#carriers.has(id) || kind === 'tool-input') return this.#eventsOf([{ kind, id, text }]);
      return text !== '' && kind === 'text' ? [{ type: 'output_text_delta', delta: text }] : [];
    });
    if (isUnchanged) return [...deltas, ...this.#waiting, done];
    const { usage, requestId } = done.response;
    // The id names the provider's copy of the response as it was. The SDK takes an empty one as none.
    return [...deltas, { type: 'response_done', response: { id: '', requestId, usage, output: passed } } as Done];
  }

  async #writeRaw(raw: RawEvent): Promise<Event[]> {
    const event = isObject(raw.event) ? raw.event : {};
    const { type, item, item_id, delta } = event;
    const kind = RAW_DELTAS[String(type)];
    if (kind && typeof delta === 'string') {
      const id =
        kind === 'reasoning'
          ? `${type} ${item_id} ${event.summary_index ?? event.content_index}`
          : this.#callIds.get(item_id);
      const carrier = (text: string): Event[] => [{ ...raw, event: { ...event, delta: text } }];
      if (id !== undefined) return this.#writePiece({ kind, id, text: delta }, carrier);
    }
    const isNewCall = type === 'response.output_item.added' && isObject(item) && item.type === 'function_call';
    if (isNewCall && !item.arguments) {
      this.#callIds.set(item.id, String(item.call_id));
      this.#announcements.set(String(item.call_id), raw);
      return [];
    }
    if (type === RAW_TEXT && this.#writesRawText) return [];
    if (this.gate.mode === 'gated' && isEmptyOpening(event)) return [raw];
    if (Array.isArray(event.choices)) for (const choice of event.choices) this.#noteAsides(choice);
    this.#waiting.push(raw);
    return /^response\.reasoning_\w*text\.done$/.test(String(type))
      ? this.#eventsOf(await this.gate.endReasoning())
      : [];
  }

  /** The SDK reads only the first choice. */
  #noteAsides({ index, delta }: { index?: number; delta?: object }): void {
    for (const [name, value] of Object.entries(delta ?? {})) {
      if (!value || (!index && IN_OUTPUT.has(name))) continue;
      const key = `${index} ${name}`;
      this.#asides.set(key, (this.#asides.get(key) ?? '') + asText(value));
    }
  }

  async #writePiece(piece: Piece, carrier: (text: string) => Event[]): Promise<Event[]> {
    this.#carriers.set(piece.id, carrier);
    if (piece.text !== '') this.#ids[piece.kind].add(piece.id);
    return this.#eventsOf(await this.gate.write(piece));
  }

  #eventsOf(pieces: Piece[]): Event[] {
    const events: Event[] = [];
    for (const { id, text } of pieces) {
      const [announcement, carrier] = [this.#announcements.get(id), this.#carriers.get(id)];
      this.#announcements.delete(id);
      if (announcement) events.push(announcement);
      if (carrier && text !== '') events.push(...carrier(text));
    }
    return events;
  }

  /** Each part of text or reasoning has the id of the piece that streamed in its place. */
  #partsOf(output: Item[]): Piece[] {
    const named = (kind: Piece['kind'], texts: string[]): Piece[] => {
      const ids = [...this.#ids[kind]];
      return texts.filter(Boolean).map((text, index) => ({ kind, id: ids[index] ?? '', text }));
    };
    const texts = output
      .filter(isAnswer)
      .flatMap(({ content }) => content.map((part) => ('text' in part ? part.text : '')));
    const reasoning = output.flatMap((item) => (item.type === 'reasoning' ? reasoningOf(item) : []));
    const calls = output
      .filter(isCall)
      .map((call): Piece => ({ kind: 'tool-input', id: call.callId, text: call.arguments }));
    return [...named('reasoning', reasoning), ...named('text', texts), ...calls];
  }
}

/** The reasoning itself, where a model gives it, and then its summary. */
function reasoningOf({ content, rawContent, providerData }: Extract<Item, { type: 'reasoning' }>): string[] {
  const parts: { text?: string }[] = [...(rawContent ?? providerData?.content ?? []), ...content];
  return parts.map(({ text = '' }) => text);
}
