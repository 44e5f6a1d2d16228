import { z } from 'zod';
import { milliseconds } from '../../src/support/config.js';
import { tlsSchema } from '../../src/support/tls-config.js';

export const otlpSchema = z
  .strictObject({
    /** The base URL, or one that already ends in `/v1/traces`. */
    endpoint: z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' }),
    headers: z
      .record(
        z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
        z.string().regex(/^[\t\x20-\x7e]*$/, 'must be one line of printable ASCII'),
      )
      .default({}),
    tls: tlsSchema.optional(),
    compression: z.enum(['none', 'gzip']).default('none'),
    timeoutMs: milliseconds.max(30_000).default(10_000),
  })
  .refine(({ endpoint, tls }) => !tls || /^https:/i.test(endpoint), 'tls needs an https:// endpoint')
  .refine(({ endpoint }) => !/^[^/]*\/\/[^/?#]*@/.test(endpoint), 'put credentials in headers, not in the endpoint');

export type OtlpConfig = z.output<typeof otlpSchema>;
