import type { StreamGate } from '../streaming/stream-gate.js';
import { type Event, EventGate } from './event-gate.js';
import type { Item } from './items.js';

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
        yield* await eventGate.finish(event, await eventGate.judge(event.response.output, judge));
      } else if (!hasVerdict) {
        for (const released of await eventGate.write(event).catch(denied)) yield released;
      } else if (eventGate.hasPassedUnchanged) yield event;
    }
    if (!hasVerdict && gate.hasWithheld) await gate.refuseIncomplete().catch(denied);
  } finally {
    if (!hasVerdict) await gate.abandon();
  }
}
