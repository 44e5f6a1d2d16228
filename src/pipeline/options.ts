import { z } from 'zod';
import { FACT_NAMES } from '../record/types.js';
import { callable, withMethods } from '../support/config.js';
import { loggerSchema } from '../support/log.js';
import { identitiesSchema } from './admit/identities.js';
import { sanitizerSchema } from './admit/sanitizer-schema.js';
import { type Exporter, exporterId, type Processor } from './contracts.js';
import { watchSchema } from './watch/watch.js';

const MiB = 1024 * 1024;

export const DEFAULT_CAPS = {
  disk: { maxBytes: 8192 * MiB, maxSpanBytes: 256 * MiB, maxNoticeBytes: 64 * MiB },
  memory: { maxBytes: 256 * MiB, maxSpanBytes: 32 * MiB, maxNoticeBytes: 8 * MiB },
} as const;

/** The options that the library and the config file's `service` have in common. */
export const storageSchema = z.strictObject({
  /** Holds the spools. `false` keeps the queue in memory, where no disk lasts. */
  directory: z.union([z.string().min(1), z.literal(false)], 'must be a path, or false').default('.verdictlog'),
  spool: z
    .strictObject({ maxBytes: z.int().positive().optional(), maxSpanBytes: z.int().positive().optional() })
    .default({}),
  /** The key for identities that have neither a salt nor a key. By default it is made in the directory. */
  identities: identitiesSchema,
});

const exporter = withMethods<Exporter>('export').refine(
  (given) => exporterId.safeParse(given?.id).success,
  'must have an id, which names its cursor in the spool',
);

export const pipelineSchema = z.strictObject({
  ...storageSchema.shape,
  ...sanitizerSchema.shape,
  exporters: z
    .array(exporter)
    .refine(
      (all) => new Set(all.map(({ id }) => id)).size === all.length,
      'two have the same id; give each its own `id`',
    )
    .default([]),
  /** They run in this order, after projection and truncation. */
  processors: z.array(callable<Processor>()).default([]),
  /** Facts for each record that the sink takes, unless the emitter gives its own. */
  facts: z.partialRecord(z.enum(FACT_NAMES), z.string().optional()).default({}),
  watch: watchSchema.prefault({}),
  logger: loggerSchema,
});

export type PipelineOptions = z.input<typeof pipelineSchema>;
export type PipelineSettings = z.output<typeof pipelineSchema>;
