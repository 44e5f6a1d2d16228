import { hash } from 'node:crypto';
import { hmacWith } from './hmac.js';
import { canonicalRecord } from './id.js';
import type { InterceptionRecord } from './types.js';

const KEY_NAME = /^keyed-[0-9a-f]{8}(?:-|$)/;
/** That of `pseudonymise`, and the name that the specification recommends for a host's keyed identities. */
const OTHER_KEYED_PROVIDER = /^(?:pseudonym$|hmac-)/;
const SHORT_PROVIDER = /^[a-z][a-z0-9_-]{0,127}$/;

/** Whether the record has an identity that was not made with a key. */
export function hasUnkeyedIdentity(record: InterceptionRecord): boolean {
  const hasIdentity = Boolean(record.input_identity || record.enforced_identity);
  const provider = record.identity_provider ?? '';
  return hasIdentity && !KEY_NAME.test(provider) && !OTHER_KEYED_PROVIDER.test(provider);
}

/** Replaces identities with a keyed hash of them, so that only those who hold the key can check a guess at the content. */
export class IdentityKey {
  readonly #secret: string;
  readonly #hmac: (text: string) => string;
  /** Names the key, and tells nothing of it. */
  readonly #provider: string;

  constructor(secret: string) {
    this.#secret = secret;
    this.#hmac = hmacWith(secret);
    this.#provider = `keyed-${this.#hmac('verdictlog identity key').slice(0, 8)}`;
  }

  /** A method, so that printing the key does not show it. */
  revealSecret(): string {
    return this.#secret;
  }

  keyed(identity: string): string {
    return `keyed:${this.#hmac(identity)}`;
  }

  /** Changes the record in place. The provider's name ends with the host's, which says how the first hash was made. */
  replaceIdentities(record: InterceptionRecord): void {
    const { input_identity: input, enforced_identity: enforced, identity_provider: provider } = record;
    record.input_identity = input && this.keyed(input);
    record.enforced_identity = enforced === input ? record.input_identity : enforced && this.keyed(enforced);
    record.identity_provider = SHORT_PROVIDER.test(provider ?? '') ? `${this.#provider}-${provider}` : this.#provider;
  }
}

/** The same for one record under any key, and under none: a hash of all but the identities and the name of their key. */
export function hashWithoutKeying(record: InterceptionRecord): string {
  const hostProvider = (record.identity_provider ?? '').replace(KEY_NAME, '');
  const identity_provider = SHORT_PROVIDER.test(hostProvider) ? hostProvider : null;
  return hash(
    'sha256',
    canonicalRecord({ ...record, input_identity: null, enforced_identity: null, identity_provider }),
  );
}

/** Empty if no pipeline has keyed the record. */
export const keyNameOf = ({ identity_provider }: InterceptionRecord): string =>
  KEY_NAME.exec(identity_provider ?? '')?.[0] ?? '';
