/** A bundle proves that some entries are in an archive, to someone who has only its public key. */
import { z } from 'zod';
import { VERSION } from '../format/checkpoint.js';

export const FORMAT = 'verdictlog-proof';

export const bundleSchema = z.strictObject({
  format: z.literal(FORMAT),
  version: z.int().min(1).max(VERSION),
  /** From format 3: what was asked for, and how many entries that gave. */
  selection: z.strictObject({ filters: z.string(), count: z.int() }).optional(),
  /** Is there if all of one session was asked for. */
  session: z.strictObject({ id: z.string(), complete: z.boolean(), missing: z.array(z.string()) }).optional(),
  checkpoint: z.string(),
  /** The notes by which the key was replaced, so that an earlier public key serves too. */
  handovers: z.array(z.string()),
  entries: z
    .array(
      z.strictObject({
        index: z.int().nonnegative(),
        avro: z.base64(),
        /** The fingerprint of the schema that wrote it. An entry of format 1 has none. */
        schema: z.string().optional(),
        proof: z.array(z.base64()),
      }),
    )
    .min(1),
});

export type Bundle = z.output<typeof bundleSchema>;
