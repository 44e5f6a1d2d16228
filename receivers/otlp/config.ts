import { z } from 'zod';
import { milliseconds } from '../../src/support/config.js';
import { endpointSchema, isLoopback } from '../../src/support/listen.js';

const text = z.string().min(1);

export const otlpReceiverSchema = z
  .strictObject({
    endpoint: endpointSchema.default('127.0.0.1:4318'),
    tls: z
      .strictObject({
        certFile: text,
        keyFile: text,
        passphrase: text.optional(),
        /** Clients must then show a certificate from this authority. */
        clientCaFile: text.optional(),
      })
      .optional(),
    /** Bearer tokens, or `none` as the explicit word that anyone who reaches the address may write records. */
    auth: z
      .union([
        z.literal('none'),
        z
          .strictObject({ tokens: z.array(z.string().trim().min(1)).default([]), tokensFile: text.optional() })
          .refine(({ tokens, tokensFile }) => tokens.length > 0 || tokensFile, 'give tokens or a tokensFile'),
      ])
      .optional(),
    maxBodyBytes: z
      .int()
      .positive()
      .max(2 ** 28)
      .default(16 * 2 ** 20),
    maxConnections: z.int().positive().default(1024),
    /** For a request to arrive, and again for its acknowledgement. */
    timeoutMs: milliseconds.default(30_000),
  })
  .refine(
    ({ endpoint, auth, tls }) => isLoopback(endpoint) || auth || tls?.clientCaFile,
    'an address other than loopback needs auth.tokens or tls.clientCaFile, or the explicit word `auth: none`',
  );

export type OtlpReceiverConfig = z.output<typeof otlpReceiverSchema>;
