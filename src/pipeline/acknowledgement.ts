import { idsIn } from '../formats/avro.js';
import type { EncodedBatch } from '../formats/encoded-batch.js';
import { ignore } from '../support/errors.js';
import type { Route } from './route.js';
import type { WaitUntilSafe } from './spool/spool.js';

/**
 * Awaiting it waits for fsync or, with `directory: false`, for the destinations. It does nothing until it is awaited,
 * so ignoring it costs no fsync and leaves no unhandled rejection. When it is awaited makes no difference to its answer.
 */
export class Acknowledgement<Result = void> implements PromiseLike<Result> {
  #promise: Promise<Result> | undefined;

  constructor(private readonly wait: () => Promise<Result>) {}

  static refused(error: unknown): Acknowledgement<never> {
    return new Acknowledgement(() => Promise.reject(error));
  }

  // biome-ignore lint/suspicious/noThenProperty: being awaitable is its purpose
  then<Done = Result, Failed = never>(
    done?: ((result: Result) => Done | PromiseLike<Done>) | null,
    failed?: ((error: unknown) => Failed | PromiseLike<Failed>) | null,
  ): Promise<Done | Failed> {
    this.#promise ??= this.wait();
    return this.#promise.then(done, failed);
  }
}

/** An entry that will never reach some destination, and is in no file. It is counted and logged already. */
export interface Loss {
  id: string;
  reason: string;
}

/** Waits until some entries are safe or lost for good, and gives the lost ones. It rejects if neither is known. */
export type WaitForLosses = () => Promise<Loss[]>;

// The functions below stand apart from their callers, so that their closures keep no entries in memory during the wait.

export function waitForAll(...waits: (WaitForLosses | undefined)[]): WaitForLosses {
  const given = waits.filter((wait) => wait !== undefined);
  if (given.length === 1) return given[0] as WaitForLosses;
  return async () => (await Promise.all(given.map((wait) => wait()))).flat();
}

export function rejectingOnLoss(wait: WaitForLosses | undefined): () => Promise<void> {
  return async () => {
    const [loss] = (await wait?.()) ?? [];
    if (loss) throw new Error(`the record is lost: ${loss.reason}`);
  };
}

export function ignoringFailure(wait: WaitUntilSafe): WaitForLosses {
  return async () => {
    await wait().catch(ignore);
    return [];
  };
}

/** For a spool in memory. `records` is the batch that was appended. */
export function waitForDestinations({ deliveries }: Route, wait: WaitUntilSafe, records: EncodedBatch): WaitForLosses {
  return async () => {
    for (const delivery of deliveries) delivery.hurry();
    const refusals = await wait();
    const ids = refusals.length > 0 ? idsIn(records) : [];
    return refusals.map(({ index, reason }) => ({ id: ids[index] as string, reason }));
  };
}
