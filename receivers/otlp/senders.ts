import { hash } from 'node:crypto';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Facts } from '../../src/record/types.js';
import type { AuthConfig } from './config.js';
import { HttpError } from './http-error.js';

interface NamedSender {
  facts: Facts;
  /** If it has one, its tokens serve only beside this certificate. */
  certificate: string | undefined;
}

/** A token from `auth.tokens` has no name. */
type Owner = NamedSender | 'unnamed' | 'disputed';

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

/** Tokens are compared by their hashes, so the time that a comparison takes tells nothing of them. */
const digest = (token: string): string => hash('sha256', token);

/** Who may send, by the config and the tokens of its files. */
export class Senders {
  /** Names each credential that two senders have. Such a credential admits nobody. */
  readonly clashes: string[] = [];
  readonly #byToken = new Map<string, Owner>();
  readonly #byCertificateAlone = new Map<string, Owner>();

  constructor(
    private readonly auth: AuthConfig | undefined,
    tokensByFile: ReadonlyMap<string, readonly string[]>,
  ) {
    if (!auth) return;
    const tokensIn = (path: string | undefined): readonly string[] => (path && tokensByFile.get(path)) || [];
    for (const token of [...auth.tokens, ...tokensIn(auth.tokensFile)]) this.#byToken.set(digest(token), 'unnamed');
    for (const [name, { token, tokensFile, certificate, facts }] of Object.entries(auth.senders)) {
      const where = `auth.senders.${name}`;
      const sender = { facts: { ...facts, sender: name } as Facts, certificate };
      if (facts.tenant !== undefined) sender.facts.session_scope = 'tenant';
      const claim = (owners: Map<string, Owner>, credential: string, kind: string): void => {
        const isDisputed = (owners.get(credential) ?? sender) !== sender;
        if (isDisputed) this.clashes.push(`${where}: another sender has its ${kind}`);
        owners.set(credential, isDisputed ? 'disputed' : sender);
      };
      if (token) claim(this.#byToken, digest(token), 'token');
      for (const inFile of tokensIn(tokensFile)) claim(this.#byToken, digest(inFile), 'token');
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
      if (typeof sender === 'object') return sender.facts;
    }
    // No configured name has an equals sign, so a certificate cannot pass as a named sender.
    if (!this.auth || owner === 'unnamed') return { sender: commonName && `CN=${commonName}` };
    const orCertificate = commonName ? ', or the certificate of a known sender' : '';
    throw new HttpError(401, `give a known token, as "Authorization: Bearer TOKEN"${orCertificate}`);
  }
}
