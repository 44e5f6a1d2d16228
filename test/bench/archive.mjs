// The archive beside Tessera on 1,000,000 records, and then its commands at that size and at ten times that.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { archiveExporter } from '../../dist/exporters/archive/index.js';
import { writeNewKey } from '../../dist/src/archive/format/keys.js';
import { encodeEntries } from '../../dist/src/formats/avro.js';
import { storedEntry } from '../../dist/src/pipeline/admit/stored-entry.js';
import { batchOfEntries } from '../../dist/src/pipeline/delivery/exported-batch.js';
import { shared } from '../servers/installed.mjs';
import { timeCommand, writeRecords } from './command.mjs';
import { folder, round, seed, workloads } from './measure.mjs';

const COUNT = 1_000_000;
/** As many as the delivery loop gives it at once. */
const BATCH = 1150;
const at = (name) => join(folder, name);
const bytesEach = (name) =>
  round(
    readdirSync(at(name), { recursive: true }).reduce((sum, file) => sum + statSync(join(at(name), file)).size, 0) /
      COUNT,
  );

/** Adds a million entries, which are made beforehand, and gives the rate and a trace id of theirs. */
async function write(million) {
  const batches = [];
  let [entries, trace] = [[], undefined];
  for (const record of workloads.records(COUNT, seed + million)) {
    trace ??= record.trace?.trace_id;
    if (entries.push(storedEntry({ ...record, session_id: `${record.session_id}-${million}` })) < BATCH) continue;
    batches.push(encodeEntries(entries));
    entries = [];
  }
  batches.push(encodeEntries(entries));
  const [exporter, { signal }] = [archiveExporter({ directory: at('archive'), key: at('key') }), new AbortController()];
  const began = performance.now();
  for (const [index, encoded] of batches.entries())
    await exporter.export(batchOfEntries(encoded), { signal, position: { spool: `${million}`, index: index * BATCH } });
  await exporter.close();
  return { rate: round((COUNT * 1000) / (performance.now() - began)), trace };
}

async function commands(count, trace) {
  const rows = {};
  for (const args of [
    ['query', '--trace', trace],
    ['prove', '--trace', trace],
    ['verify', '--key', 'key.pub'],
  ]) {
    const cost = await timeCommand([args[0], 'archive', ...args.slice(1)], count);
    rows[`${args[0]}, ${count}`] = {
      seconds: round(count / cost['records/s']),
      'records/s': cost['records/s'],
      'peak MB': cost['peak MB'],
    };
  }
  return rows;
}

await writeNewKey(at('key'));
await writeRecords(at('in.jsonl'), COUNT);
const peer = Number(execFileSync(shared('peers/tessera'), [at('in.jsonl'), at('tessera')], { stdio: 'pipe' }));
const first = await write(0);
const config = {
  exporters: { archive: { directory: 'shipped', key: 'key' } },
  service: { pipelines: { a: { exporters: ['archive'] } } },
};
writeFileSync(at('config.yaml'), JSON.stringify(config));
const ship = (await timeCommand(['ship', 'in.jsonl', '--config', 'config.yaml'], COUNT))['records/s'];
const row = (rate, name) => ({ 'records/s': rate, ratio: round(rate / peer), 'bytes a record': bytesEach(name) });
console.table({ Tessera: row(peer, 'tessera'), exporter: row(first.rate, 'archive'), ship: row(ship, 'shipped') });
for (const name of ['in.jsonl', 'tessera', 'shipped']) rmSync(at(name), { recursive: true });

console.table(await commands(COUNT, first.trace));
let seconds = COUNT / first.rate;
for (let million = 1; million < 10; million++) seconds += COUNT / (await write(million)).rate;
console.table(await commands(10 * COUNT, first.trace));
console.log(`Writing the 10,000,000 took ${round(seconds)} s`);
