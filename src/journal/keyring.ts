/**
 * Authenticated encryption of lines, with AES-256-GCM. Each series of lines has a key of its own, derived from the user's
 * key, a random salt and whatever the series is bound to. A line's nonce is its number in the series. So no nonce is used
 * twice, and a line opens only in its own place. docs/formats.md has the layout.
 */
import { createCipheriv, createDecipheriv, createSecretKey, hkdfSync, type KeyObject, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { parseConfig } from '../support/config.js';
import { keySchema } from '../support/key-config.js';
import { JournalError } from './errors.js';

export interface JournalKey {
  /** Stored beside what the key encrypts, so that it can be found again after a rotation. */
  keyId: string;
  /** At least 32 ASCII characters. Bytes stand for their hex digits. */
  key?: string | Uint8Array;
  keyFile?: string;
}

/** The members with which the first line of a series says how to derive its key. */
export interface SeriesStart {
  key: string;
  /** Tells a wrong key from a damaged line. */
  check: string;
  salt: string;
}

export interface SealedText {
  sealed: string;
  tag: string;
}

const CIPHER = 'aes-256-gcm';
const GCM_OPTIONS = { authTagLength: 16 } as const;

const listSchema = z
  .array(z.looseObject({ keyId: z.string().regex(/^[\w.-]{1,64}$/, 'must be letters, digits, "_", "." and "-"') }))
  .min(1)
  .refine((keys) => new Set(keys.map(({ keyId }) => keyId)).size === keys.length, 'two keys have one keyId');
const bytesSchema = z.instanceof(Uint8Array).refine(({ length }) => length >= 32, 'must have at least 32 bytes');

function secretOf(given: Record<string, unknown>, name: string): string {
  if (!(given.key instanceof Uint8Array)) return parseConfig(keySchema, given, name);
  return Buffer.from(parseConfig(bytesSchema, given.key, `${name}.key`)).toString('hex');
}

const derive = (secret: string, salt: string, purpose: string, bytes: number): Buffer =>
  Buffer.from(hkdfSync('sha256', secret, salt, `verdictlog ${purpose}`, bytes));

const checkOf = (secret: string): string => derive(secret, '', 'check', 8).toString('hex');

/** Seals lines, or opens them, in order. */
export class Series {
  readonly #key: KeyObject;
  readonly #nonce = Buffer.alloc(12);
  #count = 0;

  constructor(
    secret: string,
    readonly start: SeriesStart,
    boundTo: string,
  ) {
    this.#key = createSecretKey(derive(secret, start.salt, boundTo, 32));
  }

  seal(text: string): SealedText {
    const cipher = createCipheriv(CIPHER, this.#key, this.#nextNonce());
    const sealed = cipher.update(text, 'utf8').toString('base64');
    cipher.final();
    return { sealed, tag: cipher.getAuthTag().toString('base64') };
  }

  /** `undefined` if it has been changed, or belongs in another place. */
  open({ sealed, tag }: SealedText): string | undefined {
    try {
      const decipher = createDecipheriv(CIPHER, this.#key, this.#nextNonce(), GCM_OPTIONS);
      decipher.setAuthTag(Buffer.from(tag, 'base64'));
      const text = decipher.update(sealed, 'base64').toString();
      decipher.final();
      return text;
    } catch {
      return undefined;
    }
  }

  #nextNonce(): Buffer {
    this.#nonce.writeUIntBE(this.#count++, 6, 6);
    return this.#nonce;
  }
}

/** The first key encrypts, and any of them decrypts. */
export class Keyring {
  readonly #secrets = new Map<string, string>();

  /** Throws `ConfigError`. */
  constructor(keys: readonly JournalKey[], name: string) {
    for (const [index, { keyId, ...given }] of parseConfig(listSchema, keys, name).entries())
      this.#secrets.set(keyId, secretOf(given, `${name}.${index}`));
  }

  begin(boundTo: string): Series {
    const [key, secret] = [...this.#secrets][0] as [string, string];
    return new Series(secret, { key, check: checkOf(secret), salt: randomBytes(18).toString('base64') }, boundTo);
  }

  /** Throws `JournalError` if the key is missing or wrong. */
  resume(start: SeriesStart, boundTo: string, place: string): Series {
    const secret = this.#secrets.get(start.key);
    const name = JSON.stringify(String(start.key).slice(0, 64));
    if (secret === undefined) throw new JournalError(`${place} needs the key ${name}, which was not given`);
    if (checkOf(secret) !== start.check)
      throw new JournalError(`the key ${name} is wrong: ${place} was encrypted with another key of that id`);
    return new Series(secret, { ...start, salt: String(start.salt) }, boundTo);
  }
}

export const needsKeys = (place: string): JournalError => new JournalError(`${place} is encrypted, so give its keys`);
