import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { LAST_WORD_MS } from '../intercept/emission.js';
import { milliseconds } from '../support/config.js';
import { Cancelled, LimitExceeded } from './errors.js';

/** Of one run. Recalled steps count towards none of them. */
export const limitsSchema = z.strictObject({
  /** By default only enough to end a loop that never does, before its transcript fills the memory. */
  steps: z.int().nonnegative().default(1_000_000),
  tokens: z.int().nonnegative().optional(),
  timeMs: milliseconds.optional(),
});

/** A run whose steps never wait lets the rest of the process have a turn this often. */
const SLICE_MS = 10;

/** What a run has spent, and whether it has been stopped. The first cause to stop it is the run's error. */
export class Budget {
  steps = 0;
  tokens = 0;
  readonly #stop = new AbortController();
  readonly signal: AbortSignal = this.#stop.signal;
  readonly #afterGrace = new AbortController();
  /** Aborts a little after `signal`, with its reason. It is for work that keeps a finished action from being lost. */
  readonly graceSignal: AbortSignal = this.#afterGrace.signal;
  #graceTimer: NodeJS.Timeout | undefined;
  readonly #waiting = new Set<(cause: unknown) => void>();
  readonly #timer: NodeJS.Timeout | undefined;
  readonly #began = performance.now();
  #sliceEnds = this.#began + SLICE_MS;

  constructor(
    private readonly limits: z.output<typeof limitsSchema>,
    private readonly cancel: AbortSignal | undefined,
  ) {
    // Each parallel branch may wait on it.
    setMaxListeners(0, this.signal, this.graceSignal);
    const { timeMs } = limits;
    if (timeMs) this.#timer = setTimeout(() => this.stop(new LimitExceeded('timeMs', timeMs)), timeMs);
    if (cancel?.aborted) this.#cancelled();
    cancel?.addEventListener('abort', this.#cancelled);
  }

  stop(cause: unknown): void {
    this.#stop.abort(cause);
    this.#graceTimer ??= setTimeout(() => this.#afterGrace.abort(this.signal.reason), LAST_WORD_MS);
    for (const reject of this.#waiting) reject(this.signal.reason);
  }

  /** Settles as `work` does, unless the run stops first. A participant may ignore its signal. */
  race<Result>(work: Result | PromiseLike<Result>): Result | Promise<Result> {
    if (typeof (work as PromiseLike<Result> | undefined)?.then !== 'function') return work as Result;
    return new Promise((resolve, reject) => {
      this.#waiting.add(reject);
      Promise.resolve(work)
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
      if (this.signal.aborted) reject(this.signal.reason);
    });
  }

  /** Gives a promise to await when the run has had the process for long enough. */
  pause(): Promise<void> | undefined {
    if (performance.now() < this.#sliceEnds) return undefined;
    return nextTurn().then(() => {
      this.#sliceEnds = performance.now() + SLICE_MS;
    });
  }

  beginStep(): void {
    const { steps, timeMs = Infinity } = this.limits;
    if (performance.now() - this.#began >= timeMs) this.stop(new LimitExceeded('timeMs', timeMs));
    this.signal.throwIfAborted();
    if (this.steps >= steps) throw new LimitExceeded('steps', steps);
    this.steps++;
  }

  /** The call that crosses the limit is already paid for, so it is the next one that is refused. */
  beginModelCall(): void {
    const { tokens = Infinity } = this.limits;
    this.signal.throwIfAborted();
    if (this.tokens >= tokens) throw new LimitExceeded('tokens', tokens);
  }

  close(): void {
    clearTimeout(this.#timer);
    clearTimeout(this.#graceTimer);
    this.cancel?.removeEventListener('abort', this.#cancelled);
  }

  readonly #cancelled = (): void => this.stop(new Cancelled());
}
