// Each exporter and each command that reads records, on five shapes and three sizes. Start-up is included.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startKafka } from '../servers/kafka.mjs';
import { timeCommand, writeRecords } from './command.mjs';
import { folder, otlpBackend, round } from './measure.mjs';
import { recordsOf, SHAPES } from './record-shapes.mjs';

const SIZES = [100, 20_000, 200_000];
const [kafka, endpoint] = [await startKafka(), await otlpBackend()];

function ship(type, options, watch) {
  const service = { pipelines: { audit: { exporters: [type], watch } } };
  writeFileSync(join(folder, 'config.yaml'), JSON.stringify({ exporters: { [type]: options }, service }));
  return 'ship in.jsonl --config config.yaml';
}

const COMMANDS = {
  'ship to a file, watched': () => ship('file', { path: 'out/entries', notices: true }, { wholeSessions: true }),
  'ship to Kafka': ({ topic }) => ship('kafka', { brokers: kafka.brokers, topic }),
  'ship to OTLP': () => ship('otlp', { endpoint }),
  'ship to an archive': () => ship('archive', { directory: 'archive', key: 'key' }),
  'query a file': () => 'query out/entries --format csv',
  'query Kafka': ({ topic }) => `query kafka://${kafka.brokers[0]}/${topic} --decision transform`,
  'query an archive': () => 'query archive --format jsonl',
  verify: () => 'verify archive --key key.pub',
  prove: ({ trace }) => `prove archive --trace ${trace}`,
  hold: () => 'hold archive --fact tenant=none --key key',
  retain: () => 'retain archive --older-than 7y',
  report: () => 'report archive --key key.pub',
};

try {
  await timeCommand(['keygen', 'key'], 1);
  for (const shape of SHAPES) {
    const rows = Object.fromEntries(Object.keys(COMMANDS).map((name) => [name, {}]));
    for (const count of SIZES) {
      await writeRecords(join(folder, 'in.jsonl'), count, recordsOf(shape, count));
      const about = { topic: await kafka.createTopic(), trace: recordsOf(shape, 1).next().value.trace.trace_id };
      for (const [name, lineOf] of Object.entries(COMMANDS)) {
        const cost = await timeCommand(lineOf(about).split(' '), count);
        rows[name][`${count}: s`] = round(count / cost['records/s']);
        if (count > SIZES[0]) rows[name][`${count}: MB`] = cost['peak MB'];
      }
      for (const name of ['out', 'archive']) rmSync(join(folder, name), { recursive: true });
    }
    console.log(shape);
    console.table(rows);
  }
} finally {
  await kafka.stop();
}
