import { decodeEntries, idsIn } from '../formats/avro.js';
import { unpackJson } from '../formats/encoded-batch.js';
import type { Loss } from '../pipeline/acknowledgement.js';
import { type AdmittedArrival, admitAsBytes, admitAsObjects, type EncodedItems } from '../pipeline/admit/arrival.js';
import type { Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Arrival, Batch, Intake, Refusal } from '../pipeline/contracts.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/spool/spool.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { LogCode } from '../support/log-codes.js';
import type { AdmitPool } from './admit-pool.js';

const DROPPED_EVENTS =
  'a sender dropped that many events of a span with records, and each may have been one: raise its limit on events';

export interface IntakeOptions {
  /** Names the sender in the log, such as `receiver "otlp"`. */
  name: string;
  /** Its id, if it is a receiver. */
  receiver?: string;
  sanitizer: Sanitizer;
  pipelines: readonly Pipeline[];
  log: Log;
  pool?: AdmitPool;
  /** For the receiver's own state. */
  directory?: string | undefined;
  /** Tells of each refusal, in place of the log, which counts repeats instead of writing them. */
  reportRefusal?(place: string, reason: string): void;
}

type Admitted = AdmittedArrival<Batch | EncodedItems>;

/** An arrival that is in the spools, and may not be safe yet. It holds none of the entries as objects. */
interface Spooled {
  /** Gives the id of each entry. */
  ids(): string[];
  origins: number[];
  malformed: Refusal[];
  acknowledgements: PromiseLike<Loss[]>[];
}

function idsOf(items: Admitted['items']): () => string[] {
  if ('records' in items) return idsIn.bind(undefined, items.records);
  const ids = items.entries.map(({ id }) => id);
  return () => ids;
}

const decoded = ({ records, spans }: EncodedItems): Batch => ({
  entries: decodeEntries(records),
  spans: unpackJson(spans),
});

/** The way into some pipelines for one receiver, or for `ship`. It sanitizes once, for all of them. */
export class PipelineIntake implements Intake {
  readonly counts = { accepted: 0, refused: 0, deferred: 0 };
  readonly discarded = { logs: 0, metrics: 0 };
  readonly directory: string | undefined;
  readonly #takesSpans: boolean;
  readonly #readsEntries: boolean;

  constructor(private readonly options: IntakeOptions) {
    this.directory = options.directory;
    this.#takesSpans = options.pipelines.some(({ takesSpans }) => takesSpans);
    this.#readsEntries = options.pipelines.some(({ readsEntries }) => readsEntries);
  }

  /** Not `async`, so that nothing of the arrival stays in memory while the acknowledgement is awaited. */
  accept(arrival: Arrival): Promise<Refusal[]> {
    try {
      this.#checkRoom();
      const onThread = this.options.pool?.tryAdmit(arrival, this.#takesSpans);
      if (!onThread) return this.#take(this.#admit(arrival), arrival);
      // If the request is at fault, this thread meets the same error, and the receiver gets it as it was thrown.
      return onThread.catch(() => this.#admit(arrival)).then((admitted) => this.#takeIfRoom(admitted, arrival));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** As `accept`, for a caller that acknowledges to nobody, and so need not wait for each fsync. Throws `SpoolUnavailable`. */
  acceptWithoutWaiting(arrival: Arrival): void {
    this.#checkRoom();
    this.#count(this.#spool(this.#admit(arrival)), arrival.placeOf);
  }

  refuse(place: string, reason: string): void {
    const { name, receiver, pipelines, log, reportRefusal } = this.options;
    this.counts.refused++;
    for (const pipeline of pipelines) pipeline.countRefusal();
    if (reportRefusal) reportRefusal(place, reason);
    else
      log.write('error', 'input_refused', `${name} refused ${place}: ${reason}`, {
        receiver,
        place,
        cause: reason,
        count: 1,
      });
  }

  lose(count: number, cause: string): void {
    const { name, receiver, pipelines, log } = this.options;
    for (const pipeline of pipelines) pipeline.countDrops(count);
    log.write('error', 'input_lost', `${name} missed ${count} records: ${cause}`, { receiver, count, cause });
  }

  discard(kind: 'logs' | 'metrics', count: number): void {
    this.discarded[kind] += count;
  }

  readsAttribute(key: string): boolean {
    return this.options.sanitizer.readsAttribute(key);
  }

  warn(message: string, code: LogCode = 'receiver_message'): void {
    const { name, receiver, log } = this.options;
    log.write('warn', code, `${name}: ${message}`, { receiver, cause: message });
  }

  stall(): void {
    for (const { watch } of this.options.pipelines) watch?.delay();
  }

  /** Otherwise each retry for a full pipeline would give the others a duplicate. */
  #checkRoom(): void {
    this.#deferringIfUnavailable(() => {
      for (const pipeline of this.options.pipelines) pipeline.checkRoom();
    });
  }

  #admit(arrival: Arrival): Admitted {
    const { sanitizer, pool } = this.options;
    const began = performance.now();
    const admitted = (this.#readsEntries ? admitAsObjects : admitAsBytes)(sanitizer, arrival, this.#takesSpans);
    pool?.noteOwnWork(arrival, performance.now() - began);
    return admitted;
  }

  #takeIfRoom(admitted: Admitted, arrival: Arrival): Promise<Refusal[]> {
    this.#checkRoom();
    return this.#take(admitted, arrival);
  }

