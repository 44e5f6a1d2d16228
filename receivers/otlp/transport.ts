import type { Server } from 'node:net';
import type { SecureContextOptions, TlsOptions } from 'node:tls';
import type { Requests } from './requests.js';

/** One protocol's server, not yet listening. It is a TLS server if it was given certificates. */
export interface Transport {
  readonly server: Server;
  /** Takes nothing new, and resolves when the requests under way are answered. */
  close(): Promise<void>;
}

export type OpenTransport = (requests: Requests, tls: TlsOptions | undefined) => Transport;

export function tlsServerOptions(certificates: SecureContextOptions, handshakeTimeout: number): TlsOptions {
  return { ...certificates, requestCert: certificates.ca !== undefined, handshakeTimeout };
}
