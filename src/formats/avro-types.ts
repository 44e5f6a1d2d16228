/** Types that mend where avsc would change or trust a value. The tests of `avro.ts` show each fault. */
import '../support/bundled-require.js';
import avro from 'avsc';
import { setMember } from '../record/json.js';

/** The parts of avsc's decoding cursor and types that are needed here. */
interface Tap {
  buf: Buffer;
  pos: number;
  writeLong(value: number): void;
  readLong(): number;
  skipLong(): void;
  readString(): string;
}
interface Readable {
  _read(tap: Tap): unknown;
}
interface Writable {
  _write(tap: Tap, value: unknown): void;
}

/** No item is smaller than a byte, so a count above the message's length is refused before it costs anything. */
function readBlocks(tap: Tap, readItem: () => void): void {
  let total = 0;
  for (let count = tap.readLong(); count !== 0; count = tap.readLong()) {
    if (count < 0) tap.skipLong();
    total += Math.abs(count);
    if (!(total <= tap.buf.length)) throw new RangeError('more items than bytes');
    for (let left = Math.abs(count); left > 0; left--) readItem();
  }
}

class BoundedArrayType extends avro.types.ArrayType {
  _read(tap: Tap): unknown[] {
    const items: unknown[] = [];
    readBlocks(tap, () => items.push((this.itemsType as unknown as Readable)._read(tap)));
    return items;
  }
}

class BoundedMapType extends avro.types.MapType {
  _read(tap: Tap): Record<string, unknown> {
    const map: Record<string, unknown> = {};
    readBlocks(tap, () => setMember(map, tap.readString(), (this.valuesType as Readable)._read(tap)));
    return map;
  }
}

/** A union of null and one type. avsc looks a value's branch up by its kind, which takes a fifth of all encoding (measured). */
class OptionalType extends avro.types.UnwrappedUnionType {
  _write(tap: Tap, value: unknown): void {
    tap.writeLong(value === null ? 0 : 1);
    if (value !== null) (this.types[1] as unknown as Writable)._write(tap, value);
  }
}

const TWO_TO_32 = 2 ** 32;
const longBytes = Buffer.alloc(8);

/** Exact for every safe integer. avsc's own flips the sign below -2^52, and refuses 2^53 - 1. */
const exactLong = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer): number => bytes.readInt32LE(4) * TWO_TO_32 + bytes.readUInt32LE(0),
  toBuffer(value: number): Buffer {
    longBytes.writeUInt32LE(value >>> 0, 0);
    longBytes.writeInt32LE(Math.floor(value / TWO_TO_32), 4);
    return longBytes;
  },
  fromJSON: Number,
  toJSON: Number,
  isValid: Number.isSafeInteger,
  compare: (a: number, b: number): number => Math.sign(a - b),
});

/** That costs a buffer for each number, so avsc's own way serves for the small ones, where it is right. */
const long: avro.Type = Object.setPrototypeOf(
  {
    _write(tap: Tap, value: number): void {
      if ((value | 0) === value) tap.writeLong(value);
      else (exactLong as unknown as Writable)._write(tap, value);
    },
    _read(tap: Tap): unknown {
      const [start, value] = [tap.pos, tap.readLong()];
      if (tap.pos - start <= 4) return value;
      tap.pos = start;
      return (exactLong as unknown as Readable)._read(tap);
    },
  },
  exactLong,
);

export function typeFor(schema: unknown): avro.Type {
  return avro.Type.forSchema(schema as avro.Schema, {
    registry: { long },
    typeHook(inner, options) {
      if (Array.isArray(inner) && inner.length === 2 && inner[0] === 'null') return new OptionalType(inner, options);
      const { type } = inner as { type?: unknown };
      if (type === 'array') return new BoundedArrayType(inner, options);
      return type === 'map' ? new BoundedMapType(inner, options) : undefined;
    },
  });
}
