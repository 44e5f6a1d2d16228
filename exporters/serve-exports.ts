/** The side of a `ThreadExporter` that runs in its thread. */
import { type MessagePort, parentPort } from 'node:worker_threads';
import type { EncodedBatch } from '../src/formats/encoded-batch.js';
import type { Batch, Refusal } from '../src/pipeline/contracts.js';
import { Channel } from '../src/support/channel.js';

export type PostedBatch = Pick<Batch, 'spans' | 'notices'> & { avro: ArrayBuffer; count: number };

/** The bytes of `entries` are the thread's own copy, which it may overwrite. */
export type ThreadBatch = Pick<Batch, 'spans' | 'notices'> & { entries: EncodedBatch };

/** Gives what asks the application's thread. */
export function serveExports(send: (batch: ThreadBatch) => Promise<readonly Refusal[]>): () => Promise<unknown> {
  const channel = new Channel(parentPort as MessagePort, ({ avro, count, spans, notices }: PostedBatch) =>
    send({ entries: { bytes: Buffer.from(avro), count }, spans, notices }),
  );
  return () => channel.call(null);
}
