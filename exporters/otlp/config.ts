import { z } from 'zod';
import { milliseconds } from '../../src/support/config.js';
import { headersSchema } from '../../src/support/headers-config.js';
import { tlsSchema } from '../../src/support/tls-config.js';

const address = z
  .url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' })
  .refine((url) => !/^[^/]*\/\/[^/?#]*@/.test(url), 'put credentials in headers, not in the URL');

export const otlpSchema = z
  .strictObject({
    /** The base URL, or one that already ends in `/v1/traces`. */
    endpoint: address.optional(),
    /** In place of `endpoint`: the whole URL, to which nothing is added. */
    url: address.optional(),
    encoding: z.enum(['json', 'protobuf']).default('json'),
    headers: headersSchema,
    tls: tlsSchema.optional(),
    compression: z.enum(['none', 'gzip']).default('none'),
    timeoutMs: milliseconds.max(30_000).default(10_000),
  })
  .refine(({ endpoint, url }) => (endpoint === undefined) !== (url === undefined), 'give one of endpoint and url')
  .refine(({ endpoint, url, tls }) => !tls || /^https:/i.test(url ?? endpoint ?? ''), 'tls needs an https:// endpoint');

export type OtlpConfig = z.output<typeof otlpSchema>;
