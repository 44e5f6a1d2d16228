import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { batchesIn, messagesIn } from '../../src/kafka/fetched-batches.js';
import { BATCH_FIELDS, BATCH_HEADER_BYTES, encodeRecordBatch, NO_IDENTITY } from '../../src/kafka/record-batch.js';

function storedBatch(values, firstOffset, isGzipped) {
  let batch = encodeRecordBatch(
    values.map((value) => ({ key: Buffer.from('k'), value })),
    NO_IDENTITY,
    0,
  );
  if (isGzipped) {
    batch = Buffer.concat([batch.subarray(0, BATCH_HEADER_BYTES), gzipSync(batch.subarray(BATCH_HEADER_BYTES))]);
    batch.writeInt16BE(1, BATCH_FIELDS.attributes);
    batch.writeInt32BE(batch.length - BATCH_FIELDS.afterLength, BATCH_FIELDS.length);
  }
  batch.writeBigInt64BE(BigInt(firstOffset), BATCH_FIELDS.firstOffset);
  return batch;
}

async function read(fetched) {
  const messages = [];
  for (const { bytes } of batchesIn(fetched, [])) for await (const some of messagesIn(bytes, 0)) messages.push(...some);
  return messages;
}

// Sizes near that of a decompressed piece put the ends of pieces inside lengths, keys and values.
const size = fc.oneof(fc.nat(200), fc.integer({ min: 65_500, max: 65_540 }), fc.nat(200_000));
const values = fc.array(
  size.map((bytes) => Buffer.alloc(bytes, bytes)),
  { minLength: 1, maxLength: 8 },
);

test('every message of whole batches is read, wherever the fetch and the pieces end', async () => {
  await fc.assert(
    fc.asyncProperty(values, fc.boolean(), fc.nat(), async (given, isGzipped, cut) => {
      const next = storedBatch(given, 2 ** 40 + given.length, isGzipped);
      const messages = await read(
        Buffer.concat([storedBatch(given, 2 ** 40, isGzipped), next.subarray(0, cut % next.length)]),
      );
      expect(messages.map(({ offset }) => offset - 2 ** 40)).toEqual([...given.keys()]);
      expect(messages.every(({ value }, at) => value.equals(given[at]))).toBe(true);
    }),
  );
});

test('a batch with fewer messages than it says is an error, and no silent gap', async () => {
  await fc.assert(
    fc.asyncProperty(values, fc.nat(), async (given, cut) => {
      const whole = storedBatch(given, 0, false);
      const batch = whole.subarray(0, BATCH_HEADER_BYTES + (cut % (whole.length - BATCH_HEADER_BYTES)));
      batch.writeInt32BE(batch.length - BATCH_FIELDS.afterLength, BATCH_FIELDS.length);
      await expect(read(batch)).rejects.toThrow('a batch is damaged');
    }),
  );
});
