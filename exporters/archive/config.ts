import { isAbsolute, relative } from 'node:path';
import { z } from 'zod';
import { periodSchema } from '../../src/archive/format/period.js';
import { LOCK_SETTINGS } from '../../src/archive/storage/open.js';
import { connectionSchema, topicSchema } from '../../src/kafka/config.js';
import { milliseconds } from '../../src/support/config.js';

const path = z.string().min(1);

export function isInside(folder: string, other: string): boolean {
  const way = relative(folder, other);
  return !/^\.\.([\\/]|$)/.test(way) && !isAbsolute(way);
}

export const archiveSchema = z
  .strictObject({
    directory: path.optional(),
    url: z
      .string()
      .regex(/^s3:\/\/[a-z0-9][a-z0-9._-]+(\/|$)/, 'give S3 as s3://BUCKET/PREFIX')
      .optional(),
    objectLock: z.enum(LOCK_SETTINGS).optional(),
    key: path.optional(),
    /** The key that `key` replaces. It is needed for one start. */
    previousKey: path.optional(),
    segmentBytes: z
      .int()
      .positive()
      .max(2 ** 30)
      .default(64 * 2 ** 20),
    segmentAgeMs: z.int().positive().default(86_400_000),
    /** How long an entry may wait in the spool for others. */
    batchAgeMs: milliseconds.optional(),
    /** If absent, an archive keeps the one that it has. */
    minimumRetention: periodSchema.optional(),
    retention: periodSchema.optional(),
    /** By the fact `tenant`, the periods that stand in for `retention`. */
    tenantRetention: z.record(z.string().min(1), periodSchema).optional(),
    publish: z
      .strictObject({ directory: path.optional(), kafka: connectionSchema.extend({ topic: topicSchema }).optional() })
      .refine(({ directory, kafka }) => directory ?? kafka, 'give a directory, or kafka')
      .optional(),
    /** How often it publishes, and looks for a segment to seal or to delete. */
    intervalMs: milliseconds.default(60_000),
  })
  .refine(
    ({ directory, url }) => (directory === undefined) !== (url === undefined),
    'give a directory or a url, and not both',
  )
  .refine(({ directory }) => !directory?.startsWith('s3:'), 'give S3 as `url`, not as `directory`')
  .refine(
    ({ url, objectLock }) => url === undefined || objectLock !== undefined,
    'with a url, give objectLock: compliance, governance or off. It has no default, since compliance cannot be undone',
  )
  .refine(
    ({ url, objectLock = 'off' }) => url !== undefined || objectLock === 'off',
    'objectLock needs a url: a folder has no locks',
  )
  .refine(
    ({ directory, key, publish }) =>
      ![key, publish?.directory].some((other) => directory && other && isInside(directory, other)),
    'the key and the published checkpoints must lie outside the archive folder',
  );

export type ArchiveConfig = z.output<typeof archiveSchema>;
