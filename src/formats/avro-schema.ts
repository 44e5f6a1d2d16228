import { readFileSync } from 'node:fs';
import type avro from 'avsc';
import { packageFile } from '../support/files.js';
import { typeFor } from './avro-types.js';

/** What the single-object encoding puts before a body: a marker, and the schema's fingerprint. */
export const AVRO_HEADER_BYTES = 10;
const MARKER = Buffer.from([0xc3, 0x01]);

export const isSingleObject = (message: Buffer): boolean => message[0] === MARKER[0] && message[1] === MARKER[1];

/** avsc's own errors quote the value, so they never travel. */
export class AvroError extends Error {
  override readonly name = 'AvroError';
}

/** CRC-64-AVRO, the fingerprint that the single-object encoding asks for and avsc lacks. */
function fingerprint(text: string): bigint {
  const EMPTY = 0xc15d213aa4d7a795n;
  let value = EMPTY;
  for (const byte of Buffer.from(text)) {
    value ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) value = (value >> 1n) ^ (value & 1n ? EMPTY : 0n);
  }
  return value;
}

/** One of the schemas in `schemas/`. */
export class AvroSchema {
  /** With its defaults and comments, which avsc's own rendering drops. */
  readonly text: string;
  readonly type: avro.Type;
  readonly header = Buffer.concat([MARKER], AVRO_HEADER_BYTES);
  readonly #canonical: string;

  constructor(file: string) {
    const schema: unknown = JSON.parse(readFileSync(packageFile(`schemas/${file}`), 'utf8'));
    this.text = JSON.stringify(schema);
    this.type = typeFor(schema);
    this.#canonical = JSON.stringify(this.type.schema());
    this.header.writeBigUInt64LE(fingerprint(this.#canonical), MARKER.length);
  }

  /** Whether another schema reads bytes as this one does, whatever its comments. */
  equals(text: string): boolean {
    return text === this.text || JSON.stringify(typeFor(JSON.parse(text)).schema()) === this.#canonical;
  }

  heads(message: Buffer): boolean {
    return message.length >= AVRO_HEADER_BYTES && this.header.compare(message, 0, AVRO_HEADER_BYTES) === 0;
  }

  /** Absent members are null in what it gives. Throws `AvroError`. */
  decode(body: Buffer, resolver?: avro.Resolver): unknown {
    try {
      return this.type.fromBuffer(body, resolver);
    } catch {
      throw new AvroError('its Avro is cut or damaged');
    }
  }

  fits(body: Buffer): boolean {
    try {
      return this.decode(body) !== undefined;
    } catch {
      return false;
    }
  }

  /** A reader for bodies that were written under another schema, if Avro's rules resolve it to this one. */
  readerFor(text: string): ((body: Buffer) => unknown) | undefined {
    try {
      const resolver = this.equals(text) ? undefined : this.type.createResolver(typeFor(JSON.parse(text)));
      return (body) => this.decode(body, resolver);
    } catch {
      return undefined;
    }
  }
}
