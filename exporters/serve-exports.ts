/** The side of a `ThreadExporter` that runs in its thread. */
import { type MessagePort, parentPort } from 'node:worker_threads';
import type { EncodedBatch } from '../src/formats/encoded-batch.js';
import type { Batch, Refusal } from '../src/pipeline/contracts.js';
import { Channel } from '../src/support/channel.js';
import { ignore } from '../src/support/errors.js';
import { freeBuffer } from '../src/support/free-buffer.js';

export type PostedBatch = Pick<Batch, 'spans' | 'notices'> & { avro: ArrayBuffer; count: number };

/** The bytes of `entries` are the thread's own copy, which it may overwrite. They are gone once its send has resolved. */
export type ThreadBatch = Pick<Batch, 'spans' | 'notices'> & { entries: EncodedBatch };

/** What a thread sends to the application's: a line for the log, or with `null` the exporter's one question. */
export type ThreadRequest = { warning: string } | null;

export interface ApplicationThread {
  ask(): Promise<unknown>;
  warn(message: string): void;
}

export function serveExports(send: (batch: ThreadBatch) => Promise<readonly Refusal[]>): ApplicationThread {
  const channel = new Channel<ThreadRequest, unknown>(
    parentPort as MessagePort,
    async ({ avro, count, spans, notices }: PostedBatch) => {
      const refusals = await send({ entries: { bytes: Buffer.from(avro), count }, spans, notices });
      freeBuffer(avro);
      return refusals;
    },
  );
  return { ask: () => channel.call(null), warn: (warning) => void channel.call({ warning }).catch(ignore) };
}
