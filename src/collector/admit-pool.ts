import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import type { EncodedBatch } from '../formats/encoded-batch.js';
import type { AdmittedArrival, EncodedItems } from '../pipeline/admit/arrival.js';
import type { Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Arrival, EncodedArrival } from '../pipeline/contracts.js';
import { Channel } from '../support/channel.js';
import { typeOf } from '../support/errors.js';
import type { Log } from '../support/log.js';

/** Under this size, handing a request over costs the main thread about as much as admitting it (measured). */
const LEAST_BYTES = 4096;
/** Bounds what waits for one thread. Past it the main thread does the work, which also slows the senders down. */
const QUEUE_BYTES = 2 ** 20;
/** Larger requests are admitted one at a time, on the main thread, so that their memory does not add up. */
const MOST_BYTES = 8 * 2 ** 20;
/** The main thread, which appends and answers, can feed no more than these. */
const MOST_THREADS = 8;
/** A thread costs memory and must warm up, so one is added only after a second in which admitting took this long. */
const BUSY = { windowMs: 1000, admittingMs: 350 } as const;

export interface AdmitJob extends Omit<EncodedArrival, 'body'>, Pick<Arrival, 'boundFacts'> {
  body: ArrayBuffer;
  takesSpans: boolean;
}

export interface AdmitResult extends AdmittedArrival<EncodedItems> {
  counts: Sanitizer['counts'];
  logged: Parameters<Log['write']>[];
}

interface Thread {
  worker: Worker;
  channel: Channel<AdmitJob, AdmitResult>;
  isReady: boolean;
  queuedBytes: number;
}

/** A buffer arrives from another thread as a plain array of bytes. */
function asBuffers({ bytes, count }: EncodedBatch): EncodedBatch {
  return { bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), count };
}

/** Threads that admit OTLP requests beside the main thread. They only save it time: whatever they fail on, it does itself. */
export class AdmitPool {
  readonly #threads = new Set<Thread>();
  #mostThreads: number;
  #window = { began: 0, admittingMs: 0 };

  constructor(
    private readonly sanitizer: Sanitizer,
    private readonly log: Log,
    /** So many start at once. By default they start under load, up to one for each core but the main thread's. */
    threads: number | undefined,
  ) {
    this.#mostThreads = threads ?? Math.min(MOST_THREADS, availableParallelism() - 1);
    while (this.#threads.size < (threads ?? 0)) this.#addThread();
  }

  get readyThreads(): number {
    return [...this.#threads].filter(({ isReady }) => isReady).length;
  }

  /** Gives `undefined` if the caller should admit it itself. If the result rejects, the caller should too. */
  tryAdmit({ encoded, boundFacts }: Arrival, takesSpans: boolean): Promise<AdmittedArrival<EncodedItems>> | undefined {
    if (!encoded || encoded.body.length < LEAST_BYTES || encoded.body.length > MOST_BYTES) return undefined;
    let idlest: Thread | undefined;
    for (const thread of this.#threads)
      if (thread.isReady && thread.queuedBytes < (idlest?.queuedBytes ?? QUEUE_BYTES)) idlest = thread;
    if (!idlest) return undefined;
    const { buffer: body } = new Uint8Array(encoded.body);
    return this.#admitOn(idlest, { ...encoded, body, boundFacts, takesSpans });
  }

  /** Hears how long the main thread took for an arrival. */
  noteOwnWork({ encoded }: Arrival, tookMs: number): void {
    if (!encoded || encoded.body.length < LEAST_BYTES || encoded.body.length > MOST_BYTES) return;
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

  async #admitOn(thread: Thread, job: AdmitJob): Promise<AdmittedArrival<EncodedItems>> {
    const bytes = job.body.byteLength;
    thread.queuedBytes += bytes;
    try {
      const { items, remainder, counts, logged } = await thread.channel.call(job, [job.body]);
      this.sanitizer.counts.truncated += counts.truncated;
      this.sanitizer.counts.unreadableTimes += counts.unreadableTimes;
      for (const line of logged) this.log.write(...line);
      return { items: { ...items, records: asBuffers(items.records), spans: asBuffers(items.spans) }, remainder };
    } finally {
      thread.queuedBytes -= bytes;
    }
  }

  #addThread(): void {
    const worker = new Worker(new URL('./admit-thread.js', import.meta.url), {
      workerData: this.sanitizer.setup,
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
      // Otherwise Node pipes them to the process's own, and then a failed write there ends the process.
      stdout: true,
      stderr: true,
    });
    const channel = new Channel<AdmitJob, AdmitResult>(worker, () => {
      thread.isReady = true;
    });
    const thread: Thread = { worker, channel, isReady: false, queuedBytes: 0 };
    this.#threads.add(thread);
    worker.on('error', (error) => {
      const cause = typeOf(error);
      this.log.write('warn', 'thread_failed', `a thread failed (${cause}), and the main thread does its work`, {
        cause,
      });
    });
    worker.on('exit', () => {
      this.#threads.delete(thread);
      channel.abandon('its thread has ended');
    });
    worker.unref();
  }
}
