import { readFileSync, unwatchFile, watchFile } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { messageOf } from '../../src/support/errors.js';
import { authOf, type OtlpReceiverConfig } from './config.js';

const POLL_MS = 1000;
/** A file that is written in place is empty for a moment, and a certificate and its key change one after the other. */
const SETTLE_MS = 250;

/** Throws unless the files make a usable certificate. */
export function readCertificates({ tls }: OtlpReceiverConfig): SecureContextOptions | undefined {
  if (!tls) return undefined;
  try {
    const [cert, key, ca] = [tls.certFile, tls.keyFile, tls.clientCaFile].map((path) => path && readFileSync(path));
    const certificates = { cert, key, ca, passphrase: tls.passphrase };
    createSecureContext(certificates);
    return certificates;
  } catch (error) {
    throw new Error(`tls: ${messageOf(error)}`);
  }
}

/** It polls, which also sees a link that is swapped, as Kubernetes does for a secret. Gives the function that ends it. */
export function watchCredentialFiles(config: OtlpReceiverConfig, onChange: () => void): () => void {
  const { tls } = config;
  const auth = authOf(config);
  const tokenFiles = [auth, ...Object.values(auth?.senders ?? {})].map((holder) => holder?.tokensFile);
  const paths = [tls?.certFile, tls?.keyFile, tls?.clientCaFile, ...tokenFiles].filter((path) => path !== undefined);
  let settling: NodeJS.Timeout | undefined;
  const changed = (): void => {
    clearTimeout(settling);
    settling = setTimeout(onChange, SETTLE_MS).unref();
  };
  for (const path of paths) watchFile(path, { interval: POLL_MS, persistent: false }, changed);
  return () => {
    clearTimeout(settling);
    for (const path of paths) unwatchFile(path, changed);
  };
}
