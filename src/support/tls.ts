import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type { TlsConfig } from './tls-config.js';

/** Reads the files anew, so that a renewed certificate serves the next connection. */
export function tlsOptions(tls: TlsConfig): ConnectionOptions {
  const pem = (given?: string, path?: string): string | undefined => given ?? (path && readFileSync(path, 'utf8'));
  return {
    ca: pem(tls.ca, tls.caFile),
    cert: pem(tls.cert, tls.certFile),
    key: pem(tls.key, tls.keyFile),
    passphrase: tls.passphrase,
    ...(tls.servername && { servername: tls.servername }),
  };
}
