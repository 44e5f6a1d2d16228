import type { Worker } from 'node:worker_threads';
import { type Digest, type DigestRequest, digest } from '../../src/archive/writer/digest.js';
import { Channel } from '../../src/support/channel.js';
import { startThread } from '../start-thread.js';
import { THREAD_SCRIPT } from './thread.generated.js';

/** Fewer entries take under a millisecond, and a quiet writer never starts the thread. */
const ENTRIES_WORTH_A_THREAD = 200;

/** Digests large batches beside the application's event loop. It only saves time: if it fails, this thread does the work. */
export class DigestThread {
  #running: { worker: Worker; channel: Channel<DigestRequest, Digest> } | undefined;

  readonly digest = async (request: DigestRequest): Promise<Digest> => {
    const digestHere = (): Digest => digest(structuredClone(request));
    if (request.blocks.reduce((sum, { count }) => sum + count, 0) < ENTRIES_WORTH_A_THREAD) return digestHere();
    try {
      this.#running ??= this.#start();
      const { worker, channel } = this.#running;
      worker.ref();
      return await channel.call(request).finally(() => worker.unref());
    } catch {
      return digestHere();
    }
  };

  async close(): Promise<void> {
    const { worker } = this.#running ?? {};
    this.#running = undefined;
    await worker?.terminate();
  }

  #start(): { worker: Worker; channel: Channel<DigestRequest, Digest> } {
    const worker = startThread(THREAD_SCRIPT, undefined);
    const channel = new Channel<DigestRequest, Digest>(worker, () => undefined);
    const end = (): void => {
      if (this.#running?.worker === worker) this.#running = undefined;
      channel.abandon('its thread has ended');
    };
    worker.on('error', end).on('exit', end);
    return { worker, channel };
  }
}
