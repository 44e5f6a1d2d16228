// The service beside the OpenTelemetry Collector, each with a synced queue on disk, timed by the peers' collect.mjs.
import { execFileSync } from 'node:child_process';
import { shared } from '../servers/installed.mjs';
import { startKafka } from '../servers/kafka.mjs';
import { CLI, COLLECTOR_CONFIG } from './command.mjs';
import { median, round, seed } from './measure.mjs';

const LOADS = [
  { batch: 1, clients: 32, records: 40_000 },
  { batch: 10, clients: 32, records: 200_000 },
  { batch: 500, clients: 4, records: 200_000 },
  { batch: 500, clients: 4, records: 20_000 },
].flatMap((load) => ['http', 'grpc'].map((protocol) => ({ ...load, protocol })));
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

try {
  collect(
    LOADS.find(({ batch }) => batch === 500),
    [process.execPath, ...OURS],
  ); // Warms the broker's JVM.
  const rows = {};
  for (const load of LOADS) {
    const turns = [1, 2, 3].map(() => ({
      peer: collect(load, PEER),
      ours: collect(load, [process.execPath, ...OURS]),
    }));
    const of = (side, figure) => median(turns.map((turn) => turn[side][figure]));
    rows[`${load.records} by ${load.batch}, ${load.protocol}`] = {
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
} finally {
  await kafka.stop();
}
