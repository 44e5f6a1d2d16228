// `ship` to Kafka and to a file in each encoding, and through the processors. The sides take three turns.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startKafka } from '../servers/kafka.mjs';
import { timeCommand, writeRecords } from './command.mjs';
import { folder, median, round } from './measure.mjs';

const COUNT = 200_000;
const kafka = await startKafka();

async function ship(type, { processors = {}, watch, ...options }) {
  const place =
    type === 'file' ? { path: 'out/entries' } : { brokers: kafka.brokers, topic: await kafka.createTopic() };
  const pipelines = { audit: { processors: Object.keys(processors), exporters: [type], watch } };
  const config = { processors, exporters: { [type]: { ...place, ...options } }, service: { pipelines } };
  writeFileSync(join(folder, 'config.yaml'), JSON.stringify(config));
  rmSync(join(folder, 'out'), { recursive: true, force: true });
  return timeCommand(['ship', 'in.jsonl', '--config', 'config.yaml'], COUNT);
}

const SIDES = {
  'kafka, avro': ['kafka', {}],
  ...Object.fromEntries(
    ['kafka', 'file'].flatMap((type) =>
      ['json', 'ocsf', 'ecs'].map((encoding) => [`${type}, ${encoding}`, [type, { encoding }]]),
    ),
  ),
  'kafka, avro, watched': ['kafka', { notices: true, watch: { wholeSessions: true } }],
  'kafka, avro, pseudonymised': ['kafka', { processors: { pseudonymise: { key: 'k'.repeat(32) } } }],
};

try {
  await writeRecords(join(folder, 'in.jsonl'), COUNT);
  await ship('kafka', {}); // Warms the broker's JVM.
  const turns = Object.fromEntries(Object.keys(SIDES).map((name) => [name, []]));
  for (let turn = 0; turn < 3; turn++)
    for (const [name, side] of Object.entries(SIDES)) turns[name].push(await ship(...side));
  const of = (name, figure) => median(turns[name].map((cost) => cost[figure]));
  const row = (name) => ({
    'records/s': of(name, 'records/s'),
    '÷ avro': round(of(name, 'records/s') / of('kafka, avro', 'records/s')),
    'CPU µs a record': of(name, 'CPU µs a record'),
    'peak MB': of(name, 'peak MB'),
  });
  console.table(Object.fromEntries(Object.keys(SIDES).map((name) => [name, row(name)])));
} finally {
  await kafka.stop();
}
