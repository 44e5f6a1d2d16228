import { z } from 'zod';
import { MODES, type RecordSink } from '../record/types.js';
import { callable, milliseconds, withMethods } from '../support/config.js';
import { loggerSchema } from '../support/log.js';
import type { ApprovalRedactor, ApprovalResolver } from './approval.js';
import { compositionSchema } from './composition.js';
import type { InterceptorErrorHandler } from './emission.js';
import type { IdentityProvider } from './identity.js';

const unbounded = z.custom<number>((value) => value === Infinity);

export const emitterSchema = z
  .strictObject({
    mode: z.enum(MODES).default('enforce'),
    composition: compositionSchema.prefault({}),
    /** For each interceptor and, under `durable`, for the sink. */
    timeoutMs: z.union([milliseconds, unbounded]).default(5000),
    resolver: withMethods<ApprovalResolver>('resolve').nullish(),
    /** For the resolver, behind which a person may need minutes. */
    approvalTimeoutMs: z.union([milliseconds, unbounded]).default(15 * 60_000),
    /** For a request that a suspended run waits for. */
    approvalExpiryMs: z.union([z.number().positive(), unbounded]).default(30 * 86_400_000),
    approvalRedactor: callable<ApprovalRedactor>().optional(),
    identityProvider: z.custom<IdentityProvider>().default('jcs-sha256'),
    /** Gets what an interceptor throws. That may quote a payload, so it reaches no record and no log of ours. */
    onError: callable<InterceptorErrorHandler>().optional(),
    sink: callable<RecordSink>().optional(),
    /** Awaits the sink, and throws `AuditUnavailable` if it fails or times out. */
    durable: z.boolean().default(false),
    /** How many of the latest records `records` keeps. */
    maxRecords: z.union([z.int().nonnegative(), unbounded]).default(1000),
    logger: loggerSchema,
  })
  .refine(({ durable, sink }) => !durable || sink, 'durable needs a sink');

export type EmitterOptions = z.input<typeof emitterSchema>;
