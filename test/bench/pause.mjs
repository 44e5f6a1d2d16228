// The pauses of an application's event loop at 10,000 records a second, by exporter, each in a process of its own.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startKafka } from '../servers/kafka.mjs';
import { folder, otlpBackend } from './measure.mjs';

const kafka = await startKafka();
const otlp = { endpoint: await otlpBackend() };
const topic = { brokers: kafka.brokers, topic: await kafka.createTopic() };

const SIDES = {
  'no pipeline': {},
  file: { type: 'file', options: { path: join(folder, 'out') } },
  'file, ocsf, watched': { type: 'file', options: { path: join(folder, 'siem'), encoding: 'ocsf', notices: true } },
  kafka: { type: 'kafka', options: topic },
  otlp: { type: 'otlp', options: otlp },
  archive: { type: 'archive', options: { directory: join(folder, 'archive') } },
};

try {
  const rows = {};
  for (const [name, side] of Object.entries(SIDES)) {
    const app = fileURLToPath(new URL('pause-app.mjs', import.meta.url));
    const { stdout } = await promisify(execFile)(process.execPath, [app, JSON.stringify(side)]);
    rows[name] = JSON.parse(stdout);
  }
  console.table(rows);
} finally {
  await kafka.stop();
}
