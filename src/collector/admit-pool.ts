import { statSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import type { EncodedBatch } from '../formats/encoded-batch.js';
import type { AdmittedArrival } from '../pipeline/admit/arrival.js';
import type { EncodedItems } from '../pipeline/admit/items.js';
import type { Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Arrival, EncodedArrival } from '../pipeline/contracts.js';
import { Channel } from '../support/channel.js';
import { typeOf } from '../support/errors.js';
import type { Log } from '../support/log.js';

/** Under this size, the wait for a thread costs a sender more than it saves the main thread (measured). */
const LEAST_BYTES = 32 * 1024;
/** A thread has one job in hand and one waiting. Past that the main thread does the work, which slows the senders down. */
const MOST_JOBS = 2;
/** Bounds what all threads hold together. The rest is admitted one request at a time, so its memory does not add up. */
const MOST_WEIGHT = 8 * 2 ** 20;
/** JSON is parsed whole, and so takes several times the memory of protobuf. */
const WEIGHT_OF_A_BYTE = { protobuf: 1, json: 4 } as const;
/** The main thread, which appends and answers, can feed no more than these. */
const MOST_THREADS = 8;
/** Under a limit on memory, the service keeps this much for itself, and needs this much for each thread. */
const MEMORY_BYTES = { service: 400 * 2 ** 20, thread: 64 * 2 ** 20 } as const;
const SCRIPT = new URL('./admit-thread.js', import.meta.url);
/** A thread costs memory and must warm up, so one is added only after a second in which admitting took this long. */
const BUSY = { windowMs: 1000, admittingMs: 350 } as const;

/** A group of requests. Their bodies lie one after the other in `bodies`. */
export interface AdmitJob {
  requests: ((Omit<EncodedArrival, 'body'> | { format: 'lines' }) & Pick<Arrival, 'boundFacts'> & { bytes: number })[];
  bodies: ArrayBuffer;
  takesSpans: boolean;
}

export interface AdmitResult extends AdmittedArrival<EncodedItems> {
  counts: Sanitizer['counts'];
  logged: Parameters<Log['write']>[];
  /** For JSON lines: the line of each record, counted from 1. */
  lines?: number[] | undefined;
}

/** What a thread has made of some JSON lines. Nothing of it is counted or logged before `adopt` is called. */
export interface AdmittedLines {
  lines: number[];
  adopt(): AdmittedArrival<EncodedItems>;
}

/** For each request, its result, or `undefined` if the main thread must admit it. */
type Results<Result> = (Result | undefined)[];

interface Thread {
  worker: Worker;
  channel: Channel<AdmitJob, Results<AdmitResult>>;
  isReady: boolean;
  jobs: number;
}

/** A buffer arrives from another thread as a plain array of bytes. */
function asBuffers({ bytes, count }: EncodedBatch): EncodedBatch {
  return { bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), count };
}

const bytesOf = (arrivals: readonly Arrival[]): number =>
  arrivals.reduce((sum, { encoded }) => sum + (encoded?.body.length ?? Infinity), 0);

function weightOf(arrivals: readonly Arrival[]): number {
  let weight = 0;
  // A thread reads only the encoded request, so it would miss records beside that.
  for (const { encoded, records } of arrivals)
    weight += encoded && !records ? encoded.body.length * WEIGHT_OF_A_BYTE[encoded.format] : Infinity;
  return weight;
}

const suitsAThread = (arrivals: readonly Arrival[]): boolean =>
  bytesOf(arrivals) >= LEAST_BYTES && weightOf(arrivals) <= MOST_WEIGHT;

/** `cores` is how many the threads may keep busy. */
export function threadsThatFit(cores = availableParallelism() - 1): number {
  const spareBytes = (process.constrainedMemory() || Infinity) - MEMORY_BYTES.service;
  return Math.min(MOST_THREADS, cores, Math.floor(spareBytes / MEMORY_BYTES.thread));
}

/** Changes when the package is installed again. */
const installedAt = (): number | undefined => statSync(SCRIPT, { throwIfNoEntry: false })?.ctimeMs;

/** The job has a copy of the bodies, so that they are still here if its thread ends. */
function jobFor(arrivals: readonly Arrival[], takesSpans: boolean): AdmitJob {
  const bodies = Buffer.allocUnsafeSlow(bytesOf(arrivals));
  let at = 0;
  const requests = arrivals.map(({ encoded, boundFacts }) => {
    const { signal, format, body } = encoded as EncodedArrival;
    at += body.copy(bodies, at);
    return { signal, format, boundFacts, bytes: body.length };
  });
  return { requests, bodies: bodies.buffer as ArrayBuffer, takesSpans };
}

/** Threads that admit OTLP requests, or lines of a file, beside the main thread. They only save it time: whatever they fail on, it does itself. */
export class AdmitPool {
  readonly #threads = new Set<Thread>();
  readonly #installedAt = installedAt();
  #mostThreads: number;
  #weight = 0;
  #window = { began: -Infinity, admittingMs: 0 };

