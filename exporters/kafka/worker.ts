/** The thread in which kafkajs runs. */
import { workerData } from 'node:worker_threads';
import { serveExports } from '../../src/pipeline/thread-exporter.js';
import type { KafkaConfig } from './config.js';
import { MessageMaker } from './message.js';
import { TopicWriter } from './writer.js';

const config: KafkaConfig = workerData;
const noticeTopic = typeof config.notices === 'object' ? config.notices.topic : config.topic;
const maker = new MessageMaker(config);
const [entryWriter, noticeWriter] = [new TopicWriter(config), new TopicWriter({ ...config, topic: noticeTopic })];

const askForToken = serveExports(async ({ avro, notices }) =>
  notices
    ? noticeWriter.write(await maker.notices(notices, noticeTopic))
    : entryWriter.write(await maker.entries(avro)),
);

const { sasl } = config;
if (sasl?.mechanism === 'oauthbearer' && !(sasl.token ?? sasl.tokenFile ?? sasl.client))
  sasl.token = async () => String(await askForToken());
