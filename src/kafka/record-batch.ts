/** Writes Kafka's record batch, format 2, with one allocation. kafkajs's encoder makes a dozen buffers for each message. */
import { crc32c } from './internals.js';

export interface KafkaRecord {
  key: Buffer | null;
  value: Buffer;
  /** The value of the one header that we write, in ASCII. */
  traceparent?: string | undefined;
}

/** With these, a broker knows a batch that it has stored before, and does not store it again. */
export interface BatchIdentity {
  producerId: bigint;
  producerEpoch: number;
  firstSequence: number;
}

export const NO_IDENTITY: BatchIdentity = { producerId: -1n, producerEpoch: -1, firstSequence: -1 };

/** Where the header's fields are. Those that are not named stay zero: the offset, the leader's epoch, the attributes. */
const AT = {
  length: 8,
  afterLength: 12,
  magic: 16,
  checksum: 17,
  checked: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  firstSequence: 53,
  count: 57,
} as const;
export const BATCH_HEADER_BYTES = 61;
const MAGIC = 2;
const HEADER_NAME = Buffer.from('traceparent');
const MAX_VARINT_BYTES = 5;

/** Kafka's varints are zigzag, so a number that is not negative is written doubled. */
function varintBytes(value: number): number {
  let bytes = 1;
  for (let rest = value >>> 6; rest > 0; rest >>>= 7) bytes++;
  return bytes;
}

function writeVarint(target: Buffer, start: number, value: number): number {
  let at = start;
  let rest = ((value << 1) ^ (value >> 31)) >>> 0;
  for (; rest >= 0x80; rest >>>= 7) target[at++] = rest | 0x80;
  target[at++] = rest;
  return at;
}

function writeBytes(target: Buffer, start: number, bytes: Buffer | null): number {
  if (!bytes) return writeVarint(target, start, -1);
  const at = writeVarint(target, start, bytes.length);
  target.set(bytes, at);
  return at + bytes.length;
}

const withLength = (bytes: number): number => varintBytes(bytes) + bytes;

/** All of a record but its length and its offset. The three single bytes are its attributes, its time and its header count. */
function contentBytes({ key, value, traceparent }: KafkaRecord): number {
  const header = traceparent === undefined ? 0 : withLength(HEADER_NAME.length) + withLength(traceparent.length);
  return 3 + withLength(key?.length ?? 0) + withLength(value.length) + header;
}

/** The most that a record adds to a batch, wherever it stands. */
export const maxBytesOf = (record: KafkaRecord): number => contentBytes(record) + 2 * MAX_VARINT_BYTES;

export function encodeRecordBatch(records: readonly KafkaRecord[], identity: BatchIdentity, timestamp: number): Buffer {
  const room = records.reduce((sum, record) => sum + maxBytesOf(record), BATCH_HEADER_BYTES);
  const target = Buffer.allocUnsafe(room).fill(0, 0, BATCH_HEADER_BYTES);
  let at = BATCH_HEADER_BYTES;
  for (const [offset, record] of records.entries()) {
    const { key, value, traceparent } = record;
    at = writeVarint(target, at, contentBytes(record) + varintBytes(offset));
    // No attributes, and the time of the batch.
    at = target.writeUInt16BE(0, at);
    at = writeVarint(target, at, offset);
    at = writeBytes(target, at, key);
    at = writeBytes(target, at, value);
    at = writeVarint(target, at, traceparent === undefined ? 0 : 1);
    if (traceparent === undefined) continue;
    at = writeBytes(target, at, HEADER_NAME);
    at = writeVarint(target, at, traceparent.length);
    at += target.write(traceparent, at, 'latin1');
  }
  const batch = target.subarray(0, at);
  batch.writeInt32BE(at - AT.afterLength, AT.length);
  batch.writeInt8(MAGIC, AT.magic);
  batch.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  batch.writeBigInt64BE(BigInt(timestamp), AT.firstTimestamp);
  batch.writeBigInt64BE(BigInt(timestamp), AT.maxTimestamp);
  batch.writeBigInt64BE(identity.producerId, AT.producerId);
  batch.writeInt16BE(identity.producerEpoch, AT.producerEpoch);
  batch.writeInt32BE(identity.firstSequence, AT.firstSequence);
  batch.writeInt32BE(records.length, AT.count);
  batch.writeUInt32BE(crc32c(batch.subarray(AT.checked)), AT.checksum);
  return batch;
}
