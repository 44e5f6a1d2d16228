/** Ed25519 keys, in the text form of Go's `sumdb/note`. */
import { createPrivateKey, createPublicKey, hash, type KeyObject, randomBytes, sign, verify } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ConfigError } from '../support/config.js';
import { codeOf, ignore, messageOf } from '../support/errors.js';
import { makeDirectory, syncDirectory, writeAndSync } from '../support/files.js';
import { readSecret } from '../support/secret.js';

const ED25519 = Buffer.from([1]);
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');
const KEY_TEXT = /^(PRIVATE\+KEY\+)?([^\s+]+)\+[0-9a-f]{8}\+([\w+/]{44})$/;

export class PublicKey {
  readonly id: Buffer;
  readonly text: string;
  /** Names it in a message. */
  readonly label: string;
  readonly #key: KeyObject;

  constructor(
    readonly name: string,
    bytes: Buffer,
  ) {
    const typed = Buffer.concat([ED25519, bytes]);
    this.id = hash('sha256', Buffer.concat([Buffer.from(`${name}\n`), typed]), 'buffer').subarray(0, 4);
    this.label = `${name}+${this.id.toString('hex')}`;
    this.text = `${this.label}+${typed.toString('base64')}`;
    this.#key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url') } });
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
export async function writeNewKey(path: string): Promise<SigningKey> {
  const seed = randomBytes(32);
  const key = new SigningKey('verdictlog', seed);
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
