// `ship`, `query` and the kafka and file receivers on 200,000 records and on ten times that, with a broker on the same machine.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startKafka } from '../servers/kafka.mjs';
import { timeCommand, writeRecords } from './command.mjs';
import { folder } from './measure.mjs';

/** An entry that comes from a topic gains this member. */
const RECEIVED_AT_BYTES = `,"received_at":"${new Date().toISOString()}"`.length;

const kafka = await startKafka();
const [input, output, config] = ['in.jsonl', 'out.jsonl', 'config.yaml'].map((name) => join(folder, name));

function ship(exporters, count) {
  writeFileSync(
    config,
    JSON.stringify({ exporters, service: { pipelines: { audit: { exporters: Object.keys(exporters) } } } }),
  );
  return timeCommand(['ship', input, '--config', config], count);
}

const written = () => readdirSync(folder).filter((name) => name.startsWith('out'));

/** The bytes that `ship` wrote, before compression. A gzip file ends with that number. */
function shippedBytes() {
  const sizeOf = (path) =>
    path.endsWith('.gz') ? readFileSync(path).subarray(-4).readUInt32LE() : statSync(path).size;
  return written().reduce((sum, name) => sum + sizeOf(join(folder, name)), 0);
}

/** Runs the service until its file has so many bytes. */
function receive(receivers, count, bytes) {
  const exporters = { file: { path: join(folder, 'received.jsonl'), rotation: false } };
  const pipelines = { audit: { receivers: Object.keys(receivers), exporters: ['file'] } };
  writeFileSync(config, JSON.stringify({ receivers, exporters, service: { pipelines } }));
  writeFileSync(exporters.file.path, '');
  rmSync(join(folder, '.verdictlog'), { recursive: true });
  return timeCommand(['run', '--config', config], count, () => statSync(exporters.file.path).size >= bytes);
}

async function shipToKafka(count) {
  const topic = await kafka.createTopic();
  const cost = await ship({ kafka: { brokers: kafka.brokers, topic } }, count);
  const offsets = await kafka.withAdmin((admin) => admin.fetchTopicOffsets(topic));
  if (offsets.reduce((sum, { high }) => sum + Number(high), 0) !== count)
    throw new Error('the topic has another count');
  return [cost, topic];
}

try {
  const rows = {};
  for (const count of [200_000, 2_000_000]) {
    await writeRecords(input, count);
    // The first run warms the broker's JVM.
    if (count === 200_000) await shipToKafka(count);
    const [cost, topic] = await shipToKafka(count);
    const url = `kafka://${kafka.brokers[0]}/${topic}`;
    rows[`ship to Kafka, ${count}`] = cost;
    rows[`query of Kafka, ${count}`] = await timeCommand(['query', url, '--decision', 'deny'], count);
    rows[`ship to a file, ${count}`] = await ship({ file: { path: output } }, count);
    rows[`query of a file, ${count}`] = await timeCommand(['query', output, '--decision', 'deny'], count);
    rows[`kafka receiver, ${count}`] = await receive(
      { kafka: { brokers: kafka.brokers, topic, groupId: topic } },
      count,
      shippedBytes() + count * RECEIVED_AT_BYTES,
    );
    rows[`file receiver, ${count}`] = await receive({ file: { path: input } }, count, shippedBytes());
    for (const name of written()) rmSync(join(folder, name));
  }
  console.table(rows);
} finally {
  await kafka.stop();
}
