import type { ResponseStreamEvent } from '@openai/agents';
import { isObject } from '../../record/json.js';
import type { Piece, StreamGate } from '../streaming/stream-gate.js';
import { type Item, isAnswer, isCall } from './items.js';

type Event = ResponseStreamEvent;
type RawEvent = Extract<Event, { type: 'model' }>;
type Done = Extract<Event, { type: 'response_done' }>;

/** The SDK has an event of its own for text alone. Reasoning and arguments stream as the Responses API's own events. */
const RAW_DELTAS: Record<string, Piece['kind'] | undefined> = {
  'response.reasoning_summary_text.delta': 'reasoning',
  'response.reasoning_text.delta': 'reasoning',
  'response.function_call_arguments.delta': 'tool-input',
};

/** Takes a model's events, and gives those that the reader may have. */
class EventGate {
  /** The provider's last event comes after the SDK's own, and repeats the whole response. */
  hasPassedUnchanged = false;
  /** The provider's other events. They repeat the response, so they go out only if it passes unchanged. */
  readonly #waiting: Event[] = [];
  /** By the id of a piece, the event that carries its text. */
  readonly #carriers = new Map<string, (text: string) => Event>();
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

  constructor(private readonly gate: StreamGate) {}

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
    return this.#writePiece({ kind: 'text', id, text: delta }, (text) => ({ ...others, delta: text }));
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
      const carrier = (text: string): Event => ({ ...raw, event: { ...event, delta: text } });
      if (id !== undefined) return this.#writePiece({ kind, id, text: delta }, carrier);
    }
    const isNewCall = type === 'response.output_item.added' && isObject(item) && item.type === 'function_call';
    if (isNewCall && !item.arguments) {
      this.#callIds.set(item.id, String(item.call_id));
      this.#announcements.set(String(item.call_id), raw);
      return [];
    }
    this.#waiting.push(raw);
    return /^response\.reasoning_\w*text\.done$/.test(String(type))
      ? this.#eventsOf(await this.gate.endReasoning())
      : [];
  }

  async #writePiece(piece: Piece, carrier: (text: string) => Event): Promise<Event[]> {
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
      if (carrier && text !== '') events.push(carrier(text));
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

/** A model's events as its reader may have them. `judge` gives the output that has passed. */
export async function* guardEvents(
  events: AsyncIterable<Event>,
  gate: StreamGate,
  judge: (output: Item[]) => Promise<Item[]>,
): AsyncGenerator<Event> {
  const eventGate = new EventGate(gate);
  let hasVerdict = false;
  const denied = (error: unknown): never => {
    hasVerdict = true;
    throw error;
  };
  try {
    for await (const event of events) {
      if (event.type === 'response_done') {
        hasVerdict = true;
        yield* await eventGate.finish(event, await judge(event.response.output));
      } else if (!hasVerdict) {
        for (const released of await eventGate.write(event).catch(denied)) yield released;
      } else if (eventGate.hasPassedUnchanged) yield event;
    }
    if (!hasVerdict && gate.hasWithheld) await gate.refuseIncomplete().catch(denied);
  } finally {
    if (!hasVerdict) await gate.abandon();
  }
}
