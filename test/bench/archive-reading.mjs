// The commands on an archive of 1,000,000 entries, of ten times that, and of seven quiet years, in a folder and on S3.
import { linkSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { mock } from 'node:test';
import { archiveExporter } from '../../dist/exporters/archive/index.js';
import { writeNewKey } from '../../dist/src/archive/format/keys.js';
import { batchOfEntries } from '../../dist/src/pipeline/delivery/exported-batch.js';
import { s3Environment, startS3, startS3Proxy } from '../servers/s3.mjs';
import { encodeAll, writeAll } from './archive-writing.mjs';
import { timeCommand } from './command.mjs';
import { folder, round, seed, workloads } from './measure.mjs';

const MILLION = 1_000_000;
const DAYS = 2555;
const SEGMENTS_A_DAY = 4;
const PUBLISHED = 525_600;
const at = (name) => join(folder, name);
const rows = {};

/** Records with sessions of their own. `wanted` gets the filters that find two of them. */
function* recordsOf(count, part, wanted, timestamp) {
  for (const record of workloads.records(count, seed + part)) {
    const session_id = `${record.session_id}-${part}`;
    if (record.trace && wanted.length < 2)
      wanted.push([wanted.length ? '--session' : '--trace', wanted.length ? session_id : record.trace.trace_id]);
    yield { ...record, session_id, timestamp: timestamp ?? record.timestamp };
  }
}

async function time(label, args) {
  proxy.requests.length = 0;
  const cost = await timeCommand(args, 1);
  rows[label] = {
    seconds: round(cost['µs a record'] / 1e6),
    'peak MB': cost['peak MB'],
    requests: proxy.requests.length || '',
  };
  console.error(label, rows[label]);
}

async function timeAll(name, directory, [byTrace, bySession]) {
  await time(`${name}: query --trace`, ['query', directory, ...byTrace]);
  await time(`${name}: query --session`, ['query', directory, ...bySession]);
  await time(`${name}: prove --session`, ['prove', directory, ...bySession]);
  await time(`${name}: query --count-by`, ['query', directory, '--count-by', 'day,outcome']);
  await time(`${name}: verify`, ['verify', directory, '--key', 'key.pub']);
}

async function timeOnS3(name, directory, [byTrace, bySession]) {
  const url = s3.newUrl();
  await time(`${name}: copy to S3`, ['copy', directory, url, '--object-lock', 'compliance']);
  await time(`${name}: first query on S3`, ['query', url, '--id', '0'.repeat(32)]);
  await time(`${name}: query --trace on S3`, ['query', url, ...byTrace]);
  await time(`${name}: query --session on S3`, ['query', url, ...bySession]);
}

/** Five entries every six hours, each time in a segment of their own, and a published checkpoint each day. */
async function writeQuietYears(wanted) {
  const began = Date.now() - DAYS * 86_400_000;
  mock.timers.enable({ apis: ['Date'], now: began });
  const { signal } = new AbortController();
  const options = {
    directory: at('quiet'),
    key: at('key'),
    segmentAgeMs: 3_600_000,
    publish: { directory: at('published') },
    intervalMs: 20,
  };
  const exporter = archiveExporter(options);
  for (let turn = 0; turn < DAYS * SEGMENTS_A_DAY; turn++) {
    mock.timers.setTime(began + (turn * 86_400_000) / SEGMENTS_A_DAY);
    const [batch] = encodeAll(recordsOf(5, turn, turn >= 4000 ? wanted : [], new Date().toISOString()));
    await exporter.export(batchOfEntries(batch), { signal, position: { spool: 'quiet', index: 5 * turn } });
  }
  await exporter.close();
  mock.timers.reset();
  return options;
}

async function timeStart(options) {
  const pauses = monitorEventLoopDelay({ resolution: 1 });
  const exporter = archiveExporter(options);
  const began = performance.now();
  pauses.enable();
  await exporter.open({ directory: undefined, log() {} });
  pauses.disable();
  console.log(
    `A writer starts on the seven years in ${round(performance.now() - began)} ms; longest pause ${round(pauses.max / 1e6)} ms`,
  );
  await exporter.close();
}

await writeNewKey(at('key'));
const s3 = await startS3();
const proxy = await startS3Proxy(s3.endpoint);
Object.assign(process.env, s3Environment(proxy.endpoint), { VERDICTLOG_CACHE: at('cache') });
try {
  const inQuiet = [];
  await timeStart(await writeQuietYears(inQuiet));
  await timeAll('7 years', 'quiet', inQuiet);
  await timeOnS3('7 years', 'quiet', inQuiet);
  // A busy year's number of checkpoints, as further names for those that there are.
  const published = readdirSync(at('published'));
  for (let count = published.length; count < PUBLISHED; count++)
    linkSync(at(`published/${published[count % published.length]}`), at(`published/${count}.checkpoint`));
  await time(`7 years: verify with ${PUBLISHED} checkpoints`, [
    'verify',
    'quiet',
    '--key',
    'key.pub',
    '--checkpoints',
    'published',
  ]);

  const inBusy = [];
  for (let part = 0; part < 10; part++) {
    await writeAll({ directory: at('busy'), key: at('key') }, encodeAll(recordsOf(MILLION, part, inBusy)), `${part}`);
    if (part === 0) await timeAll('1,000,000', 'busy', inBusy);
  }
  await timeAll('10,000,000', 'busy', inBusy);
  await timeOnS3('10,000,000', 'busy', inBusy);
} finally {
  proxy.stop();
  await s3.stop();
}
console.table(rows);
