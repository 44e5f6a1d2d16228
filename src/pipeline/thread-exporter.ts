import { dirname, join } from 'node:path';
import { type MessagePort, parentPort, Worker } from 'node:worker_threads';
import { encodeEntries } from '../formats/avro.js';
import { Channel } from '../support/channel.js';
import { unlessAborted } from '../support/deadline.js';
import { ignore, messageOf } from '../support/errors.js';
import { packageFile } from '../support/files.js';
import type { Batch, ExportContext, Exporter, Refusal } from './contracts.js';

/** A batch in the thread. Its entries are only `avro`, which is the thread's own. */
export type Job = Pick<Batch, 'spans' | 'notices'> & { avro: Buffer };
type Posted = Omit<Job, 'avro'> & { avro: ArrayBuffer };

interface ThreadOptions extends Pick<Exporter, 'takesSpans' | 'takesNotices' | 'batchBytes'> {
  /** A built file of this package that calls `serveExports`. */
  script: string;
  config: unknown;
  /** Serves what the script asks of the application's thread. */
  answer?: () => unknown;
}

/**
 * Runs an exporter's work in a worker thread. There its client takes no time from the application, meets none of its
 * instrumentation, cannot keep its process alive, and can be stopped for certain.
 */
export class ThreadExporter implements Exporter {
  readonly takesSpans: boolean;
  readonly takesNotices: boolean;
  readonly batchBytes: number | undefined;
  #running: { worker: Worker; channel: Channel<Posted, readonly Refusal[]> } | undefined;

  constructor(
    readonly id: string,
    private readonly options: ThreadOptions,
  ) {
    this.takesSpans = options.takesSpans ?? false;
    this.takesNotices = options.takesNotices ?? false;
    this.batchBytes = options.batchBytes;
  }

  /** The thread loads its client while the application goes on, so the first batch does not wait for that. */
  open(): void {
    this.#running ??= this.#spawn();
  }

  async export(batch: Batch, { signal }: ExportContext): Promise<readonly Refusal[]> {
    signal.throwIfAborted();
    this.#running ??= this.#spawn();
    const { buffer: avro } = new Uint8Array(batch.avro ?? encodeEntries(batch.entries));
    try {
      return await unlessAborted(
        this.#running.channel.call({ avro, spans: batch.spans, notices: batch.notices }, [avro]),
        signal,
      );
    } catch (error) {
      if (signal.aborted) await this.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    const { worker, channel } = this.#running ?? {};
    this.#running = undefined;
    channel?.abandon('its thread was stopped');
    await worker?.terminate();
  }

  #spawn(): { worker: Worker; channel: Channel<Posted, readonly Refusal[]> } {
    const worker = new Worker(join(dirname(packageFile('package.json')), 'dist', this.options.script), {
      workerData: this.options.config,
      // Its garbage is mostly small buffers, whose memory only a collection frees.
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
      // The application's preloaded modules must not start a second time. kafkajs sets timers that newer Nodes warn of.
      execArgv: ['--no-warnings'],
      env: { ...process.env, NODE_OPTIONS: '' },
    });
    const channel = new Channel<Posted, readonly Refusal[]>(worker, this.options.answer ?? ignore);
    worker.on('error', (error) => {
      if (this.#running?.worker === worker) this.#running = undefined;
      channel.abandon(`its thread failed: ${messageOf(error)}`);
    });
    worker.unref();
    return { worker, channel };
  }
}

/** In the thread. Gives what asks the application's thread. */
export function serveExports(perform: (job: Job) => Promise<readonly Refusal[]>): () => Promise<unknown> {
  const channel = new Channel(parentPort as MessagePort, (posted: Posted) =>
    perform({ ...posted, avro: Buffer.from(posted.avro) }),
  );
  return () => channel.call(null);
}
