import { ApprovalPending } from '../intercept/errors.js';
import { isError } from '../support/errors.js';
import type { Budget } from './budget.js';

/**
 * Gives the results of work that runs at once. A failure stops the run, and so the rest. A wait for an approval does not:
 * the rest goes as far as it can, and then this rejects with one `ApprovalPending` for all that waits.
 */
export async function allOrWaiting<Result>(work: Promise<Result>[], budget: Budget): Promise<Result[]> {
  const stopOnFailure = (error: unknown): never => {
    if (!isError(error, ApprovalPending)) budget.stop(error);
    throw error;
  };
  const settled = await Promise.allSettled(work.map((each) => each.catch(stopOnFailure)));
  const errors: unknown[] = settled.flatMap((each) => (each.status === 'rejected' ? [each.reason] : []));
  if (errors.length === 0) return Promise.all(work);
  budget.signal.throwIfAborted();
  const waits = errors as [ApprovalPending, ...ApprovalPending[]];
  const ids = waits.flatMap((wait) => wait.ids);
  throw new ApprovalPending(waits[0].record, ids);
}
