import type avro from 'avsc';
import { typeFor } from './avro-types.js';

/** What the single-object encoding puts before a body: a marker, and the schema's fingerprint. */
export const AVRO_HEADER_BYTES = 10;
const MARKER = Buffer.from([0xc3, 0x01]);

export const isSingleObject = (message: Buffer): boolean => message[0] === MARKER[0] && message[1] === MARKER[1];

/** avsc's own errors quote the value, so they never travel. */
export class AvroError extends Error {
  override readonly name = 'AvroError';
}

/** CRC-64-AVRO, which the single-object encoding asks for and avsc lacks: its eight bytes, in hex. */
function fingerprintOf(canonical: string): string {
  const EMPTY = 0xc15d213aa4d7a795n;
  let value = EMPTY;
  for (const byte of Buffer.from(canonical)) {
    value ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) value = (value >> 1n) ^ (value & 1n ? EMPTY : 0n);
  }
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(value);
  return bytes.toString('hex');
}

/** Gives a function that is called once for each schema's text. */
export function perSchema<Result>(make: (writer: avro.Type) => Result): (writerSchema: string) => Result {
  const made = new Map<string, Result>();
  return (writerSchema) => {
    try {
      if (!made.has(writerSchema)) made.set(writerSchema, make(typeFor(JSON.parse(writerSchema))));
    } catch {
      throw new AvroError('it has a schema that this release cannot read');
    }
    return made.get(writerSchema) as Result;
  };
}

/** One of the schemas in `schemas/`. It reads what any version of it has written, by Avro's rules of resolution. */
export class AvroSchema {
  readonly type: avro.Type;
  /** Avro's canonical form, which is all that a reader needs to know of a writer. */
  readonly canonical: string;
  readonly fingerprint: string;
  readonly header: Buffer;
  #versions: Map<string, string> | undefined;

  constructor(
    /** With its defaults and comments, which the canonical form drops. */
    readonly text: string,
    /** The canonical forms that releases have written, oldest first. */
    readonly history: readonly string[],
  ) {
    this.type = typeFor(JSON.parse(text));
    this.canonical = JSON.stringify(this.type.schema());
    this.fingerprint = fingerprintOf(this.canonical);
    this.header = Buffer.concat([MARKER, Buffer.from(this.fingerprint, 'hex')]);
  }

  /** The version of this schema that has the fingerprint, if this release knows one. */
  versionWith(fingerprint: string): string | undefined {
    if (fingerprint === this.fingerprint) return this.canonical;
    this.#versions ??= new Map(this.history.map((canonical) => [fingerprintOf(canonical), canonical]));
    return this.#versions.get(fingerprint);
  }

  /** The version of this schema that wrote a message in the single-object encoding, if this release knows it. */
  writerOf(message: Buffer): string | undefined {
    if (message.length < AVRO_HEADER_BYTES || !isSingleObject(message)) return undefined;
    if (this.header.compare(message, 0, AVRO_HEADER_BYTES) === 0) return this.canonical;
    return this.versionWith(message.toString('hex', MARKER.length, AVRO_HEADER_BYTES));
  }

  canRead(writerSchema: string): boolean {
    try {
      this.resolverFor(writerSchema);
      return true;
    } catch {
      return false;
    }
  }

  /** Absent members are null in what it gives. Throws `AvroError`. */
  decode(body: Buffer, writerSchema: string = this.canonical): unknown {
    const resolver = writerSchema === this.canonical ? undefined : this.resolverFor(writerSchema);
    try {
      return this.type.fromBuffer(body, resolver);
    } catch {
      throw new AvroError('its Avro is cut or damaged');
    }
  }

  /** Whether some version of this schema reads the body. */
  fits(body: Buffer): boolean {
    return [this.canonical, ...this.history].some((writerSchema) => {
      try {
        return this.decode(body, writerSchema) !== undefined;
      } catch {
        return false;
      }
    });
  }

  /** `undefined` for a writer whose bytes need no resolution. Throws `AvroError`. */
  readonly resolverFor = perSchema((writer): avro.Resolver | undefined =>
    JSON.stringify(writer.schema()) === this.canonical ? undefined : this.type.createResolver(writer),
  );
}
