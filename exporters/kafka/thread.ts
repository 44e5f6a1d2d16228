/** The thread in which kafkajs runs. */
import { workerData } from 'node:worker_threads';
import { quietIdleConnections } from '../../src/kafka/internals.js';
import { serveExports } from '../serve-exports.js';
import type { KafkaConfig } from './config.js';
import { MessageMaker } from './message.js';
import { TopicWriter } from './writer.js';

quietIdleConnections();

const config: KafkaConfig = workerData;
const noticeTopic = typeof config.notices === 'object' ? config.notices.topic : config.topic;
const maker = new MessageMaker(config);

const application = serveExports(async ({ entries, notices }) =>
  notices
    ? noticeWriter.write(await maker.notices(notices, noticeTopic))
    : entryWriter.write(await maker.entries(entries)),
);
const entryWriter: TopicWriter = new TopicWriter(config, application.warn);
const noticeWriter: TopicWriter = new TopicWriter({ ...config, topic: noticeTopic }, application.warn);

const { sasl } = config;
if (sasl?.mechanism === 'oauthbearer' && !(sasl.token ?? sasl.tokenFile ?? sasl.client))
  sasl.token = async () => String(await application.ask());
