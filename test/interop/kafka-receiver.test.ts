import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { TopicCluster } from '../../src/kafka/topic-cluster.js';
import { allText, jsonLines } from '../helpers/files.js';
import { CLI, start } from '../helpers/processes.js';
import { CANARY, encodeEntry, entries, range, record, sequences } from '../helpers/records.js';
import { eventually, runService, service } from '../helpers/service.js';
import { installed } from '../servers/installed.mjs';
import { produce, useKafka } from './helpers.js';

const kafka = useKafka();

const messagesOf = (count, from = 0, partition = 0) =>
  entries(count, from).map((entry) => ({ value: encodeEntry(entry), partition }));
const send = (topic, ...which) => produce(kafka, topic, messagesOf(...which));
const reading = (topic, more) =>
  service({ receivers: { kafka: { brokers: kafka.brokers, topic, groupId: topic } }, ...more });
const query = (topic) =>
  start(process.execPath, [CLI, 'query', `kafka://${kafka.brokers[0]}/${topic}`, '--format=jsonl']).ended;
const distinct = (all) => [...new Set(sequences(all))].sort((a, b) => a - b);
const peakMegabytes = ({ child }) => /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] / 1024;
const removeUpTo = (topic, offset, partition = 0) =>
  kafka.withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(offset) }] });
  });
const committed = (topic) =>
  kafka.withAdmin(async (admin) => {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    return partitions.map(({ offset }) => Number(offset)).sort((a, b) => a - b);
  });
const addPartition = async (topic) => {
  await kafka.withAdmin((admin) => admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] }));
  await eventually(async () =>
    expect(await kafka.withAdmin((admin) => admin.fetchTopicOffsets(topic))).toHaveLength(2),
  );
};
async function makeAgain(topic) {
  await kafka.withAdmin((admin) => admin.deleteTopics({ topics: [topic] }));
  await kafka.createTopic({ topic, numPartitions: 1 });
}

test.each(['uncompressed', 'gzip', 'snappy', 'lz4', 'zstd'])(
  'the kafka receiver reads entries and JSON records from a topic that is %s, and passes over poison',
  async (value) => {
    const topic = await kafka.createTopic({ numPartitions: 1, configEntries: [{ name: 'compression.type', value }] });
    const [entry] = entries(1);
    const values = [encodeEntry(entry), CANARY, null, JSON.stringify(record({ sequence: 1, target: CANARY }))];
    await produce(
      kafka,
      topic,
      values.map((value) => ({ value })),
    );
    const { written, metric, log, cwd } = await service({
      receivers: { kafka: { brokers: kafka.brokers, topic, groupId: topic } },
    });
    await eventually(() => expect(written()).toMatchObject([entry, { record: { sequence: 1 } }]));
    expect([await metric('refused_total'), log()]).toEqual([2, expect.stringContaining('partition 0, offset 1')]);
    expect(allText(cwd) + log()).not.toContain(CANARY);
  },
);

test("messages that the topic's retention removes before they are read are counted as dropped", async () => {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  const send = (count, from) =>
    produce(
      kafka,
      topic,
      entries(count, from).map((entry) => ({ value: encodeEntry(entry) })),
    );
  const receivers = { kafka: { brokers: kafka.brokers, topic, groupId: topic } };
  await send(2, 0);
  const first = await service({ receivers });
  await eventually(() => expect(first.written()).toHaveLength(2));
  await first.stop();
  await send(5, 2);
  await kafka.withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '5' }] });
  });
  const { written, metric, log } = await service({ receivers });
  await eventually(() => expect(sequences(written())).toEqual([5, 6]));
  expect([await metric('dropped_total'), log()]).toEqual([3, expect.stringContaining('missed 3 records')]);
});

test('when one of two group members is killed, the other goes on, and nothing is lost', async () => {
  const topic = await kafka.createTopic();
  const receivers = { kafka: { brokers: kafka.brokers, topic, groupId: topic, sessionTimeoutMs: 6000 } };
  const [first, second] = [await service({ receivers }), await service({ receivers })];
  let count = 0;
  const send = () => {
    const batch = entries(600, count);
    count += 600;
    return produce(
      kafka,
      topic,
      batch.map((entry, index) => ({ value: encodeEntry(entry), partition: index % 6 })),
    );
  };
  while (first.written().length === 0 || second.written().length === 0) await send().then(() => sleep(200));
  await Promise.all([send(), sleep(30).then(first.kill)]);
  await send();
  // The killed member's spool has what it committed and had not delivered.
  await eventually(
    () => expect(sequences(second.written())).toEqual(expect.arrayContaining(range(6, count - 6))),
    60_000,
  );
  await runService(first.cwd);
  await eventually(() => expect(distinct([...first.written(), ...second.written()])).toEqual(range(count)), 60_000);
});

