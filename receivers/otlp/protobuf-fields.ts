import type { HrTime } from '@opentelemetry/api';
import protobuf from 'protobufjs';

export const WIRE_TYPE = { varint: 0, fixed64: 1, delimited: 2, fixed32: 5 } as const;

const LONGEST_KEPT_NAME = 64;
const recentNames: string[] = new Array(256).fill('');

/**
 * Steps through the fields of protobuf messages, and builds nothing for those that are skipped. A field that is read as
 * another type than it has throws, where a generated decoder would pass over it in silence.
 */
export class Fields {
  /** The number of the field that `next` has found. */
  number = 0;
  #wireType = 0;
  readonly #reader: protobuf.Reader;

  constructor(private readonly bytes: Buffer) {
    this.#reader = protobuf.Reader.create(bytes);
  }

  get position(): number {
    return this.#reader.pos;
  }

  set position(position: number) {
    this.#reader.pos = position;
  }

  /** Finds the next field of the message that ends at `end`, if it has one. The caller must read or skip it. */
  next(end: number): boolean {
    if (this.#reader.pos === end) return false;
    if (this.#reader.pos > end) throw new RangeError('a field is longer than its message');
    const tag = this.#reader.uint32();
    this.number = tag >>> 3;
    this.#wireType = tag & 7;
    if (this.number === 0) throw new RangeError('a field has the number 0');
    return true;
  }

  skip(): void {
    this.#reader.skipType(this.#wireType);
  }

  /** Steps into a message, and gives its end. */
  enter(): number {
    const length = this.#as(WIRE_TYPE.delimited).uint32();
    const end = this.#reader.pos + length;
    if (end > this.bytes.length) throw new RangeError('a field is longer than the body');
    return end;
  }

  /** Broken UTF-8 is replaced, so that a fault in a payload does not cost the records beside it. */
  text(encoding: 'utf8' | 'hex' = 'utf8'): string {
    const end = this.enter();
    const start = this.#reader.pos;
    this.#reader.pos = end;
    return this.bytes.toString(encoding, start, end);
  }

  /** As `text`, for one that comes again and again, such as a key. Comparing it is quicker than decoding it. */
  name(): string {
    const { bytes } = this;
    const end = this.enter();
    const start = this.#reader.pos;
    this.#reader.pos = end;
    const length = end - start;
    if (length === 0 || length > LONGEST_KEPT_NAME) return bytes.toString('utf8', start, end);
    const slot = (31 * length + 7 * (bytes[start + (length >> 1)] as number) + (bytes[end - 1] as number)) & 0xff;
    const recent = recentNames[slot] as string;
    let isSame = recent.length === length;
    for (let at = 0; isSame && at < length; at++) isSame = recent.charCodeAt(at) === bytes[start + at];
    if (isSame) return recent;
    const name = bytes.toString('utf8', start, end);
    // Only in ASCII is each character its own byte.
    if (Buffer.byteLength(name) === name.length) recentNames[slot] = name;
    return name;
  }

  uint32(): number {
    return this.#as(WIRE_TYPE.varint).uint32();
  }

  int64(): number {
    const { low, high } = this.#as(WIRE_TYPE.varint).int64();
    return high * 2 ** 32 + (low >>> 0);
  }

  fixed32(): number {
    return this.#as(WIRE_TYPE.fixed32).fixed32();
  }

  double(): number {
    return this.#as(WIRE_TYPE.fixed64).double();
  }

  /** From a fixed64 of nanoseconds. */
  time(): HrTime {
    const reader = this.#as(WIRE_TYPE.fixed64);
    const low = reader.fixed32();
    const high = reader.fixed32();
    // 2^32 is 4 seconds and 294,967,296 ns. In two halves of 16 bits, no product leaves the exact doubles.
    const upper = (high >>> 16) * 294_967_296;
    const rest = (upper % 1e9) * 65_536 + (high & 0xffff) * 294_967_296 + low;
    return [high * 4 + Math.floor(upper / 1e9) * 65_536 + Math.floor(rest / 1e9), rest % 1e9];
  }

  #as(wireType: number): protobuf.Reader {
    if (this.#wireType !== wireType) throw new TypeError('a field has the wrong type');
    return this.#reader;
  }
}
