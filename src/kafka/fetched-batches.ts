/** Reads the record batches that a fetch gave for one partition. */
import { decompress, type Pieces } from './codecs.js';
import { Decoder } from './internals.js';
import { BATCH_FIELDS, BATCH_FORMAT, BATCH_HEADER_BYTES } from './record-batch.js';

export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

const ATTRIBUTES = { codec: 0x07, transactional: 0x10, marker: 0x20 } as const;
/** The most bytes of a record up to the end of its offset: its length, attributes, time and offset. */
const RECORD_START_BYTES = 5 + 1 + 10 + 5;

export interface TopicMessage {
  partition: number;
  offset: number;
  value: Buffer | null;
  /** What it keeps in memory. Its value is a view, which also holds its key and its headers. */
  heldBytes: number;
  /** Its value was passed over, and is null. */
  isTooLarge?: boolean;
}

export interface AbortedTransaction {
  producerId: string;
  firstOffset: number;
}

export interface FetchedBatch {
  bytes: Buffer;
  /** The offset after it. Compaction may have left it no message near there. */
  end: number;
  /** False for the marker that ends a transaction, and for a batch of a transaction that was aborted. */
  isCommittedData: boolean;
}

/** A fetch may end with a part of a batch, which is left for the next fetch. */
export function* batchesIn(fetched: Buffer, aborted: readonly AbortedTransaction[]): Generator<FetchedBatch> {
  // A broker lists them in the order in which they ended.
  const notBegun = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const abortingProducers = new Set<string>();
  for (let rest = fetched; rest.length > BATCH_FIELDS.magic; ) {
    if (rest[BATCH_FIELDS.magic] !== BATCH_FORMAT) throw new Error('they have the format of Kafka before 0.11');
    const length = BATCH_FIELDS.afterLength + rest.readUInt32BE(BATCH_FIELDS.length);
    if (length > rest.length) return;
    const bytes = rest.subarray(0, length);
    rest = rest.subarray(length);

    const end = firstOffsetOf(bytes) + bytes.readInt32BE(BATCH_FIELDS.lastOffsetDelta) + 1;
    while ((notBegun.at(-1)?.firstOffset ?? Infinity) < end)
      abortingProducers.add((notBegun.pop() as AbortedTransaction).producerId);
    const attributes = bytes.readInt16BE(BATCH_FIELDS.attributes);
    const producerId = String(bytes.readBigInt64BE(BATCH_FIELDS.producerId));
    const isMarker = (attributes & ATTRIBUTES.marker) !== 0;
    const isAborted = (attributes & ATTRIBUTES.transactional) !== 0 && abortingProducers.has(producerId);
    if (isMarker) abortingProducers.delete(producerId);
    yield { bytes, end, isCommittedData: !isMarker && !isAborted };
  }
}

const firstOffsetOf = (batch: Buffer): number => Number(batch.readBigInt64BE(BATCH_FIELDS.firstOffset));

/** Gives the messages of a batch a few at a time, as it is decompressed. */
export async function* messagesIn(batch: Buffer, partition: number): AsyncGenerator<TopicMessage[]> {
  const codec = batch.readInt16BE(BATCH_FIELDS.attributes) & ATTRIBUTES.codec;
  const firstOffset = firstOffsetOf(batch);
  let missing = batch.readInt32BE(BATCH_FIELDS.count);
  if (missing === 0) return;
  for await (const records of recordsIn(decompress(codec, batch.subarray(BATCH_HEADER_BYTES)))) {
    missing -= records.length;
    yield records.map(({ bytes, isTooLarge }): TopicMessage => {
      const record = new Decoder(bytes);
      record.readVarInt(); // The length.
      record.forward(1); // The attributes.
      record.readVarLong(); // The time.
      const offset = firstOffset + record.readVarInt();
      if (isTooLarge) return { partition, offset, value: null, heldBytes: 0, isTooLarge };
      record.readVarIntBytes(); // The key.
      return { partition, offset, value: record.readVarIntBytes(), heldBytes: bytes.length };
    });
  }
  if (missing !== 0) throw new Error('a batch is damaged');
}

interface EncodedRecord {
  /** Of one that is too large, only the start. */
  bytes: Buffer;
  isTooLarge: boolean;
}

/** The size of the record at the start of these bytes, or `undefined` if its length has not come whole. */
function sizeOfRecord(bytes: Buffer): number | undefined {
  const lengthBytes = bytes.subarray(0, 5).findIndex((byte) => byte < 0x80) + 1;
  if (lengthBytes === 0 && bytes.length < 5) return undefined;
  const length = new Decoder(bytes).readVarInt();
  if (lengthBytes === 0 || length <= 0) throw new Error('a batch is damaged');
  return lengthBytes + length;
}

/** Splits the pieces into records. It holds one record at most, and joins the pieces of each only once. */
async function* recordsIn(pieces: Pieces): AsyncGenerator<EncodedRecord[]> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  let neededBytes = 1;
  let bytesToSkip = 0;
  for await (const piece of pieces) {
    const kept = piece.subarray(bytesToSkip);
    bytesToSkip -= piece.length - kept.length;
    // Even an empty view would keep its whole piece in memory.
    if (kept.length > 0) held.push(kept);
    heldBytes += kept.length;
    if (heldBytes < neededBytes) continue;

    const records: EncodedRecord[] = [];
    let rest = Buffer.concat(held);
    for (;;) {
      const size = sizeOfRecord(rest) ?? rest.length + 1;
      const isTooLarge = size > MAX_MESSAGE_BYTES;
      neededBytes = isTooLarge ? RECORD_START_BYTES : size;
      if (rest.length < neededBytes) break;
      records.push({ bytes: rest.subarray(0, neededBytes), isTooLarge });
      bytesToSkip = Math.max(0, size - rest.length);
      rest = rest.subarray(size);
    }
    held = [rest];
    heldBytes = rest.length;
    yield records;
  }
}
