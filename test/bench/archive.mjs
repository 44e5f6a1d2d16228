// Writing an archive beside Tessera, on 1,000,000 records. The writers take turns, five times.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeNewKey } from '../../dist/src/archive/format/keys.js';
import { shared } from '../servers/installed.mjs';
import { startS3 } from '../servers/s3.mjs';
import { encodeAll, writeAll } from './archive-writing.mjs';
import { timeCommand, writeRecords } from './command.mjs';
import { folder, median, round, seed, workloads } from './measure.mjs';

const COUNT = 1_000_000;
const TURNS = Number(process.env.TURNS ?? 5);
const at = (name) => join(folder, name);

await writeNewKey(at('key'));
await writeRecords(at('in.jsonl'), COUNT);
const pieces = encodeAll(workloads.records(COUNT, seed));
const s3 = await startS3();
const onS3 = () => ({ url: s3.newUrl(), objectLock: 'compliance' });

async function ship(place) {
  const config = {
    exporters: { archive: { ...place, key: 'key' } },
    service: { pipelines: { a: { exporters: ['archive'] } } },
  };
  writeFileSync(at('config.yaml'), JSON.stringify(config));
  rmSync(at('.verdictlog'), { recursive: true, force: true });
  return (await timeCommand(['ship', 'in.jsonl', '--config', 'config.yaml'], COUNT))['records/s'];
}

const WRITERS = {
  Tessera: () => Number(execFileSync(shared('peers/tessera'), [at('in.jsonl'), at('out')], { stdio: 'pipe' })),
  'exporter, folder': () => writeAll({ directory: at('out'), key: at('key') }, pieces),
  'exporter, S3': () => writeAll({ ...onS3(), key: at('key') }, pieces),
  'ship, folder': () => ship({ directory: 'out' }),
  'ship, S3': () => ship(onS3()),
};

const bytesOut = () =>
  readdirSync(at('out'), { recursive: true }).reduce((sum, file) => sum + statSync(join(at('out'), file)).size, 0);
const results = Object.fromEntries(Object.keys(WRITERS).map((name) => [name, { rates: [], bytes: undefined }]));
try {
  for (let turn = 0; turn < TURNS; turn++) {
    for (const [name, write] of Object.entries(WRITERS)) {
      results[name].rates.push(await write());
      if (!name.includes('S3')) results[name].bytes = round(bytesOut() / COUNT);
      rmSync(at('out'), { recursive: true, force: true });
      // One writer's files must not still be going to the disk during the next one's turn.
      execFileSync('sync');
    }
  }
} finally {
  await s3.stop();
}

const ratio = (name, other) => round(median(results[name].rates) / median(results[other].rates));
const row = ([name, { rates, bytes }]) => [
  name,
  {
    'records/s': round(median(rates)),
    lowest: round(Math.min(...rates)),
    highest: round(Math.max(...rates)),
    'to Tessera': ratio(name, 'Tessera'),
    'to a folder': name.includes('S3') ? ratio(name, name.replace('S3', 'folder')) : '',
    'bytes a record': bytes ?? '',
  },
];
console.table(Object.fromEntries(Object.entries(results).map(row)));
