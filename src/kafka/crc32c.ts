/** CRC-32C, eight bytes at a step. Node has none, and kafkajs's takes a third of the producer's time (measured). */
const POLYNOMIAL = 0x82f63b78;

/** Table `n` gives what a byte adds to the checksum when `n` more bytes follow it. */
const TABLES = new Int32Array(8 * 256);
for (let at = 0; at < TABLES.length; at++) {
  let value = at < 256 ? at : (TABLES[at - 256] as number);
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? POLYNOMIAL : 0);
  TABLES[at] = value;
}

const term = (table: number, byte: number): number => TABLES[256 * table + (byte & 0xff)] as number;

export function crc32c(bytes: Buffer): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let crc = -1;
  let at = 0;
  for (; at + 8 <= bytes.length; at += 8) {
    const low = crc ^ words.getInt32(at, true);
    const high = words.getInt32(at + 4, true);
    crc = term(7, low) ^ term(6, low >>> 8) ^ term(5, low >>> 16) ^ term(4, low >>> 24);
    crc ^= term(3, high) ^ term(2, high >>> 8) ^ term(1, high >>> 16) ^ term(0, high >>> 24);
  }
  for (; at < bytes.length; at++) crc = term(0, crc ^ words.getUint8(at)) ^ (crc >>> 8);
  return ~crc >>> 0;
}
