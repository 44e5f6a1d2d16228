import type { z } from 'zod';
import { topicPlaces } from '../../src/kafka/config.js';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { kafkaSchema } from './config.js';
import { KafkaExporter } from './exporter.js';

export type KafkaExporterOptions = z.input<typeof kafkaSchema> & { id?: string };

export const factory: Factory<Exporter, typeof kafkaSchema> = {
  type: 'kafka',
  schema: kafkaSchema,
  places: ({ brokers, topic, notices }) =>
    [topic, ...(typeof notices === 'object' ? [notices.topic] : [])].flatMap((topic) =>
      topicPlaces({ brokers, topic }),
    ),
  create: (config, id) => new KafkaExporter(id, config),
};

export function kafkaExporter(options: KafkaExporterOptions): Exporter {
  return createExporter(factory, options);
}
