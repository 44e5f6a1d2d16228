/** It stands apart from the sanitizer, so that a thread which admits requests loads no zod. */
import { z } from 'zod';
import { allowSchema } from '../../../processors/projection/allow-schema.js';

export const sanitizerSchema = z.strictObject({
  /** `drop` removes the messages of verdicts and warnings. */
  messages: z.enum(['truncate', 'drop']).default('truncate'),
  allow: allowSchema.prefault({}),
});

export type SanitizerSettings = z.output<typeof sanitizerSchema>;
