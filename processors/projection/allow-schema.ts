import { z } from 'zod';
import { ATTRIBUTE_TYPES } from './allow-lists.js';

const typedKeys = z.record(z.string(), z.enum(ATTRIBUTE_TYPES));

/** Additions to the built-in allow-lists. */
export const allowSchema = z.strictObject({
  spanAttributes: typedKeys.default({}),
  resourceAttributes: typedKeys.default({}),
  spanNames: z.array(z.string()).default([]),
  eventNames: z.array(z.string()).default([]),
  scopeNames: z.array(z.string()).default([]),
  /** Exact names that any span may keep as its `server.address`. */
  hosts: z.array(z.string()).default([]),
});

export type Allow = z.output<typeof allowSchema>;
