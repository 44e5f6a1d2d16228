/** Lets slow reads overlap, while their results keep their order and their memory a bound. */
import { ignore } from './errors.js';

const MOST_BYTES = 32 * 2 ** 20;

/**
 * Calls `start` for up to `most` items before their turn, and gives what it returned, in order. `bytesOf` says how
 * much memory an item takes once it is started.
 */
export async function* lookAhead<Item, Started extends object>(
  items: AsyncIterable<Item> | Iterable<Item>,
  most: number,
  start: (item: Item) => Started,
  bytesOf: (item: Item) => number = () => 0,
): AsyncGenerator<Awaited<Started>> {
  const waiting: { started: Started; bytes: number }[] = [];
  let held = 0;
  const takeFirst = (): Started => {
    const { started, bytes } = waiting.shift() as (typeof waiting)[number];
    held -= bytes;
    return started;
  };
  // If the items end in an error, those before it still have their turn.
  let failure: { error: unknown } | undefined;
  async function* untilFailure(): AsyncGenerator<Item> {
    try {
      yield* items;
    } catch (error) {
      failure = { error };
    }
  }
  try {
    for await (const item of untilFailure()) {
      const bytes = bytesOf(item);
      while (waiting.length >= most || (waiting.length > 0 && held + bytes > MOST_BYTES)) yield takeFirst();
      const started = start(item);
      if (started instanceof Promise) started.catch(ignore);
      waiting.push({ started, bytes });
      held += bytes;
    }
    while (waiting.length > 0) yield takeFirst();
    if (failure) throw failure.error;
  } finally {
    // Nothing is still under way when the caller goes on, and perhaps gives up a lock.
    await Promise.allSettled(waiting.map(({ started }) => started));
  }
}

/** Runs `work` on each item, up to `most` at a time. It rejects on the first failure. */
export async function forEachAtOnce<Item>(
  items: AsyncIterable<Item> | Iterable<Item>,
  most: number,
  work: (item: Item) => Promise<unknown>,
  bytesOf?: (item: Item) => number,
): Promise<void> {
  for await (const _ of lookAhead(items, most, work, bytesOf));
}

/** The same items, with the work for the first one begun now. */
export function begun<Item>(items: AsyncGenerator<Item>): AsyncIterable<Item> {
  const first = items.next();
  first.catch(ignore);
  return {
    async *[Symbol.asyncIterator]() {
      const { done, value } = await first;
      if (done) return;
      yield value;
      yield* items;
    },
  };
}
