import type { SASLOptions } from 'kafkajs';
import { isObject, parseJson } from '../record/json.js';
import { messageOf } from '../support/errors.js';
import { readSecret } from '../support/secret.js';
import type { KafkaConnection } from './config.js';
import { isAuthenticationRefused } from './errors.js';

type Sasl = NonNullable<KafkaConnection['sasl']>;
type OAuth = Extract<Sasl, { mechanism: 'oauthbearer' }>;
type OAuthClient = NonNullable<OAuth['client']>;

interface Token {
  value: string;
  renewAt: number;
}

/** A token is renewed when this much of its life has passed, so that no broker sees one that is about to expire. */
const USED_SHARE_OF_LIFE = 0.8;

/** By the config's own object, which all connections of one exporter or receiver share. */
const tokens = new WeakMap<OAuthClient, Token>();

async function requestToken(client: OAuthClient, timeoutMs: number): Promise<Token> {
  const askedAt = Date.now();
  const { tokenUrl, id, secret, scope } = client;
  const response = await fetch(tokenUrl, {
    method: 'POST',
    headers: { authorization: `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
    redirect: 'error',
    signal: AbortSignal.timeout(timeoutMs),
  }).catch((error: Error) => {
    throw new Error(`sasl.client.tokenUrl cannot be reached: ${error.cause ? messageOf(error.cause) : error.name}`);
  });
  const answer = parseJson(await response.text());
  if (isObject(answer) && typeof answer.access_token === 'string') {
    // A token whose life is not stated serves once.
    const lifeMs = 1000 * (Number(answer.expires_in) || 0);
    return { value: answer.access_token, renewAt: askedAt + USED_SHARE_OF_LIFE * lifeMs };
  }
  throw new Error(`sasl.client.tokenUrl answered ${response.status} with no access_token`);
}

async function clientToken(client: OAuthClient, timeoutMs: number): Promise<string> {
  let token = tokens.get(client);
  if (!token || token.renewAt <= Date.now()) {
    token = await requestToken(client, timeoutMs);
    tokens.set(client, token);
  }
  return token.value;
}

/** Call it on each failure before a retry. A token that a broker has refused may have been revoked before its time. */
export function forgetRefusedToken({ sasl }: KafkaConnection, failure: unknown): void {
  if (sasl?.mechanism === 'oauthbearer' && sasl.client && isAuthenticationRefused(failure)) tokens.delete(sasl.client);
}

async function tokenFrom({ token, tokenFile, client }: OAuth, timeoutMs: number): Promise<string> {
  if (client) return clientToken(client, timeoutMs);
  if (tokenFile) return readSecret(tokenFile);
  return typeof token === 'function' ? token() : (token as string);
}

export function saslOptions(sasl: Sasl, timeoutMs: number): SASLOptions {
  if (sasl.mechanism === 'oauthbearer') {
    const oauthBearerProvider = async (): Promise<{ value: string; extensions: OAuth['extensions'] }> => ({
      value: await tokenFrom(sasl, timeoutMs),
      extensions: sasl.extensions,
    });
    return { mechanism: sasl.mechanism, oauthBearerProvider };
  }
  const { mechanism, username, password = readSecret(sasl.passwordFile as string) } = sasl;
  return { mechanism, username, password } as SASLOptions;
}
