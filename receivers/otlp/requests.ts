import type { EncodedArrival, Intake, Refusal } from '../../src/pipeline/contracts.js';
import type { Facts } from '../../src/record/types.js';
import { TimedOut, within } from '../../src/support/deadline.js';
import { typeOf } from '../../src/support/errors.js';
import { DECODERS, decodeArrival } from './arrival.js';
import { BodyBudget } from './body-budget.js';
import type { OtlpReceiverConfig } from './config.js';
import type { PartialSuccess, Signal } from './encodings.js';
import { HttpError } from './http-error.js';
import type { Senders } from './senders.js';

/** The cause may name paths and brokers, so it stays in the log. */
const UNAVAILABLE = 'the collector cannot keep records now: try again';

type Outcome = Promise<PartialSuccess | undefined>;

function unavailable(error: unknown): never {
  if (error instanceof HttpError) throw error;
  throw new HttpError(503, error instanceof TimedOut ? 'the records were not safe in time: try again' : UNAVAILABLE);
}

function partialSuccessOf(refusals: readonly Refusal[], noun: string, discarded: number): PartialSuccess | undefined {
  const [first] = refusals;
  const reasons: string[] = [];
  if (first) reasons.push(`${noun} ${first.index + 1}: ${first.reason}`);
  if (discarded > 0) reasons.push('log records that are no agent_hooks.interception event are discarded');
  const rejected = new Set(refusals.map(({ index }) => index)).size + discarded;
  return rejected > 0 ? { rejected, errorMessage: reasons.join('; ') } : undefined;
}

/** All that happens to a request whichever protocol brought it. */
export class Requests {
  readonly bodies: BodyBudget;
  readonly #isRead = (key: string): boolean => this.intake.readsAttribute(key);

  constructor(
    readonly config: OtlpReceiverConfig,
    private readonly intake: Intake,
    /** Replaced when the tokens are reloaded. */
    public senders: Senders,
  ) {
    this.bodies = new BodyBudget(config.maxBodyBytes, config.timeoutMs / 6);
  }

  /** Resolves when the records are safe, and throws or rejects with `HttpError`. It does not hold the body meanwhile. */
  take(signal: Signal, format: EncodedArrival['format'], body: Buffer, boundFacts: Facts): Outcome {
    if (signal === 'metrics') return Promise.resolve(this.#discardMetrics(DECODERS[format].countDataPoints(body)));
    const encoded = { signal, format, body };
    const noun = signal === 'traces' ? 'span' : 'log record';
    const seen = { foreignLogs: 0 };
    const arrival = decodeArrival(encoded, this.#isRead);
    arrival.encoded = encoded;
    arrival.boundFacts = boundFacts;
    arrival.placeOf = placeIn(noun);
    arrival.noteEmptyCarriers = noteIn(seen);
    return this.#acknowledge(this.intake.accept(arrival), noun, seen);
  }

  /** Counts and logs a request that failed, and gives the answer for it. */
  fail(thrown: unknown, clientAddress: string | undefined): HttpError {
    const error =
      thrown instanceof HttpError ? thrown : new HttpError(500, `the request could not be handled (${typeOf(thrown)})`);
    const place = `a request from ${clientAddress ?? 'a client'}`;
    if (error.status !== 503) this.intake.refuse(place, error.message);
    // The intake has logged its own cause.
    else if (error.message !== UNAVAILABLE) this.intake.warn(`sent back ${place}: ${error.message}`, 'input_deferred');
    return error;
  }

  async #acknowledge(accepted: Promise<readonly Refusal[]>, noun: string, seen: { foreignLogs: number }): Outcome {
    const refusals = await within(accepted, this.config.timeoutMs).catch(unavailable);
    this.intake.discard('logs', seen.foreignLogs);
    return partialSuccessOf(refusals, noun, seen.foreignLogs);
  }

  #discardMetrics(rejected: number): PartialSuccess | undefined {
    this.intake.discard('metrics', rejected);
    const errorMessage = 'metrics are discarded: send them elsewhere, or set OTEL_METRICS_EXPORTER=none';
    return rejected > 0 ? { rejected, errorMessage } : undefined;
  }
}

// These two stand apart from `take`, so that their closures do not hold the body.

const placeIn =
  (noun: string) =>
  (index: number): string =>
    `${noun} ${index + 1} of a request`;

const noteIn =
  (seen: { foreignLogs: number }) =>
  (count: number): void => {
    seen.foreignLogs = count;
  };
