import { X509Certificate } from 'node:crypto';
import { readFileSync, unwatchFile, watchFile } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { messageOf } from '../../src/support/errors.js';
import { readSecret } from '../../src/support/secret.js';
import { authOf, type OtlpReceiverConfig } from './config.js';

const POLL_MS = 1000;
/** A file that is written in place is empty for a moment, and a certificate and its key change one after the other. */
const SETTLE_MS = 250;

export interface TokenFile {
  /** Its place in the config. */
  setting: string;
  path: string;
}

export function tokenFilesOf(config: OtlpReceiverConfig): TokenFile[] {
  const auth = authOf(config);
  const files = auth?.tokensFile ? [{ setting: 'auth.tokensFile', path: auth.tokensFile }] : [];
  for (const [name, { tokensFile }] of Object.entries(auth?.senders ?? {}))
    if (tokensFile) files.push({ setting: `auth.senders.${name}.tokensFile`, path: tokensFile });
  return files;
}

/** One a line. The words of a comment or of a label must never become tokens. */
export function readTokens({ setting, path }: TokenFile): string[] {
  try {
    const lines = readSecret(path)
      .split(/\r\n?|\n/)
      .map((line) => line.trim().replace(/^#.*/, ''));
    const wrong = lines.findIndex((line) => /[^!-~]/.test(line));
    if (wrong >= 0) throw new Error(`line ${wrong + 1} must be one token, in ASCII and with no space, or a # comment`);
    return lines.filter(Boolean);
  } catch (error) {
    throw new Error(`${setting}: ${messageOf(error)}`);
  }
}

/** Node passes over an authority that it cannot read, and would then turn every client away. */
function checkAuthorities(pem: string): void {
  const [, ...blocks] = pem.split('-----BEGIN ');
  const certificates = blocks.filter((block) => /^[A-Z0-9 ]*CERTIFICATE-/.test(block));
  if (certificates.length === 0) throw new Error('clientCaFile has no certificate in PEM');
  for (const block of certificates) new X509Certificate(`-----BEGIN ${block}`);
}

/** Throws unless the files make a usable certificate. */
export function readCertificates({ tls }: OtlpReceiverConfig): SecureContextOptions | undefined {
  if (!tls) return undefined;
  try {
    const [cert, key, ca] = [tls.certFile, tls.keyFile, tls.clientCaFile].map((path) => path && readFileSync(path));
    const certificates = { cert, key, ca, passphrase: tls.passphrase };
    createSecureContext(certificates);
    if (ca) checkAuthorities(ca.toString());
    return certificates;
  } catch (error) {
    throw new Error(`tls: ${messageOf(error)}`);
  }
}

/** It polls, which also sees a link that is swapped, as Kubernetes does for a secret. Gives the function that ends it. */
export function watchCredentialFiles(config: OtlpReceiverConfig, onChange: () => void): () => void {
  const { tls } = config;
  const tokenFiles = tokenFilesOf(config).map(({ path }) => path);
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
