import fc from 'fast-check';
import kafkajs from 'kafkajs';
import Record from 'kafkajs/src/protocol/recordBatch/record/v0/index.js';
import { RecordBatch } from 'kafkajs/src/protocol/recordBatch/v0/index.js';
import { expect, test } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { partitionOf } from '../../exporters/kafka/partition.js';
import { BatchSender } from '../../exporters/kafka/sender.js';
import { encodeRecordBatch } from '../../src/kafka/record-batch.js';
import { range } from '../helpers/records.js';

// What needs a broker is in test/interop.

test("a key gets the partition that kafkajs's Java-compatible partitioner gives it", () => {
  const java = kafkajs.Partitioners.DefaultPartitioner();
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.integer({ min: 1, max: 100 }), (session, count) => {
      const key = Buffer.from(session);
      const partitionMetadata = range(count).map((partitionId) => ({ partitionId, leader: 1 }));
      expect(partitionOf(key, count)).toBe(java({ topic: 't', partitionMetadata, message: { key } }));
    }),
  );
});

test("a record batch has the bytes that kafkajs's encoder gives it", async () => {
  const bytes = fc.oneof(fc.nat(70), fc.nat(9000)).map((length) => Buffer.alloc(length, length));
  const anyRecord = fc.record({
    key: fc.option(bytes),
    value: bytes,
    traceparent: fc.option(fc.string({ maxLength: 70 }), { nil: undefined }),
  });
  const anyIdentity = fc.record({
    producerId: fc.bigInt(-1n, 2n ** 50n),
    producerEpoch: fc.nat(9),
    firstSequence: fc.nat(),
  });
  const records = fc.array(anyRecord, { minLength: 1, maxLength: 140, size: 'max' });
  await fc.assert(
    fc.asyncProperty(records, anyIdentity, fc.maxSafeNat(), async (all, identity, time) => {
      const theirs = await RecordBatch({
        ...identity,
        producerId: String(identity.producerId),
        firstTimestamp: time,
        maxTimestamp: time,
        lastOffsetDelta: all.length - 1,
        records: all.map(({ key, value, traceparent }, offsetDelta) =>
          Record({ key, value, offsetDelta, headers: traceparent === undefined ? {} : { traceparent } }),
        ),
      });
      expect(encodeRecordBatch(all, identity, time).equals(theirs.buffer)).toBe(true);
    }),
  );
});

const LEADERS = [1, 2, 1];
const kafkaError = (type) => Object.assign(new Error(type), { type });

/** Keeps sequence numbers and limits as Kafka does. Each request meets the next of `faults`. */
function modelBroker({ faults = [], batchLimit = Infinity, requestLimit = Infinity }) {
  const stored = LEADERS.map(() => []);
  const lastBatches = new Map();
  let ids = 0n;
  const sizeOf = ({ records, identity }) => encodeRecordBatch(records, identity, 0).length;
  const append = (batch) => {
    const { partition, records, identity } = batch;
    const producer = `${identity.producerId} ${partition}`;
    const [first, next] = lastBatches.get(producer) ?? [-1, 0];
    if (sizeOf(batch) > batchLimit) return kafkaError('MESSAGE_TOO_LARGE');
    if (identity.firstSequence === first && first + records.length === next) return undefined;
    if (identity.firstSequence !== next) return kafkaError('OUT_OF_ORDER_SEQUENCE_NUMBER');
    lastBatches.set(producer, [next, next + records.length]);
    return void stored[partition].push(...records.map(({ index }) => index));
  };
  return {
    stored,
    newProducerId: async () => ({ producerId: ids++, producerEpoch: 0 }),
    async send(leader, batches) {
      expect(batches.map(({ partition }) => LEADERS[partition])).toEqual(batches.map(() => leader));
      if (batches.reduce((sum, batch) => sum + sizeOf(batch), 0) > requestLimit) throw new Error('write EPIPE');
      const fault = faults.shift();
      if (fault === 'takes them for old') return batches.map(() => kafkaError('DUPLICATE_SEQUENCE_NUMBER'));
      if (fault === 'forgets') lastBatches.clear();
      if (fault === 'request is lost') throw new Error('timed out');
      const answers = batches.map(append);
      if (fault === 'hangs up') throw new Error('read ECONNRESET');
      if (fault === 'answer is lost') throw new Error('timed out');
      return fault === 'replicas are late' ? answers.with(0, kafkaError('REQUEST_TIMED_OUT')) : answers;
    },
  };
}

const messagesOf = (sizes, from = 0) =>
  sizes.map((size, at) => ({
    key: Buffer.from(`s${(from + at) % 5}`),
    value: Buffer.from(`${from + at} `.padEnd(size)),
    index: from + at,
  }));
const byPartition = (messages) =>
  LEADERS.map((_, partition) =>
    messages.filter(({ key }) => partitionOf(key, LEADERS.length) === partition).map(({ index }) => index),
  );
