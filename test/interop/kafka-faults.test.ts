import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { scratch } from '../helpers/files.js';
import { load } from '../helpers/otlp-load.js';
import { open } from '../helpers/pipeline.js';
import { script } from '../helpers/processes.js';
import { range, record, sequences } from '../helpers/records.js';
import { service } from '../helpers/service.js';
import { entriesIn, firstCopies, useKafka, valuesIn } from './helpers.js';

const SESSIONS = range(24).map((index) => `s-${index}`);

/** Emits for many sessions while `disturb` runs, and expects each record in the topic, first copies in order. */
async function expectAllDespite(kafka, topic, disturb, { isExactlyOnce = false, timeoutMs } = {}) {
  const { audit } = await open({ exporters: [kafkaExporter({ brokers: kafka.brokers, topic, timeoutMs })] });
  let count = 0;
  const emitRound = () => {
    for (const session_id of SESSIONS) audit.sink(record({ session_id, sequence: count }));
    count++;
  };
  const emitting = setInterval(emitRound, 10);
  await disturb(() => audit.stats().exporters.kafka).finally(() => clearInterval(emitting));
  emitRound();
  expect((await audit.shutdown({ timeoutMs: 90_000 })).remaining).toBe(0);
  const stored = await entriesIn(kafka, topic);
  if (isExactlyOnce) expect(stored).toHaveLength(count * SESSIONS.length);
  expect(firstCopies(stored)).toEqual(Object.fromEntries(SESSIONS.map((session) => [session, range(count)])));
  return audit.stats().exporters.kafka;
}

const until = (read) => expect.poll(read, { timeout: 60_000 }).toBe(true);

describe('one broker', () => {
  const kafka = useKafka();

  test('down at the start', async () => {
    const topic = await kafka.createTopic();
    await kafka.kill();
    await expectAllDespite(kafka, topic, async (stats) => {
      await until(() => stats().failures > 2);
      expect(stats().lastError).toContain(`cannot reach Kafka at ${kafka.brokers[0]}`);
      await kafka.start();
    });
  });

  test('killed in mid-run', async () => {
    await expectAllDespite(kafka, await kafka.createTopic(), async (stats) => {
      await until(() => stats().delivered > 2000);
      await kafka.kill();
      await until(() => stats().failing);
      await kafka.start();
    });
  });

  test('stopped until requests time out, so that it stores batches whose acknowledgement is lost', async () => {
    const disturb = async (stats) => {
      await until(() => stats().delivered > 500);
      kafka.signal('SIGSTOP');
      await until(() => stats().failing).finally(() => kafka.signal('SIGCONT'));
      await until(() => !stats().failing);
    };
    await expectAllDespite(kafka, await kafka.createTopic(), disturb, { isExactlyOnce: true, timeoutMs: 1500 });
  });

  test('our process is killed right after emit returned, three times in one session', async () => {
    const [topic, directory] = [await kafka.createTopic(), scratch()];
    const run = (first, ending) =>
      script(`
        import { kafkaExporter } from 'verdictlog/exporters/kafka';
        const exporters = [kafkaExporter({ brokers: ['${kafka.brokers[0]}'], topic: '${topic}' })];
        const emit = agent(await openPipeline({ directory: ${JSON.stringify(directory)}, exporters }), 's', {}, ${first});
        for (let count = 0; count < 200; count++) {
          if (${first} > 0) await new Promise((resolve) => setTimeout(resolve));
          await emit();
        }
        ${ending}`);
    for (const first of [0, 200, 400])
      expect((await run(first, "process.kill(process.pid, 'SIGKILL')")).signal).toBe('SIGKILL');
    expect((await run(600, '')).status).toBe(0);
    expect(firstCopies(await entriesIn(kafka, topic))).toEqual({ s: range(800) });
  });
});

describe('a broker with the request limit of Azure Event Hubs', () => {
  const kafka = useKafka({ settings: { 'socket.request.max.bytes': 1_046_528 } });

  test('takes a backlog of large events with no failure and no duplicate', async () => {
    const topic = await kafka.createTopic();
    const { audit } = await open({ exporters: [kafkaExporter({ brokers: kafka.brokers, topic, encoding: 'ocsf' })] });
    for (const sequence of range(250)) for (const session_id of SESSIONS) audit.sink(record({ session_id, sequence }));
    await audit.flush({ timeoutMs: 30_000 });
    expect([(await valuesIn(kafka, topic)).length, audit.stats().exporters.kafka.failures]).toEqual([6000, 0]);
  });
});

describe('two brokers', () => {
  const kafka = useKafka({ brokers: 2 });

  const placed = (round) =>
    range(6).map((partition) => ({ partition, replicas: [1 + (((partition >> (round % 2)) + (round >> 1)) % 2)] }));
  async function spreadTopic() {
    await until(async () => (await kafka.withAdmin((admin) => admin.describeCluster())).brokers.length === 2);
    return kafka.createTopic({ replicaAssignment: placed(0) });
  }
  async function movePartitions(topic, round) {
    await kafka.withAdmin(async (admin) => {
      await admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment: placed(round) }] });
      await until(async () => (await admin.listPartitionReassignments({})).topics.length === 0);
    });
    await sleep(300);
  }

  test('partitions move between them under load', async () => {
    const topic = await spreadTopic();
    const { failures } = await expectAllDespite(kafka, topic, async (stats) => {
      for (const round of range(5, 1)) {
        await until(() => stats().delivered > 0 && !stats().failing);
        await movePartitions(topic, round);
      }
    });
    expect(failures).toBeGreaterThan(0);
  });

  test('partitions move while a collector takes both protocols', async () => {
    const topic = await spreadTopic();
    const running = await service({
      exporters: { kafka: { brokers: kafka.brokers, topic } },
      settings: { threads: 1 },
    });
    const stopLoad = load(running);
    await until(async () => (await running.metric('delivered_total')) > 0);
    for (const round of range(3, 1)) await movePartitions(topic, round);
    const acknowledged = await stopLoad();
    await until(async () => (await running.metric('backlog')) === 0);
    expect(await running.metric('export_failures_total')).toBeGreaterThan(0);
    const stored = new Set(sequences(await entriesIn(kafka, topic)));
    expect(acknowledged.filter((sequence) => !stored.has(sequence))).toEqual([]);
  });

  test('the leader of replicated partitions is killed', async () => {
    const topic = await kafka.createTopic({
      replicaAssignment: range(6).map((partition) => ({ partition, replicas: partition % 2 ? [1, 2] : [2, 1] })),
    });
    await expectAllDespite(kafka, topic, async (stats) => {
      await until(() => stats().delivered > 2000);
      await kafka.kill(1);
      await until(() => stats().failing);
      await until(() => !stats().failing);
    });
  });
});
