import type { z } from 'zod';
import { topicPlaces } from '../../src/kafka/config.js';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { ThreadExporter } from '../thread-exporter.js';
import { type KafkaConfig, kafkaSchema } from './config.js';
import { THREAD_SCRIPT } from './thread.generated.js';

export type KafkaExporterOptions = z.input<typeof kafkaSchema> & { id?: string };

function create(config: KafkaConfig, id: string): Exporter {
  const { sasl } = config;
  // A function cannot leave its thread, so the worker asks for each token.
  const giveToken = sasl?.mechanism === 'oauthbearer' && typeof sasl.token === 'function' ? sasl.token : undefined;
  const plain = giveToken ? { ...config, sasl: { ...sasl, token: undefined } } : config;
  return new ThreadExporter(id, {
    script: THREAD_SCRIPT,
    config: plain,
    takesNotices: config.notices !== false,
    // Between batches the thread waits for a busy main thread; with the default size, a quarter of its time (measured).
    batchBytes: 2 * 2 ** 20,
    answer: giveToken && (() => giveToken()),
  });
}

export const factory: Factory<Exporter, typeof kafkaSchema> = {
  type: 'kafka',
  schema: kafkaSchema,
  places: ({ brokers, topic, notices }) =>
    [topic, ...(typeof notices === 'object' ? [notices.topic] : [])].flatMap((topic) =>
      topicPlaces({ brokers, topic }),
    ),
  create,
};

export function kafkaExporter(options: KafkaExporterOptions): Exporter {
  return createExporter(factory, options);
}
