import type { Loss } from '../pipeline/acknowledgement.js';
import { type AdmittedArrival, admitAsBytes, admitAsObjects, type Remainder } from '../pipeline/admit/arrival.js';
import { type AdmittedItems, asObjects, idsOf, joined } from '../pipeline/admit/items.js';
import { admitNotices } from '../pipeline/admit/received-notices.js';
import type { Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Arrival, Batch, Intake, Offsets, Refusal } from '../pipeline/contracts.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/spool/spool.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { LogCode } from '../support/log-codes.js';
import type { AdmitPool } from './admit-pool.js';
import { ArrivalGroups, type Waiting } from './arrival-groups.js';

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

type Admitted = AdmittedArrival<AdmittedItems>;

interface Unspooled extends Pick<Waiting, 'answer'> {
  admitted: Admitted;
  placeOf: Arrival['placeOf'];
  offsets: Offsets | undefined;
}

/** What is needed to answer a sender once its entries are safe. It holds neither the request nor entries as objects. */
interface Unanswered extends Pick<Waiting, 'answer'> {
  /** Gives the id of each entry. */
  ids(): string[];
  remainder: Remainder;
  placeOf: Arrival['placeOf'];
}

function withoutItems({ admitted: { items, remainder }, answer, placeOf }: Unspooled): Unanswered {
  return { answer, ids: idsOf(items), remainder, placeOf };
}

/** The sender gets a final answer for lost entries. If it were told to try again, it would bring them for ever. */
function refusalsOf({ ids, remainder: { origins, malformed } }: Unanswered, losses: readonly Loss[]): Refusal[] {
  if (losses.length === 0) return malformed;
  const reasons = new Map(losses.map(({ id, reason }) => [id, reason]));
  const lost = ids().flatMap((id, at) =>
    reasons.has(id) ? [{ index: origins[at] as number, reason: `it is lost: ${reasons.get(id)}` }] : [],
  );
  return [...malformed, ...lost].sort((a, b) => a.index - b.index);
}

/** The way into some pipelines for one receiver, or for `ship`. It sanitizes once, for all of them. */
export class PipelineIntake implements Intake {
  readonly counts = { accepted: 0, refused: 0, deferred: 0 };
  readonly discarded = { logs: 0, metrics: 0 };
  readonly directory: string | undefined;
  readonly #takesSpans: boolean;
  readonly #readsEntries: boolean;
  readonly #joinsArrivals: boolean;
  readonly #groups = new ArrivalGroups((group) => this.#takeGroup(group));

  constructor(private readonly options: IntakeOptions) {
    this.directory = options.directory;
    this.#takesSpans = options.pipelines.some(({ takesSpans }) => takesSpans);
    this.#readsEntries = options.pipelines.some(({ readsEntries }) => readsEntries);
    this.#joinsArrivals = options.pipelines.every(({ takesBatchWhole }) => takesBatchWhole);
  }

  accept(arrival: Arrival): Promise<Refusal[]> {
    return this.#groups.add(arrival);
  }

  /** As `accept`, for a caller that acknowledges to nobody, and so need not wait for each fsync. Throws `SpoolUnavailable`. */
  acceptWithoutWaiting(arrival: Arrival, fromThread?: Admitted): void {
    try {
      this.#checkRoom();
      const admitted = fromThread ?? this.#admit(arrival);
      this.#spool([admitted]);
      this.#count(admitted.remainder, arrival.placeOf);
    } catch (error) {
      if (error instanceof SpoolUnavailable) this.#defer(error);
      throw error;
    }
  }

  async storedOffsets(names: readonly string[]): Promise<Offsets> {
    const answers = await Promise.all(this.options.pipelines.flatMap((pipeline) => pipeline.storedOffsets(names)));
    const lowest = (at: number): number => Math.min(...answers.map((offsets) => offsets[at] as number));
    return new Map(answers.length > 0 ? names.map((name, at) => [name, lowest(at)]) : []);
  }

