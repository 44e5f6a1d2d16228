/** Writes Kafka's record batch, format 2, with one allocation. kafkajs's encoder makes a dozen buffers for each message. */
import { crc32c } from './crc32c.js';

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

/** Where the header's fields are. A producer leaves the offset, the leader's epoch and the attributes zero. */
export const BATCH_FIELDS = {
  firstOffset: 0,
  length: 8,
  afterLength: 12,
  magic: 16,
  checksum: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  firstSequence: 53,
  count: 57,
} as const;
export const BATCH_HEADER_BYTES = 61;
export const BATCH_FORMAT = 2;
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
  batch.writeInt32BE(at - BATCH_FIELDS.afterLength, BATCH_FIELDS.length);
  batch.writeInt8(BATCH_FORMAT, BATCH_FIELDS.magic);
  batch.writeInt32BE(records.length - 1, BATCH_FIELDS.lastOffsetDelta);
  batch.writeBigInt64BE(BigInt(timestamp), BATCH_FIELDS.firstTimestamp);
  batch.writeBigInt64BE(BigInt(timestamp), BATCH_FIELDS.maxTimestamp);
  batch.writeBigInt64BE(identity.producerId, BATCH_FIELDS.producerId);
  batch.writeInt16BE(identity.producerEpoch, BATCH_FIELDS.producerEpoch);
  batch.writeInt32BE(identity.firstSequence, BATCH_FIELDS.firstSequence);
  batch.writeInt32BE(records.length, BATCH_FIELDS.count);
  batch.writeUInt32BE(crc32c(batch.subarray(BATCH_FIELDS.attributes)), BATCH_FIELDS.checksum);
  return batch;
}
