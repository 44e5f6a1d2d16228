import { z } from 'zod';
import { callerSchema } from '../intercept/caller.js';
import type { InterceptionEmitter } from '../intercept/emitter.js';
import type { Journal } from '../journal/journal.js';
import { withMethods } from '../support/config.js';
import type { Tracer } from '../tracing/signals.js';
import { limitsSchema } from './budget.js';

const id = z.string().min(1);
const tracer = withMethods<Tracer>('observe');

export const sessionSchema = callerSchema.extend({
  /** By default the journal's, or a new one. */
  id: id.optional(),
  journal: withMethods<Journal>('open').optional(),
  tracer: z.union([z.array(tracer), tracer]).default([]),
  emitter: withMethods<InterceptionEmitter>('emit').optional(),
  limits: limitsSchema.prefault({}),
  /** Names the agent in records and spans. By default the roles, joined by `+`. */
  agentId: id.optional(),
});

export type SessionOptions = z.input<typeof sessionSchema>;
export type SessionSettings = z.output<typeof sessionSchema>;