  refuse(place: string, reason: string): void {
    const { name, receiver, pipelines, log, reportRefusal } = this.options;
    this.counts.refused++;
    for (const pipeline of pipelines) pipeline.countRefusal();
    for (const { watch } of pipelines) watch?.noteSharedLoss('refused', 1, pipelines);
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
    for (const { watch } of pipelines) watch?.noteSharedLoss('dropped', count, pipelines);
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

  #takeGroup(group: Waiting[]): void {
    const arrivals = group.map(({ arrival }) => arrival);
    const { pool } = this.options;
    const onThread = pool?.tryAdmit(arrivals, this.#takesSpans);
    if (onThread) {
      void onThread.then((fromThread) => this.#spoolGroup(group, fromThread));
      return;
    }
    const began = performance.now();
    this.#spoolGroup(group, []);
    pool?.noteOwnWork(arrivals, performance.now() - began);
  }

  #spoolGroup(group: Waiting[], fromThread: readonly (Admitted | undefined)[]): void {
    const all: Unspooled[] = [];
    for (const [at, { arrival, answer }] of group.entries()) {
      try {
        this.#checkRoom();
        // If a thread failed on the request, this one meets the same error, and the receiver gets it as it was thrown.
        const admitted = fromThread[at] ?? this.#admit(arrival);
        arrival.noteEmptyCarriers?.(admitted.remainder.emptyCarriers);
        all.push({ admitted, answer, placeOf: arrival.placeOf, offsets: arrival.offsets });
      } catch (error) {
        this.#reject(answer, error);
      }
    }
    if (!this.#joinsArrivals) for (const one of all) this.#spoolAndAnswer([one]);
    else if (all.length > 0) this.#spoolAndAnswer(all);
  }

  /** Not `async`, so that no entry stays in memory as an object while the acknowledgement is awaited. */
  #spoolAndAnswer(all: readonly Unspooled[]): void {
    try {
      this.#checkRoom();
      const acknowledgements = this.#spool(all.map(({ admitted }) => admitted));
      for (const { offsets } of all) if (offsets) for (const pipeline of this.options.pipelines) pipeline.mark(offsets);
      void this.#answerWhenSafe(all.map(withoutItems), acknowledgements);
    } catch (error) {
      for (const { answer } of all) this.#reject(answer, error);
    }
  }

  #reject(answer: Waiting['answer'], error: unknown): void {
    if (error instanceof SpoolUnavailable) this.#defer(error);
    answer.reject(error);
  }

  /** Otherwise each retry for a full pipeline would give the others a duplicate. */
  #checkRoom(): void {
    for (const pipeline of this.options.pipelines) pipeline.checkRoom();
  }

  #admit(arrival: Arrival): Admitted {
    const admit = this.#readsEntries ? admitAsObjects : admitAsBytes;
    return admit(this.options.sanitizer, arrival, this.#takesSpans);
  }

  /** Gives each pipeline's acknowledgement. Throws `SpoolUnavailable`. */
  #spool(all: readonly Admitted[]): PromiseLike<Loss[]>[] {
    const { pipelines } = this.options;
    const items = joined(all.map(({ items }) => items));
    let batch: Batch | undefined;
    const offerTo = (pipeline: Pipeline): PromiseLike<Loss[]> => {
      if ('records' in items && !pipeline.readsEntries) return pipeline.acceptEncoded(items);
      batch ??= asObjects(items);
      return pipeline.accept(batch.entries, batch.spans);
    };
    // A full disk shows only when an append fails, so the pipeline that failed last is tried first.
    const acknowledgements = pipelines.toSorted((a, b) => Math.sign(b.failedAt - a.failedAt) || 0).map(offerTo);
    for (const { remainder } of all) {
      const notices = admitNotices(remainder);
      for (const { watch } of pipelines) watch?.forward(notices);
      if (remainder.droppedEvents > 0) this.lose(remainder.droppedEvents, DROPPED_EVENTS);
    }
    return acknowledgements;
  }

  async #answerWhenSafe(all: readonly Unanswered[], acknowledgements: PromiseLike<Loss[]>[]): Promise<void> {
    try {
      const losses = (await Promise.all(acknowledgements)).flat();
      for (const unanswered of all) {
        this.#count(unanswered.remainder, unanswered.placeOf);
        unanswered.answer.resolve(refusalsOf(unanswered, losses));
      }
    } catch (error) {
      for (const { answer } of all) {
        this.#defer(error);
        answer.reject(error);
      }
    }
  }

  #count({ origins, malformed }: Remainder, placeOf: Arrival['placeOf']): void {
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
