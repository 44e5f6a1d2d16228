import { hash } from 'node:crypto';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Facts } from '../../src/record/types.js';
import { messageOf } from '../../src/support/errors.js';
import { readSecret } from '../../src/support/secret.js';
import type { AuthConfig } from './config.js';
import { HttpError } from './http-error.js';

interface NamedSender {
  facts: Facts;
  /** If it has one, its tokens serve only beside this certificate. */
  certificate: string | undefined;
}

interface CertificateNames {
  commonName: string | undefined;
  all: string[];
}

const NO_CERTIFICATE: CertificateNames = { commonName: undefined, all: [] };
const namesBySocket = new WeakMap<Socket, CertificateNames>();

/** Reading a certificate is slow, so it is done once for each connection. */
function certificateNamesOn(socket: Socket): CertificateNames {
  if (!(socket as TLSSocket).authorized) return NO_CERTIFICATE;
  let names = namesBySocket.get(socket);
  if (!names) {
    const { subject, subjectaltname = '' } = (socket as TLSSocket).getPeerCertificate();
    const commonNames = [subject?.CN ?? []].flat();
    // Node writes a name with a comma in it as a JSON string with the comma escaped, so the split is safe.
    const alternatives = subjectaltname.split(', ').flatMap((name) => /^(?:DNS|URI):(.+)$/.exec(name)?.[1] ?? []);
    names = { commonName: commonNames[0], all: [...commonNames, ...alternatives] };
    namesBySocket.set(socket, names);
  }
  return names;
}

/** One a line. The words of a comment or of a label must never become tokens. */
function tokensIn(path: string | undefined, setting: string): string[] {
  if (path === undefined) return [];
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

/** Tokens are compared by their hashes, so the time that a comparison takes tells nothing of them. */
const digest = (token: string): string => hash('sha256', token);

/** Who may send, as the config and its files say when this is made. The constructor throws if it cannot tell. */
export class Senders {
  /** A token from `auth.tokens` has no name. */
  readonly #byToken = new Map<string, NamedSender | 'unnamed'>();
  readonly #byCertificateAlone = new Map<string, NamedSender>();

  constructor(private readonly auth: AuthConfig | undefined) {
    if (!auth) return;
    for (const token of [...auth.tokens, ...tokensIn(auth.tokensFile, 'auth.tokensFile')])
      this.#byToken.set(digest(token), 'unnamed');
    for (const [name, { token, tokensFile, certificate, facts }] of Object.entries(auth.senders)) {
      const where = `auth.senders.${name}`;
      const sender = { facts: { ...facts, sender: name }, certificate };
      const claim = (owners: Map<string, NamedSender | 'unnamed'>, credential: string, kind: string): void => {
        if ((owners.get(credential) ?? sender) !== sender) throw new Error(`${where}: another sender has its ${kind}`);
        owners.set(credential, sender);
      };
      if (token) claim(this.#byToken, digest(token), 'token');
      for (const inFile of tokensIn(tokensFile, `${where}.tokensFile`)) claim(this.#byToken, digest(inFile), 'token');
      if (certificate && !token && !tokensFile) claim(this.#byCertificateAlone, certificate, 'certificate');
    }
  }

  get admitsNobody(): boolean {
    return this.auth !== undefined && this.#byToken.size + this.#byCertificateAlone.size === 0;
  }

  /** The facts that overrule what this request claims. One that is `undefined` is removed. Throws `HttpError`. */
  boundFacts(authorization: string | undefined, socket: Socket): Facts {
    const { commonName, all } = certificateNamesOn(socket);
    const token = this.auth && /^Bearer +(.+)$/i.exec(authorization ?? '')?.[1];
    const owner = token ? this.#byToken.get(digest(token)) : undefined;
    if (typeof owner === 'object' && (!owner.certificate || all.includes(owner.certificate))) return owner.facts;
    for (const name of all) {
      const sender = this.#byCertificateAlone.get(name);
      if (sender) return sender.facts;
    }
    // No configured name has an equals sign, so a certificate cannot pass as a named sender.
    if (!this.auth || owner === 'unnamed') return { sender: commonName && `CN=${commonName}` };
    const orCertificate = commonName ? ', or the certificate of a known sender' : '';
    throw new HttpError(401, `give a known token, as "Authorization: Bearer TOKEN"${orCertificate}`);
  }
}
