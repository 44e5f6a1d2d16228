// A real broker's coordinator is ready too soon to be caught at will, so its first answers are replaced here.
import { createRequire } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { connectionSchema } from '../../src/kafka/config.js';
import { readTopic } from '../../src/kafka/read-topic.js';
import { send } from '../exporters/contract.js';
import { entries } from '../helpers/records.js';
import { useKafka } from './helpers.js';

const require = createRequire(import.meta.url);
const Broker = require('kafkajs/src/broker');
const { createErrorFromCode } = require('kafkajs/src/protocol/error');

const kafka = useKafka();

test.each([
  ['is loading', 'joinGroup', 14, 2],
  ['does not exist yet', 'findGroupCoordinator', 15, 6],
])('a topic is read once, although at first the coordinator %s', async (_, request, code, times) => {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  const producer = kafkaExporter({ brokers: kafka.brokers, topic });
  await send(producer, entries(3)).finally(() => producer.close());
  const spy = vi.spyOn(Broker.prototype, request);
  onTestFinished(() => spy.mockRestore());
  for (let count = 0; count < times; count++) spy.mockRejectedValueOnce(createErrorFromCode(code));

  const offsets = [];
  const visit = async (messages) => void offsets.push(...messages.map(({ offset }) => offset));
  await readTopic(connectionSchema.parse({ brokers: kafka.brokers }), topic, { start() {}, visit });
  expect(offsets).toEqual(['0', '1', '2']);
  expect(spy.mock.calls.length).toBeGreaterThan(times);
});