const anyFaults = (...more) =>
  fc.array(fc.constantFrom('none', 'request is lost', 'answer is lost', 'replicas are late', ...more), {
    maxLength: 12,
  });

/** Tries as a delivery does: each retry has the same messages, and perhaps more after them. */
async function deliver(sender, broker, messages) {
  const refused = [];
  for (let sent = 0, end = 20, tries = 0; sent < messages.length; end += 3) {
    expect(++tries).toBeLessThan(60);
    const tooLarge = await sender.sendAll(broker, LEADERS, messages.slice(sent, end)).catch(() => undefined);
    if (!tooLarge) {
      sender.noteNewConnection();
      continue;
    }
    refused.push(...tooLarge);
    sent = end;
  }
  return refused;
}

test('whatever is lost on the way, each message that fits is stored once and in order', async () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 10, max: 900 }), fc.constant(9000)), {
    maxLength: 60,
    size: 'max',
  });
  await fc.assert(
    fc.asyncProperty(sizes, anyFaults(), fc.boolean(), async (all, faults, hasLimit) => {
      const messages = messagesOf(all);
      const broker = modelBroker(hasLimit ? { batchLimit: 2000 } : { faults: [...faults] });
      const refused = await deliver(new BatchSender(), broker, messages);
      const isRefused = ({ value }) => hasLimit && value.length > 2000;
      expect(broker.stored).toEqual(byPartition(messages.filter((it) => !isRefused(it))));
      expect(byPartition(refused)).toEqual(byPartition(messages.filter(isRefused)));
    }),
  );
});

test('when the broker forgets us, or a retry brings other messages, nothing that was acknowledged is missing', async () => {
  const calls = fc.array(fc.array(fc.integer({ min: 10, max: 900 }), { minLength: 1, maxLength: 8 }), {
    maxLength: 12,
  });
  await fc.assert(
    fc.asyncProperty(calls, anyFaults('forgets'), async (all, faults) => {
      const broker = modelBroker({ faults: [...faults], batchLimit: 2000 });
      const sender = new BatchSender();
      for (const [call, sizes] of all.entries()) {
        const messages = messagesOf(sizes, 10 * call);
        const isAcknowledged = await sender.sendAll(broker, LEADERS, messages).catch(() => false);
        if (isAcknowledged)
          expect(broker.stored.flat()).toEqual(expect.arrayContaining(messages.map(({ index }) => index)));
      }
    }),
    { numRuns: 500 },
  );
});

test('a broker that takes new messages for old ones has not stored them, however often it says so', async () => {
  const broker = modelBroker({ faults: range(4).map(() => 'takes them for old') });
  const messages = messagesOf([10]);
  await deliver(new BatchSender(), broker, messages);
  expect(broker.stored).toEqual(byPartition(messages));
});

test('hang-ups on a size that the broker has taken before make no duplicate', async () => {
  const broker = modelBroker({ faults: ['none', 'hangs up', 'hangs up', 'hangs up'] });
  const messages = messagesOf(range(30).map(() => 20_000)).map((it) => ({ ...it, key: Buffer.from('s') }));
  await deliver(new BatchSender(), broker, messages);
  expect(broker.stored).toEqual(byPartition(messages));
});

test('a new connection gets a new producer id, since it may lead to another cluster', async () => {
  const [sender, first, second] = [new BatchSender(), modelBroker({}), modelBroker({})];
  await sender.sendAll(first, LEADERS, messagesOf([10]));
  const other = new BatchSender();
  for (const index of [5, 10]) await other.sendAll(second, LEADERS, messagesOf([10], index));
  sender.noteNewConnection();
  await sender.sendAll(second, LEADERS, messagesOf([10], 15));
  expect(second.stored.flat()).toEqual([5, 10, 15]);
});

test('a broker that hangs up on large requests gets smaller ones', async () => {
  const broker = modelBroker({ requestLimit: 50_000 });
  const messages = messagesOf(range(100).map(() => 15_000));
  await deliver(new BatchSender(), broker, messages);
  expect(broker.stored).toEqual(byPartition(messages));
});

test.each([
  [{ topik: 't' }, 'unknown key "topik"'],
  [{ brokers: ['kafka://127.0.0.1:9092'] }, 'brokers.0: must be HOST:PORT'],
  [{ tls: { cafile: 'x' } }, 'kafkaExporter.tls: unknown key "cafile"'],
  [{ tls: { certFile: 'x' } }, 'a certificate and its key go together'],
  [{ sasl: { mechanism: 'plain', username: 'u', pasword: 'secret' } }, 'unknown key "pasword"'],
  [{ sasl: { mechanism: 'oauthbearer' } }, 'give one of token, tokenFile and client'],
])('a wrong option is named, and not quoted (%#)', (options, message) => {
  const make = () => kafkaExporter({ brokers: ['127.0.0.1:9092'], topic: 't', ...options });
  expect(make).toThrow(message);
  expect(make).not.toThrow('secret');
});
