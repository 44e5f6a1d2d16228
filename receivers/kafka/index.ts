import { topicPlaces } from '../../src/kafka/config.js';
import type { Factory, Receiver } from '../../src/pipeline/contracts.js';
import { KafkaReceiver, kafkaReceiverSchema } from './receiver.js';

export const factory: Factory<Receiver, typeof kafkaReceiverSchema> = {
  type: 'kafka',
  schema: kafkaReceiverSchema,
  places: topicPlaces,
  create: (config) => new KafkaReceiver(config),
};
