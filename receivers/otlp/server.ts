import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import http, { type IncomingMessage, type RequestListener } from 'node:http';
import https from 'node:https';
import { ConfigError } from '../../src/support/config.js';
import { messageOf } from '../../src/support/errors.js';
import { readSecret } from '../../src/support/secret.js';
import type { OtlpReceiverConfig } from './config.js';

/** Longer than the idle time of common clients and load balancers, so that they are the ones to close. */
const KEEP_ALIVE_MS = 95_000;

function explained<Result>(setting: string, make: () => Result): Result {
  try {
    return make();
  } catch (error) {
    throw new ConfigError(`the otlp receiver cannot use its ${setting}: ${messageOf(error)}`);
  }
}

export function createServer(
  { tls, timeoutMs, maxConnections }: OtlpReceiverConfig,
  listener: RequestListener,
): http.Server {
  const limits = {
    requestTimeout: Math.ceil(timeoutMs),
    connectionsCheckingInterval: Math.ceil(Math.min(1000, timeoutMs / 4)),
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const server = !tls
    ? http.createServer(limits, listener)
    : explained('tls', () => {
        const [cert, key, ca] = [tls.certFile, tls.keyFile, tls.clientCaFile].map((path) => path && readFileSync(path));
        const security = {
          cert,
          key,
          passphrase: tls.passphrase,
          ca,
          requestCert: ca !== undefined,
          handshakeTimeout: timeoutMs,
        };
        return https.createServer({ ...limits, ...security }, listener);
      });
  server.maxConnections = maxConnections;
  return server;
}

/** One a line. The words of a comment or of a label must never become tokens. */
function tokensIn(path: string): string[] {
  const lines = readSecret(path)
    .split(/\r\n?|\n/)
    .map((line) => line.trim().replace(/^#.*/, ''));
  const wrong = lines.findIndex((line) => /[^!-~]/.test(line));
  if (wrong >= 0) throw new Error(`line ${wrong + 1} must be one token, in ASCII and with no space, or a # comment`);
  return lines.filter(Boolean);
}

/** Tokens are compared by their hashes, so the time that a comparison takes tells nothing of them. */
export function authenticator({ auth }: OtlpReceiverConfig): (request: IncomingMessage) => boolean {
  if (!auth || auth === 'none') return () => true;
  const { tokens, tokensFile } = auth;
  const inFile = tokensFile ? explained('auth.tokensFile', () => tokensIn(tokensFile)) : [];
  const known = new Set([...tokens, ...inFile].map((token) => hash('sha256', token)));
  if (known.size === 0) throw new ConfigError('the auth.tokensFile of the otlp receiver has no token');
  return ({ headers }) => known.has(hash('sha256', /^Bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1] ?? ''));
}
