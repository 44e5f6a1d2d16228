import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Archive } from '../../src/archive/archive.js';
import type { Checkpoint } from '../../src/archive/checkpoint.js';
import { padded } from '../../src/archive/layout.js';
import type { KafkaConnection } from '../../src/kafka/config.js';
import { ConfigError } from '../../src/support/config.js';
import { makeDirectory, replaceFile } from '../../src/support/files.js';

/** A writer that went on from an older state would discard what came after it, and contradict what it has published. */
export function checkNotBehind(directory: string, archive: Archive | undefined): void {
  for (const name of existsSync(directory) ? readdirSync(directory) : []) {
    const [, size, ledger] = /^(\d+)-(\d+)-\w+\.checkpoint$/.exec(name) ?? [];
    if (Number(size) > (archive?.size ?? 0) || Number(ledger) > (archive?.notes.length ?? 0))
      throw new ConfigError(
        `the archive is older than ${join(directory, name)}: restore its latest state, or give a new archive a new place to publish. Either way, give a kafka receiver a new groupId, so that it reads again what the archive lacks`,
      );
  }
}

export async function publishToFolder(directory: string, { size, ledger, hash, note }: Checkpoint): Promise<void> {
  // With the hash in its name, a rewritten history cannot replace the checkpoint that contradicts it.
  const name = `${padded(size)}-${padded(ledger, 8)}-${Buffer.from(hash, 'base64').toString('hex', 0, 8)}.checkpoint`;
  await makeDirectory(directory);
  await replaceFile(join(directory, name), note, join(directory, `.${name}`));
}

export async function publishToKafka(to: KafkaConnection & { topic: string }, { note }: Checkpoint): Promise<void> {
  const [{ TopicProducer }, { explain }, { NO_IDENTITY }, { forgetRefusedToken }] = await Promise.all([
    import('../../src/kafka/producer.js'),
    import('../../src/kafka/errors.js'),
    import('../../src/kafka/record-batch.js'),
    import('../../src/kafka/sasl.js'),
  ]);
  let failure: unknown;
  // A producer tries only its first broker.
  for (const broker of to.brokers) {
    const producer = new TopicProducer({ ...to, brokers: [broker] }, to.topic);
    try {
      const [leader] = await producer.findLeaders(false);
      const records = [{ key: null, value: Buffer.from(note) }];
      [failure] = await producer.send(leader as number, [{ partition: 0, records, identity: NO_IDENTITY }]);
      if (!failure) return;
    } catch (error) {
      failure = error;
    } finally {
      await producer.close();
    }
  }
  forgetRefusedToken(to, failure);
  throw explain(failure, to, to.topic);
}