test('messages of aborted transactions become no entries, however the transactions overlap', async () => {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  async function producer(name) {
    const options = { transactionalId: topic + name, idempotent: true, maxInFlightRequests: 1 };
    const made = kafka.client.producer({ ...options, createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await made.connect();
    onTestFinished(() => made.disconnect());
    return async (sequence) => {
      const transaction = await made.transaction();
      await transaction.send({ topic, messages: messagesOf(2, sequence) });
      return transaction;
    };
  }
  const [a, b, c] = [await producer('a'), await producer('b'), await producer('c')];
  const [outer, kept, inner] = [await a(100), await c(0), await b(200)];
  await inner.abort();
  await send(topic, 1, 2);
  await (await b(3)).commit();
  await outer.abort();
  await kept.commit();
  await (await a(5)).commit();
  await (await a(300)).abort();

  const { written } = await reading(topic);
  await eventually(async () => expect(await committed(topic)).toEqual([19]));
  await eventually(() => expect(sequences(written())).toEqual(range(7)));
  expect(sequences(jsonLines((await query(topic)).stdout))).toEqual(range(7));
});

describe('memory', () => {
  const padded = (sequence, bytes) => ({ value: JSON.stringify(record({ sequence, target: 'x'.repeat(bytes) })) });
  async function sendInOneBatch(topic, messages) {
    const producer = kafka.client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await producer.connect();
    await producer
      .send({ topic, messages, compression: kafkajs.CompressionTypes.GZIP })
      .finally(() => producer.disconnect());
  }

  const codecs = process.env.SOAK ? ['zstd', 'gzip', 'lz4'] : ['zstd'];

  test.each(codecs)('400 MB in a few %s batches are read in bounded memory', async (value) => {
    const configEntries = [{ name: 'compression.type', value }];
    const topic = await kafka.createTopic({ numPartitions: 1, configEntries });
    for (const first of range(4))
      await sendInOneBatch(
        topic,
        range(500).map((at) => padded(500 * first + at, 200_000)),
      );
    const running = await reading(topic);
    await eventually(() => expect(running.written()).toHaveLength(2000), 60_000);
    expect(sequences(running.written())).toEqual(range(2000));
    expect(peakMegabytes(running)).toBeLessThan(300);
  });

  test('400 MB of headers, and a message of 400 MB, are passed over in bounded memory', async () => {
    const configEntries = [{ name: 'compression.type', value: 'zstd' }];
    const topic = await kafka.createTopic({ numPartitions: 1, configEntries });
    const headers = { padding: Buffer.alloc(200_000) };
    await sendInOneBatch(topic, [{ value: Buffer.alloc(400e6) }]);
    for (const first of range(4))
      await sendInOneBatch(
        topic,
        range(500).map((at) => ({ ...padded(500 * first + at, 1), headers })),
      );
    const running = await reading(topic);
    await eventually(() => expect(running.written()).toHaveLength(2000), 60_000);
    expect(await running.metric('refused_total')).toBe(1);
    expect(peakMegabytes(running)).toBeLessThan(300);
  });

  test('a message over the limit is refused, and those beside it in its batch are read', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await sendInOneBatch(topic, [padded(0, 10), padded(1, 65 * 2 ** 20), padded(2, 10)]);
    const { status, stdout, stderr } = await query(topic);
    expect([status, sequences(jsonLines(stdout))]).toEqual([1, [0, 2]]);
    expect(stderr).toContain('partition 0, offset 1: it is larger than 67108864 bytes');
  });
});

describe('retention is reported', () => {
  test('when it leaves no message, and the group had read none', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    const first = await reading(topic);
    await eventually(async () => expect(await committed(topic)).toEqual([0]));
    await first.stop();
    await send(topic, 4);
    await removeUpTo(topic, 4);
    const { metric } = await reading(topic);
    await eventually(async () => expect([await metric('dropped_total'), await committed(topic)]).toEqual([4, [4]]));
  });

  test('in a partition that was added while the receiver was stopped', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    const first = await reading(topic);
    await eventually(async () => expect(await committed(topic)).toEqual([0]));
    await first.stop();
    await addPartition(topic);
    await send(topic, 4, 0, 1);
    await removeUpTo(topic, 3, 1);
    const { metric, written } = await reading(topic);
    await eventually(() => expect(sequences(written())).toEqual([3]));
    expect(await metric('dropped_total')).toBe(3);
  });

  test('but not to a new group, which was owed nothing', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await send(topic, 4);
    await removeUpTo(topic, 3);
    const { metric, written } = await reading(topic);
    await eventually(() => expect(sequences(written())).toEqual([3]));
    expect(await metric('dropped_total')).toBe(0);
  });
});

