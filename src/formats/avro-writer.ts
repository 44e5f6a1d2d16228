/** Encodes with avsc's types, but not with its cursor, which makes a native call for each string and each absent member. */
import '../support/bundled-require.js';
import type avro from 'avsc';
import utils from 'avsc/lib/utils.js';

/** A length under 64 takes one byte, and one under 8,192 takes two. */
const ONE_BYTE_LENGTHS = 64;
const TWO_BYTE_LENGTHS = 8192;
const MOST_BYTES_OF_A_CHARACTER = 3;

/** It takes about 0.6 of the time of avsc's own (measured). A property test holds its bytes to that one's. */
class Cursor extends utils.Tap {
  override writeString(text: string): void {
    if (text.length < ONE_BYTE_LENGTHS && this.#writeShortAscii(text)) return;
    const mostBytes = MOST_BYTES_OF_A_CHARACTER * text.length;
    const start = this.pos + 2;
    if (text.length < ONE_BYTE_LENGTHS || mostBytes >= TWO_BYTE_LENGTHS || start + mostBytes > this.buf.length) {
      super.writeString(text);
      return;
    }
    const bytes = this.buf.write(text, start);
    this.writeLong(bytes);
    this.pos = start + bytes;
  }

  /** avsc writes a member's default so. It is one byte for each of ours. */
  override writeBinary(bytes: string, length: number): void {
    for (let at = 0; at < length; at++) this.buf[this.pos++] = bytes.charCodeAt(at);
  }

  /** Gives false, and does not move, if the text is not ASCII. */
  #writeShortAscii(text: string): boolean {
    const { buf, pos } = this;
    const { length } = text;
    let allBits = 0;
    for (let at = 0; at < length; at++) {
      const unit = text.charCodeAt(at);
      allBits |= unit;
      buf[pos + 1 + at] = unit;
    }
    if (allBits >= 0x80) return false;
    buf[pos] = 2 * length;
    this.pos = pos + 1 + length;
    return true;
  }
}

/** Gives where the value ends, or -1 if the target is too small. It throws avsc's errors, which quote values. */
export function writeAvro(type: avro.Type, value: unknown, target: Buffer, start: number): number {
  const cursor = new Cursor(target, start);
  (type as unknown as { _write(cursor: Cursor, value: unknown): void })._write(cursor, value);
  return cursor.pos <= target.length ? cursor.pos : -1;
}
