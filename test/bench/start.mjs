// What it costs to have it at all: installed size, import time, and the commands that read no records.
import { execFileSync, execSync } from 'node:child_process';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { JsonlJournal, message, Protocol, Script, Session, send } from 'verdictlog';
import { timeCommand } from './command.mjs';
import { folder, median, round, seed, workloads } from './measure.mjs';

const tarball = String(
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', folder]),
).trim();
execSync(`npm init --yes && npm install --silent ./${tarball}`, { cwd: folder });
function megabytes(path) {
  const files = readdirSync(join(folder, path), { recursive: true }).map((name) => statSync(join(folder, path, name)));
  return round(files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0) / 1e6);
}
const parts = { all: '', ours: 'verdictlog', OpenTelemetry: '@opentelemetry' };
console.table({
  'installed MB': Object.fromEntries(
    Object.entries(parts).map(([name, path]) => [name, megabytes(`node_modules/${path}`)]),
  ),
});

function importMs(name, loaded = []) {
  const code = `${loaded.map((it) => `await import('${it}');`).join('')}
    const began = performance.now(); await import('${name}'); console.log(performance.now() - began);`;
  const once = () => Number(execFileSync(process.execPath, ['--input-type=module', '--eval', code], { cwd: folder }));
  return round(median(Array.from({ length: 9 }, once)));
}
console.table({
  'import ms': {
    alone: importMs('verdictlog'),
    'after zod and the OpenTelemetry SDK': importMs('verdictlog', ['zod', '@opentelemetry/sdk-trace-base']),
  },
});

const rows = {};
async function time(name, line) {
  const cost = await timeCommand(line.split(' '), 1);
  rows[name] = { seconds: round(cost['µs a record'] / 1e6), 'peak MB': cost['peak MB'] };
}
writeFileSync(
  join(folder, 'config.yaml'),
  'exporters: { file: { path: out } }\nservice: { pipelines: { a: { exporters: [file] } } }',
);
for (const line of ['--help', 'demo', 'validate --config config.yaml', 'keygen key'])
  await time(line.split(' ')[0], line);
const [Note, context] = [message('Note'), `${JSON.stringify(workloads.contexts(seed)['call-1k'].context)}\n`];
for (const count of [1, 10_000, 100_000]) {
  writeFileSync(join(folder, 'contexts'), context.repeat(count));
  await time(`identify, ${count} contexts`, 'identify contexts');
  const protocol = new Protocol(Array.from({ length: count }, () => send('Left', 'Right', Note)));
  const cast = { Left: new Script(new Array(count).fill(Note())), Right: new Script([]) };
  await new Session(protocol, cast, { journal: new JsonlJournal(join(folder, `journal-${count}`)) }).run();
  await time(`journal, ${count} steps`, `journal journal-${count}`);
}
console.table(rows);
