// What it costs to key other hosts' identities: `ship` to a file with the default key, beside `identities: keep`.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { timeCommand, writeRecords } from './command.mjs';
import { folder, median, round } from './measure.mjs';

const COUNT = 200_000;
await writeRecords(join(folder, 'in.jsonl'), COUNT);

async function cpuMicroseconds(identities) {
  const service = { identities, pipelines: { a: { exporters: ['file'] } } };
  writeFileSync(join(folder, 'config.yaml'), JSON.stringify({ exporters: { file: { path: 'out/entries' } }, service }));
  rmSync(join(folder, 'out'), { recursive: true, force: true });
  return (await timeCommand(['ship', 'in.jsonl', '--config', 'config.yaml'], COUNT))['CPU µs a record'];
}

const kept = [];
const keyed = [];
for (let turn = 0; turn < 5; turn++) {
  kept.push(await cpuMicroseconds('keep'));
  keyed.push(await cpuMicroseconds(undefined));
}
const ratio = round(median(keyed) / median(kept));
console.table({ 'CPU µs a record': { kept: median(kept), keyed: median(keyed), ratio } });
