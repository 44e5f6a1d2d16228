// The service beside the OpenTelemetry Collector, each with a synced queue on disk, timed by the peers' collect.mjs.
import { execFileSync } from 'node:child_process';
import kafkajs from 'kafkajs';
import { encodeEntries } from '../../dist/src/formats/avro.js';
import { storedEntry } from '../../dist/src/pipeline/admit/stored-entry.js';
import { shared } from '../servers/installed.mjs';
import { startKafka } from '../servers/kafka.mjs';
import { CLI, COLLECTOR_CONFIG } from './command.mjs';
import { median, round, seed, workloads } from './measure.mjs';

const LOADS = [
  { batch: 1, clients: 16, records: 20_000 },
  { batch: 10, clients: 16, records: 100_000 },
  { batch: 500, clients: 4, records: 200_000 },
];
const OURS = [CLI, 'run', '--config', COLLECTOR_CONFIG];
const PEER = [shared('peers/otelcol'), '--config', shared('peers/otelcol-audit.yaml')];
const kafka = await startKafka();

function collect(load, command) {
  const options = Object.entries({ ...load, broker: kafka.brokers[0], seed }).map(
    ([key, value]) => `--${key}=${value}`,
  );
  const args = [shared('peers/collect.mjs'), ...options, '--', ...command];
  const result = JSON.parse(execFileSync(process.execPath, args, { stdio: 'pipe' }));
  if (result.messages < load.records || result.leaked) throw new Error(`loss or leak: ${JSON.stringify(result)}`);
  return result;
}

/** The CPU microseconds that kafkajs alone takes for a message like ours, made beforehand and sent 1,000 at a time. */
async function kafkajsAlone(count) {
  const messages = [...workloads.records(10_000, seed)].map((record) => ({
    key: Buffer.from(record.session_id),
    value: encodeEntries([storedEntry(record)]).bytes.subarray(4),
    headers: { traceparent: Buffer.alloc(55, '0') },
  }));
  const topic = await kafka.createTopic();
  const producer = kafka.client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  const before = process.cpuUsage();
  for (let sent = 0; sent < count; sent += 1000)
    await producer.send({ topic, messages: messages.slice(sent % 10_000, (sent % 10_000) + 1000) });
  const { user, system } = process.cpuUsage(before);
  await producer.disconnect();
  return round((user + system) / count);
}

try {
  collect(LOADS.at(-1), [process.execPath, ...OURS]); // Warms the broker's JVM.
  const rows = {};
  for (const load of LOADS) {
    const turns = [1, 2, 3].map(() => ({
      peer: collect(load, PEER),
      ours: collect(load, [process.execPath, ...OURS]),
    }));
    const of = (side, figure) => median(turns.map((turn) => turn[side][figure]));
    rows[`${load.batch} a request`] = {
      'peer/s': of('peer', 'recordsPerSecond'),
      'ours/s': of('ours', 'recordsPerSecond'),
      ratio: round(of('ours', 'recordsPerSecond') / of('peer', 'recordsPerSecond')),
      'peer CPU µs': of('peer', 'cpuMicrosecondsPerRecord'),
      'our CPU µs': of('ours', 'cpuMicrosecondsPerRecord'),
      'our p99 ms': of('ours', 'p99AckMilliseconds'),
      'our peak MB': of('ours', 'peakMegabytes'),
    };
  }
  console.table(rows);
  console.log(`kafkajs alone: ${await kafkajsAlone(200_000)} CPU µs a record`);
} finally {
  await kafka.stop();
}
