import { z } from 'zod';
import { FACT_NAMES } from '../../src/record/types.js';
import { milliseconds } from '../../src/support/config.js';
import { endpointSchema, isLoopback } from '../../src/support/listen.js';

const text = z.string().min(1);
const token = z.string().trim().min(1);

const DEFAULT_ENDPOINTS = { grpc: '127.0.0.1:4317', http: '127.0.0.1:4318' } as const;
export type Protocol = keyof typeof DEFAULT_ENDPOINTS;

/** In YAML, a protocol that is named with nothing under it is null. */
const protocolSchema = z.strictObject({ endpoint: endpointSchema.optional() }).nullish();

const senderSchema = z
  .strictObject({
    token: token.optional(),
    /** One token a line, so that an old one and a new one can both serve for a while. */
    tokensFile: text.optional(),
    /** The common name of a client certificate, or one of its DNS or URI names. */
    certificate: text.optional(),
    /** They overrule what the sender claims. */
    facts: z
      .partialRecord(
        z
          .enum(FACT_NAMES)
          .exclude(['sender', 'claimed_id', 'session_scope', 'approval', 'earlier_approvals', 'earlier_approvers']),
        text,
      )
      .default({}),
  })
  .refine((it) => it.token ?? it.tokensFile ?? it.certificate, 'give a token, a tokensFile or a certificate');

const authSchema = z
  .strictObject({
    tokens: z.array(token).default([]),
    tokensFile: text.optional(),
    senders: z
      .record(z.string().regex(/^[\w.-]{1,64}$/, 'a name has up to 64 letters, digits, ".", "_" or "-"'), senderSchema)
      .default({}),
  })
  .refine(
    ({ tokens, tokensFile, senders }) => tokens.length > 0 || tokensFile || Object.keys(senders).length > 0,
    'give senders, tokens or a tokensFile',
  );

const fieldsSchema = z.strictObject({
  /** For HTTP alone. */
  endpoint: endpointSchema.optional(),
  protocols: z
    .strictObject({ grpc: protocolSchema, http: protocolSchema })
    .refine((protocols) => Object.keys(protocols).length > 0, 'name grpc, http or both')
    .optional(),
  tls: z
    .strictObject({
      certFile: text,
      keyFile: text,
      passphrase: text.optional(),
      /** Clients must then show a certificate from this authority. */
      clientCaFile: text.optional(),
    })
    .optional(),
  /** Who may write records, or `none` as the explicit word that anyone who reaches the address may. */
  auth: z.union([z.literal('none'), authSchema]).optional(),
  maxBodyBytes: z
    .int()
    .positive()
    .max(2 ** 28)
    .default(64 * 2 ** 20),
  /** For each protocol. */
  maxConnections: z.int().positive().default(1024),
  /** For a request to arrive, and again for its acknowledgement. */
  timeoutMs: milliseconds.default(30_000),
});

export type OtlpReceiverConfig = z.output<typeof fieldsSchema>;
export type AuthConfig = z.output<typeof authSchema>;

/** Where the receiver listens. With no address given, that is for both protocols on loopback. */
export function endpointsOf({ endpoint, protocols }: OtlpReceiverConfig): [Protocol, string][] {
  if (endpoint !== undefined) return [['http', endpoint]];
  const wanted = Object.keys(protocols ?? DEFAULT_ENDPOINTS) as Protocol[];
  return wanted.map((protocol) => [protocol, protocols?.[protocol]?.endpoint ?? DEFAULT_ENDPOINTS[protocol]]);
}

export const authOf = ({ auth }: OtlpReceiverConfig): AuthConfig | undefined => (auth === 'none' ? undefined : auth);

export const otlpReceiverSchema = fieldsSchema
  .refine(({ endpoint, protocols }) => !(endpoint && protocols), 'give `endpoint` or `protocols`, not both')
  .refine(
    (config) => config.auth || config.tls?.clientCaFile || endpointsOf(config).every(([, it]) => isLoopback(it)),
    'an address other than loopback needs auth.tokens, auth.senders or tls.clientCaFile, or the explicit word `auth: none`',
  )
  .refine(
    (config) => config.tls?.clientCaFile || !Object.values(authOf(config)?.senders ?? {}).some((it) => it.certificate),
    'a sender with a certificate needs tls.clientCaFile',
  );