  constructor(
    private readonly sanitizer: Sanitizer,
    private readonly log: Log,
    /** So many start at once. By default they start under load, up to one for each core but the main thread's. */
    threads: number | undefined,
  ) {
    this.#mostThreads = threads ?? threadsThatFit();
    for (let left = threads ?? 0; left > 0; left--) this.#addThread();
  }

  get readyThreads(): number {
    return [...this.#threads].filter(({ isReady }) => isReady).length;
  }

  /** Gives `undefined` if the caller should admit them all itself. The result never rejects. */
  tryAdmit(
    arrivals: readonly Arrival[],
    takesSpans: boolean,
  ): Promise<Results<AdmittedArrival<EncodedItems>>> | undefined {
    const weight = weightOf(arrivals);
    if (!suitsAThread(arrivals) || this.#weight + weight > MOST_WEIGHT) return undefined;
    const idlest = this.#idlest();
    const results = idlest && this.#run(idlest, jobFor(arrivals, takesSpans), weight);
    return results?.then((all) => all.map((result) => result && this.#adopt(result)));
  }

  /** How many jobs its threads take at a time. */
  get mostJobs(): number {
    return Math.max(1, MOST_JOBS * this.#threads.size);
  }

  /** As `tryAdmit`, for whole lines of a file. Its result is `undefined` unless they are JSON objects and nothing else. */
  tryAdmitLines(bytes: Buffer): Promise<AdmittedLines | undefined> | undefined {
    const idlest = this.#idlest();
    if (!idlest) return undefined;
    const { buffer: bodies } = new Uint8Array(bytes);
    const job: AdmitJob = { requests: [{ format: 'lines', bytes: bytes.length }], bodies, takesSpans: false };
    return this.#run(idlest, job, 0).then(
      ([result]) => result && { lines: result.lines ?? [], adopt: () => this.#adopt(result) },
    );
  }

  /** Hears how long the main thread took for arrivals that no thread had room for. */
  noteOwnWork(arrivals: readonly Arrival[], tookMs: number): void {
    if (!suitsAThread(arrivals)) return;
    const now = performance.now();
    if (now - this.#window.began >= BUSY.windowMs) {
      const isBusy = this.#window.admittingMs >= (BUSY.admittingMs * (now - this.#window.began)) / BUSY.windowMs;
      if (isBusy && this.#threads.size < this.#mostThreads) this.#addThread();
      this.#window = { began: now, admittingMs: 0 };
    }
    this.#window.admittingMs += tookMs;
  }

  async close(): Promise<void> {
    this.#mostThreads = 0;
    await Promise.all([...this.#threads].map(({ worker }) => worker.terminate()));
  }

  #idlest(): Thread | undefined {
    let idlest: Thread | undefined;
    for (const thread of this.#threads)
      if (thread.isReady && thread.jobs < (idlest?.jobs ?? MOST_JOBS)) idlest = thread;
    return idlest;
  }

  async #run(thread: Thread, job: AdmitJob, weight: number): Promise<Results<AdmitResult>> {
    thread.jobs++;
    this.#weight += weight;
    // A command that waits only for its threads must not end.
    thread.worker.ref();
    const results = await thread.channel.call(job, [job.bodies]).catch(() => []);
    if (--thread.jobs === 0) thread.worker.unref();
    this.#weight -= weight;
    return results;
  }

  /** Counts and logs what the thread's own sanitizer has noted. */
  #adopt({ items, remainder, counts, logged }: AdmitResult): AdmittedArrival<EncodedItems> {
    this.sanitizer.counts.truncated += counts.truncated;
    this.sanitizer.counts.unreadableTimes += counts.unreadableTimes;
    for (const line of logged) this.log.write(...line);
    return { items: { ...items, records: asBuffers(items.records), spans: asBuffers(items.spans) }, remainder };
  }

  #addThread(): void {
    try {
      this.#startThread();
    } catch (error) {
      // As under a limit on tasks, which another try would meet too.
      this.#mostThreads = this.#threads.size;
      this.#logFailure(typeOf(error));
    }
  }

  #logFailure(cause: string): void {
    const message = `a thread failed (${cause}), and the main thread does its work`;
    this.log.write('warn', 'thread_failed', message, { cause });
  }

  /** A thread loads its code when it starts. After an upgrade in place, it might write entries of another schema. */
  #noteLoaded(thread: Thread): void {
    thread.isReady = installedAt() === this.#installedAt;
    if (thread.isReady) return;
    this.#mostThreads = 0;
    void thread.worker.terminate();
    this.#logFailure('verdictlog was installed again since this process began');
  }

  #startThread(): void {
    const worker = new Worker(SCRIPT, {
      workerData: this.sanitizer.setup,
      // With more, its memory grows and its speed does not (measured).
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
      // Otherwise Node pipes them to the process's own, and then a failed write there ends the process.
      stdout: true,
      stderr: true,
    });
    const channel = new Channel<AdmitJob, Results<AdmitResult>>(worker, () => this.#noteLoaded(thread));
    const thread: Thread = { worker, channel, isReady: false, jobs: 0 };
    this.#threads.add(thread);
    worker.on('error', (error) => this.#logFailure(typeOf(error)));
    worker.on('exit', () => {
      this.#threads.delete(thread);
      channel.abandon('its thread has ended');
    });
    worker.unref();
  }
}
