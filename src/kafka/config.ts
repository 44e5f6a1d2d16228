import { z } from 'zod';
import { callable, milliseconds } from '../support/config.js';
import { headersSchema } from '../support/headers-config.js';
import { tlsSchema } from '../support/tls-config.js';

const text = z.string().min(1);
const exactlyOne = (...values: unknown[]): boolean => values.filter((value) => value !== undefined).length === 1;

const passwordSasl = z
  .strictObject({
    mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']),
    username: text,
    password: text.optional(),
    /** Read for each new connection, so a changed password needs no restart. */
    passwordFile: text.optional(),
  })
  .refine((sasl) => exactlyOne(sasl.password, sasl.passwordFile), 'give one of password and passwordFile');

const oauthSasl = z
  .strictObject({
    mechanism: z.literal('oauthbearer'),
    token: z.union([text, callable<() => string | Promise<string>>()]).optional(),
    tokenFile: text.optional(),
    /** The OAuth 2.0 client credentials grant. */
    client: z
      .strictObject({ tokenUrl: z.url({ protocol: /^https?$/ }), id: text, secret: text, scope: text.optional() })
      .optional(),
    extensions: z.record(z.string(), z.string()).optional(),
  })
  .refine((sasl) => exactlyOne(sasl.token, sasl.tokenFile, sasl.client), 'give one of token, tokenFile and client');

/** How to reach a cluster: the same for everything that talks to Kafka, in code and in YAML. */
export const connectionSchema = z.strictObject({
  brokers: z.array(z.string().regex(/^[^\s:/@,]+:\d{1,5}$/, 'must be HOST:PORT')).min(1),
  clientId: text.default('verdictlog'),
  /** `true` trusts Node's certificate authorities. */
  tls: z.union([z.boolean(), tlsSchema]).default(false),
  sasl: z.discriminatedUnion('mechanism', [passwordSasl, oauthSasl]).optional(),
  /** For each request to a broker. */
  timeoutMs: milliseconds.max(30_000).default(10_000),
});

export const topicSchema = z.string().regex(/^[\w.-]{1,249}$/, 'must be 1 to 249 letters, digits, ".", "_" or "-"');

export const registrySchema = z
  .strictObject({
    url: z
      .url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' })
      .refine((url) => !/[@?#]/.test(url), 'must have no query and no credentials: give username and password'),
    username: text.optional(),
    password: text.optional(),
    passwordFile: text.optional(),
    token: text.optional(),
    tokenFile: text.optional(),
    headers: headersSchema,
    tls: tlsSchema.optional(),
  })
  .refine(({ username, password, passwordFile, token, tokenFile }) => {
    const secrets = [password, passwordFile, token, tokenFile].filter(Boolean).length;
    return secrets <= 1 && Boolean(username) === Boolean(password ?? passwordFile);
  }, 'give a username with password or passwordFile, or one of token and tokenFile')
  .refine(({ url, tls }) => !tls || /^https:/i.test(url), 'tls needs an https:// url');

export type RegistryConfig = z.output<typeof registrySchema>;
export type KafkaConnection = z.output<typeof connectionSchema>;

export const topicPlaces = ({ brokers, topic }: { brokers: string[]; topic: string }): string[] =>
  brokers.map((broker) => `kafka ${broker}/${topic}`);
