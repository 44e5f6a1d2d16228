import type { Entry } from '../../record/types.js';

const REMEMBERED_IDS = 1000;
/** No burst gets this far ahead. A time that does is of a clock that has since been set back. */
const LONGEST_LEAD_MS = 3_600_000;

/**
 * A host that fails before it has a session gives a record with no number, and two such records can be alike in every
 * member. Readers tell them from a duplicate by `observed_at`, so two that come within one millisecond must not share it.
 */
export class FailureTimes {
  /** How many times it has given out. */
  given = 0;
  /** By entry id, the last time that was given out. */
  readonly #last = new Map<string, number>();

  makeDistinct(entry: Entry): void {
    const now = Date.parse(entry.observed_at);
    const next = (this.#last.get(entry.id) ?? 0) + 1;
    const time = next > now && next - now < LONGEST_LEAD_MS ? next : now;
    this.given++;
    this.#last.delete(entry.id);
    this.#last.set(entry.id, time);
    if (this.#last.size > REMEMBERED_IDS) this.#last.delete(this.#last.keys().next().value as string);
    entry.observed_at = new Date(time).toISOString();
  }
}
