import type { Arrival, Refusal } from '../pipeline/contracts.js';
import { type Deferred, deferred } from '../support/deadline.js';

/** A group of this size goes at once. With larger ones, senders and threads would wait for each other (measured). */
const FULL_BYTES = 64 * 1024;
const FULL_REQUESTS = 16;

export interface Waiting {
  arrival: Arrival;
  answer: Deferred<Refusal[]>;
}

/**
 * Gathers the small requests of one turn of the event loop. They then share one write to the spool and one message to a
 * thread, and are admitted in one loop, while its code is in the processor's cache.
 */
export class ArrivalGroups {
  #group: Waiting[] = [];
  #bytes = 0;
  #isScheduled = false;

  /** `take` must settle every answer. */
  constructor(private readonly take: (group: Waiting[]) => void) {}

  /** What is large, or of unknown size, is taken before this returns. */
  add(arrival: Arrival): Promise<Refusal[]> {
    const answer = deferred<Refusal[]>();
    this.#group.push({ arrival, answer });
    this.#bytes += arrival.encoded?.body.length ?? FULL_BYTES;
    if (this.#bytes >= FULL_BYTES || this.#group.length >= FULL_REQUESTS) this.#handOver();
    else if (!this.#isScheduled) {
      this.#isScheduled = true;
      setImmediate(this.#endTurn);
    }
    return answer.promise;
  }

  readonly #endTurn = (): void => {
    this.#isScheduled = false;
    if (this.#group.length > 0) this.#handOver();
  };

  #handOver(): void {
    const group = this.#group;
    this.#group = [];
    this.#bytes = 0;
    this.take(group);
  }
}
