/** Ed25519 keys, in the text form of Go's `sumdb/note`. */
import {
  createPrivateKey,
  createPublicKey,
  hash,
  type KeyObject,
  randomBytes,
  randomUUID,
  sign,
  verify,
} from 'node:crypto';
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ConfigError } from '../../support/config.js';
import { codeOf, ignore, messageOf } from '../../support/errors.js';
import { makeDirectory, syncDirectory, writeAndSync } from '../../support/files.js';
import { readSecret } from '../../support/secret.js';

const ED25519 = Buffer.from([1]);
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');
const KEY_TEXT = /^(PRIVATE\+KEY\+)?([^\s+]+)\+[0-9a-f]{8}\+([\w+/]{44})$/;

export class PublicKey {
  readonly id: Buffer;
  readonly text: string;
  /** Names it in a message. */
  readonly label: string;
  readonly #key: KeyObject;
  #renamed: PublicKey | undefined;

  constructor(
    readonly name: string,
    private readonly bytes: Buffer,
  ) {
    const typed = Buffer.concat([ED25519, bytes]);
    this.id = hash('sha256', Buffer.concat([Buffer.from(`${name}\n`), typed]), 'buffer').subarray(0, 4);
    this.label = `${name}+${this.id.toString('hex')}`;
    this.text = `${this.label}+${typed.toString('base64')}`;
    this.#key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url') } });
  }

  /** The same key under another name, which gives it another id. */
  named(name: string): PublicKey {
    if (this.#renamed?.name !== name) this.#renamed = new PublicKey(name, this.bytes);
    return this.#renamed;
  }

  verifies(text: string, signature: Buffer): boolean {
    return verify(null, Buffer.from(text), this.#key, signature);
  }
}

export class SigningKey {
  readonly publicKey: PublicKey;
  readonly #key: KeyObject;

  constructor(name: string, seed: Buffer) {
    this.#key = createPrivateKey({ format: 'der', type: 'pkcs8', key: Buffer.concat([PKCS8_PREFIX, seed]) });
    this.publicKey = new PublicKey(name, Buffer.from(this.#key.export({ format: 'jwk' }).x as string, 'base64url'));
  }

  sign(text: string): Buffer {
    return sign(null, Buffer.from(text), this.#key);
  }
}

export function parseKey(text: string): PublicKey | SigningKey | undefined {
  const [, isPrivate, name, encoded = ''] = KEY_TEXT.exec(text) ?? [];
  if (!name) return undefined;
  return new (isPrivate ? SigningKey : PublicKey)(name, Buffer.from(encoded, 'base64').subarray(1));
}

const ledgerKeys = new Map<string, PublicKey>();

/** For the text of a key that a note names, which its schema has checked. */
export function publicKeyOf(text: string): PublicKey {
  if (!ledgerKeys.has(text)) ledgerKeys.set(text, parseKey(text) as PublicKey);
  return ledgerKeys.get(text) as PublicKey;
}

const newOrigin = (): string => `verdictlog/${randomUUID()}`;

/** The origin of a new archive is the name of its key. The keys of the first release all have one name. */
export const originFor = ({ name }: PublicKey): string => (name === 'verdictlog' ? newOrigin() : name);

function readKey(path: string): PublicKey | SigningKey | undefined {
  try {
    return parseKey(readSecret(path).trim());
  } catch (error) {
    throw new ConfigError(`cannot read the key: ${messageOf(error)}`);
  }
}

export function readPublicKey(path: string): PublicKey {
  const key = readKey(path);
  if (key instanceof PublicKey) return key;
  throw new ConfigError(`${path} is no public key: give the .pub file that "verdictlog keygen" wrote`);
}

export function readSigningKey(path: string): SigningKey {
  const key = readKey(path);
  if (key instanceof SigningKey) return key;
  throw new ConfigError(`${path} is no private key: give the file without .pub that "verdictlog keygen" wrote`);
}

/** Writes a new key to `path`, and its public half to `path.pub`. It never replaces a key. */
export async function writeNewKey(path: string, name = newOrigin()): Promise<SigningKey> {
  if (!/^[!-*,-~]{1,200}$/.test(name))
    throw new ConfigError(
      'give an origin such as example.com/audit: up to 200 ASCII characters, with no space and no +',
    );
  const seed = randomBytes(32);
  const key = new SigningKey(name, seed);
  const text = `PRIVATE+KEY+${key.publicKey.label}+${Buffer.concat([ED25519, seed]).toString('base64')}\n`;
  await makeDirectory(dirname(path), 0o700);
  try {
    await writeAndSync(path, text, 'wx', 0o600);
  } catch (error) {
    if (codeOf(error) === 'EEXIST') throw new ConfigError(`${path} exists, and a key is never replaced`);
    // An empty file, as a full disk leaves it, would be taken for a damaged key at the next start.
    await rm(path, { force: true }).catch(ignore);
    throw new ConfigError(`cannot write the key ${path}: ${messageOf(error)}`);
  }
  await writeAndSync(`${path}.pub`, `${key.publicKey.text}\n`, 'w');
  await syncDirectory(dirname(path));
  return key;
}