  #take(admitted: Admitted, { placeOf, noteEmptyCarriers }: Arrival): Promise<Refusal[]> {
    noteEmptyCarriers?.(admitted.remainder.emptyCarriers);
    return this.#acknowledged(this.#spool(admitted), placeOf);
  }

  #spool({ items, remainder: { origins, notices, malformed, droppedEvents } }: Admitted): Spooled {
    const { pipelines } = this.options;
    let batch = 'records' in items ? undefined : items;
    const offerTo = (pipeline: Pipeline): PromiseLike<Loss[]> => {
      if ('records' in items && !pipeline.readsEntries) return pipeline.acceptEncoded(items);
      batch ??= decoded(items as EncodedItems);
      return pipeline.accept(batch.entries, batch.spans);
    };
    // A full disk shows only when an append fails, so the pipeline that failed last is tried first.
    const inOrder = pipelines.toSorted((a, b) => Math.sign(b.failedAt - a.failedAt) || 0);
    const acknowledgements = this.#deferringIfUnavailable(() => inOrder.map(offerTo));
    for (const { watch } of pipelines) watch?.forward(notices);
    if (droppedEvents > 0) this.lose(droppedEvents, DROPPED_EVENTS);
    return { ids: idsOf(items), origins, malformed, acknowledgements };
  }

  #deferringIfUnavailable<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      if (error instanceof SpoolUnavailable) this.#defer(error);
      throw error;
    }
  }

  async #acknowledged(spooled: Spooled, placeOf: Arrival['placeOf']): Promise<Refusal[]> {
    let losses: Loss[];
    try {
      losses = ([] as Loss[]).concat(...(await Promise.all(spooled.acknowledgements)));
    } catch (error) {
      this.#defer(error);
      throw error;
    }
    this.#count(spooled, placeOf);
    const { ids, origins, malformed } = spooled;
    if (losses.length === 0) return malformed;
    // The sender gets a final answer for these. If it were told to try again, it would bring them for ever.
    const reasons = new Map(losses.map(({ id, reason }) => [id, reason]));
    const lost = ids().flatMap((id, at) =>
      reasons.has(id) ? [{ index: origins[at] as number, reason: `it is lost: ${reasons.get(id)}` }] : [],
    );
    return [...malformed, ...lost].sort((a, b) => a.index - b.index);
  }

  #count({ origins, malformed }: Spooled, placeOf: Arrival['placeOf']): void {
    this.counts.accepted += origins.length;
    for (const { index, reason } of malformed) this.refuse(placeOf?.(index) ?? `item ${index + 1}`, reason);
  }

  #defer(error: unknown): void {
    const { name, receiver, log } = this.options;
    this.counts.deferred++;
    this.stall();
    const cause = messageOf(error);
    log.write('warn', 'input_deferred', `${name} takes nothing for now: ${cause}`, { receiver, cause });
  }
}
