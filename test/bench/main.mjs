// npm run bench [-- NAME...]: runs the named benchmarks, or all, each in a process of its own. SEED=n changes the inputs.
import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';

const ALL = [
  'start',
  'emission',
  'emission-memory',
  'sink',
  'pause',
  'adapters',
  'streaming',
  'redact',
  'ship',
  'encodings',
  'keying',
  'journal',
  'agent',
  'shapes',
  'collector',
  'requests',
  'backlog',
  'archive',
  'archive-reading',
];
const names = process.argv.length > 2 ? process.argv.slice(2) : ALL;

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);
for (const name of names) {
  if (!ALL.includes(name)) throw new Error(`the benchmarks are ${ALL.join(', ')}`);
  console.log(`\n${name}`);
  const { status } = spawnSync(
    process.execPath,
    ['--expose-gc', fileURLToPath(new URL(`${name}.mjs`, import.meta.url))],
    { stdio: 'inherit' },
  );
  if (status !== 0) process.exitCode = 1;
}
