import { z } from 'zod';
import { TEXT_ENCODING_NAMES } from '../../src/formats/text-encodings.js';
import { connectionSchema, registrySchema, topicSchema } from '../../src/kafka/config.js';

export const kafkaSchema = connectionSchema
  .extend({
    topic: topicSchema,
    /** Makes a missing topic with the broker's defaults, whose retention is seldom right for an audit trail. */
    createTopic: z.boolean().default(false),
    encoding: z.enum(['avro', ...TEXT_ENCODING_NAMES]).default('avro'),
    registry: registrySchema.safeExtend({ subject: z.string().min(1).optional() }).optional(),
    /** `true` puts them among the entries. */
    notices: z.union([z.boolean(), z.strictObject({ topic: topicSchema })]).default(false),
  })
  .refine(({ encoding, registry }) => !registry || encoding === 'avro', 'a registry goes only with the encoding avro');

export type KafkaConfig = z.output<typeof kafkaSchema>;
