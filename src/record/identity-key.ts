import { hash } from 'node:crypto';
import { hmacWith } from './hmac.js';
import { canonicalRecord } from './id.js';
import type { InterceptionRecord } from './types.js';

/** Ours, that of `pseudonymise`, and the name that the specification recommends for a host's keyed identities. */
const KEYED_PROVIDER = /^(?:keyed-[0-9a-f]{8}(?:-|$)|pseudonym$|hmac-)/;
const SHORT_PROVIDER = /^[a-z][a-z0-9_-]{0,127}$/;

/** Whether the record has an identity that was not made with a key. */
export function hasUnkeyedIdentity(record: InterceptionRecord): boolean {
  const hasIdentity = Boolean(record.input_identity || record.enforced_identity);
  return hasIdentity && !KEYED_PROVIDER.test(record.identity_provider ?? '');
}

/** Replaces identities with a keyed hash of them, so that only those who hold the key can check a guess at the content. */
export class IdentityKey {
  readonly #hmac: (text: string) => string;
  /** Names the key, and tells nothing of it. */
  readonly #provider: string;

  constructor(secret: string) {
    this.#hmac = hmacWith(secret);
    this.#provider = `keyed-${this.#hmac('verdictlog identity key').slice(0, 8)}`;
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

/** A hash of all but the identities. It is the same for one record that two pipelines have keyed with different keys. */
export function hashWithoutIdentities(record: InterceptionRecord): string {
  const rest = { ...record, input_identity: null, enforced_identity: null, identity_provider: null };
  return hash('sha256', canonicalRecord(rest));
}
