import type { Worker } from 'node:worker_threads';
import type { Batch, ExportContext, Exporter, ExporterHost, Refusal } from '../src/pipeline/contracts.js';
import { encodedEntries, untouchedBytes } from '../src/pipeline/delivery/exported-batch.js';
import { withIds } from '../src/pipeline/delivery/refusals.js';
import { Channel } from '../src/support/channel.js';
import { unlessAborted } from '../src/support/deadline.js';
import { messageOf } from '../src/support/errors.js';
import type { PostedBatch, ThreadRequest } from './serve-exports.js';
import { startThread } from './start-thread.js';

interface ThreadOptions extends Pick<Exporter, 'takesSpans' | 'takesNotices' | 'batchBytes'> {
  /**
   * The text of a script that calls `serveExports`, with all that it imports. So the thread loads no file and resolves
   * no package, and runs alike in a bundle, in a traced deployment and under every package manager.
   */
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
  #host: ExporterHost | undefined;
  #running: { worker: Worker; channel: Channel<PostedBatch, readonly Refusal[]> } | undefined;

  constructor(
    readonly id: string,
    private readonly options: ThreadOptions,
  ) {
    this.takesSpans = options.takesSpans ?? false;
    this.takesNotices = options.takesNotices ?? false;
    this.batchBytes = options.batchBytes;
  }

  /** The thread loads its client while the application goes on, so the first batch does not wait for that. */
  open(host?: ExporterHost): void {
    this.#host = host;
    this.#running ??= this.#spawn();
  }

  async export(batch: Batch, { signal }: ExportContext): Promise<readonly Refusal[]> {
    signal.throwIfAborted();
    this.#running ??= this.#spawn();
    const { bytes, count } = encodedEntries(batch);
    const { buffer: avro } = new Uint8Array(bytes);
    try {
      const refusals = await unlessAborted(
        this.#running.channel.call({ avro, count, spans: batch.spans, notices: batch.notices }, [avro]),
        signal,
      );
      const mayBeWrapped = count > 0 && !untouchedBytes(batch);
      return mayBeWrapped && refusals.length > 0 ? withIds(refusals, { bytes, count }) : refusals;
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

  #spawn(): { worker: Worker; channel: Channel<PostedBatch, readonly Refusal[]> } {
    const worker = startThread(this.options.script, this.options.config);
    const channel = new Channel<PostedBatch, readonly Refusal[]>(worker, (request: ThreadRequest) =>
      request ? this.#host?.log('warn', request.warning) : this.options.answer?.(),
    );
    worker.on('error', (error) => {
      if (this.#running?.worker === worker) this.#running = undefined;
      channel.abandon(`its thread failed: ${messageOf(error)}`);
    });
    worker.unref();
    return { worker, channel };
  }
}