describe('a topic that is deleted and made again', () => {
  test('is read from its start, although it is longer than the old one by then', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await send(topic, 3);
    const { written, child, metric, log } = await reading(topic);
    await eventually(async () => expect(await committed(topic)).toEqual([3]));
    child.kill('SIGSTOP');
    await sleep(500);
    await makeAgain(topic);
    await send(topic, 10, 3);
    child.kill('SIGCONT');
    await eventually(() => expect(sequences(written())).toEqual(range(13)));
    expect([await metric('dropped_total'), log()]).toEqual([0, expect.stringContaining('was deleted and made again')]);
  });

  test('is read from its start, although the group has an offset of the old one', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await send(topic, 3);
    const broker = new TopicCluster(kafka.client, topic);
    onTestFinished(() => broker.disconnect());
    await broker.findLeaders();
    const coordinator = await broker.internals.findGroupCoordinator({ groupId: topic });
    const partitions = [{ partition: 0, offset: '2', metadata: 'another-topic-id/1' }];
    await coordinator.offsetCommit({
      groupId: topic,
      groupGenerationId: -1,
      memberId: '',
      topics: [{ topic, partitions }],
    });
    const { written } = await reading(topic);
    await eventually(() => expect(sequences(written())).toEqual(range(3)));
  });

  test('while the receiver is stopped is noticed, and what retention took of the new one is counted', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await send(topic, 3);
    const first = await reading(topic);
    await eventually(() => expect(first.written()).toHaveLength(3));
    await first.stop();
    await makeAgain(topic);
    await send(topic, 4, 3);
    await removeUpTo(topic, 2);
    const { written, metric, log } = await reading(topic, { cwd: first.cwd });
    await eventually(() => expect(sequences(written())).toEqual([0, 1, 2, 5, 6]));
    expect([await metric('dropped_total'), log()]).toEqual([2, expect.stringContaining('was deleted and made again')]);
  });

  test('loses what was unread, and that is counted', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    const producer = kafka.client.producer({
      transactionalId: topic,
      idempotent: true,
      maxInFlightRequests: 1,
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    // An open transaction keeps readers from all that follows it.
    await (await producer.transaction()).send({ topic, messages: messagesOf(1, 100) });
    await send(topic, 4, 101);
    expect((await query(topic)).stderr).toContain('5 messages of partition 0 are not read');
    const { metric, written } = await reading(topic);
    await eventually(async () => expect(await committed(topic)).toEqual([0]));
    await sleep(500);
    await makeAgain(topic);
    await send(topic, 1);
    await eventually(() => expect(sequences(written())).toEqual([0]));
    expect(await metric('dropped_total')).toBe(5);
  });
});

test('receivers of different topics in one group each get all of their topic', async () => {
  const topics = [await kafka.createTopic({ numPartitions: 2 }), await kafka.createTopic({ numPartitions: 3 })];
  const of = (topic) => ({ brokers: kafka.brokers, topic, groupId: topics[0] });
  const { written } = await service({
    receivers: { 'kafka/a': of(topics[0]), 'kafka/b': of(topics[1]), 'kafka/c': of(topics[1]) },
  });
  await eventually(async () => {
    const { groups } = await kafka.withAdmin((admin) => admin.describeGroups([topics[0]]));
    expect([groups[0].state, groups[0].members.length]).toEqual(['Stable', 3]);
  });
  for (const at of range(5)) await send(topics[at < 2 ? 0 : 1], 1, at, at < 2 ? at : at - 2);
  await eventually(() => expect(distinct(written())).toEqual(range(5)));
});

test('a new partition is read within seconds', async () => {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  await send(topic, 1);
  const { written } = await reading(topic);
  await eventually(() => expect(written()).toHaveLength(1));
  await addPartition(topic);
  await send(topic, 2, 1, 1);
  await eventually(() => expect(sequences(written())).toEqual(range(3)));
});

test('on Node 24 an idle receiver sets few timers, and its log is all JSON with no warning', async () => {
  const topic = await kafka.createTopic();
  await send(topic, 1);
  const countTimers = `let timers = 0;
    const { createHook } = await import('node:async_hooks');
    createHook({ init: (_, type) => void (timers += type === 'Timeout') }).enable();
    process.on('SIGUSR2', () => { console.log(timers); timers = 0; });`;
  const preload = `--import=data:text/javascript,${encodeURIComponent(countTimers)}`;
  const { written, child, output, log } = await reading(topic, { command: [installed('node-24'), preload, CLI] });
  await eventually(() => expect(written()).toHaveLength(1));
  child.kill('SIGUSR2');
  await sleep(2000);
  child.kill('SIGUSR2');
  await eventually(() => expect(jsonLines(output.stdout)).toHaveLength(2));
  expect(jsonLines(output.stdout)[1]).toBeLessThan(200);
  expect(jsonLines(log()).filter(({ level }) => level !== 'info')).toEqual([]);
});
