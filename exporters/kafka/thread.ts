/** The thread in which kafkajs runs. */
import { workerData } from 'node:worker_threads';
import { type EncodedBatch, slicesOf } from '../../src/formats/encoded-batch.js';
import type { Refusal } from '../../src/pipeline/contracts.js';
import { serveExports } from '../serve-exports.js';
import type { KafkaConfig } from './config.js';
import { MessageMaker } from './message.js';
import { TopicWriter } from './writer.js';

/** Entries in one send. More cost memory, and fewer cost round trips. */
const SLICE = 800;

const config: KafkaConfig = workerData;
const noticeTopic = typeof config.notices === 'object' ? config.notices.topic : config.topic;
const maker = new MessageMaker(config);
const entryWriter = new TopicWriter(config);
const noticeWriter = new TopicWriter({ ...config, topic: noticeTopic });

async function writeEntries(entries: EncodedBatch): Promise<Refusal[]> {
  const refusals: Refusal[] = [];
  for (const [number, slice] of slicesOf(entries, SLICE).entries()) {
    for (const { index, reason } of await entryWriter.write(await maker.entries(slice)))
      refusals.push({ index: number * SLICE + index, reason });
  }
  return refusals;
}

const askForToken = serveExports(async ({ entries, notices }) =>
  notices ? noticeWriter.write(await maker.notices(notices, noticeTopic)) : writeEntries(entries),
);

const { sasl } = config;
if (sasl?.mechanism === 'oauthbearer' && !(sasl.token ?? sasl.tokenFile ?? sasl.client))
  sasl.token = async () => String(await askForToken());
