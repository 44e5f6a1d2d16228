import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installed, shared } from './installed.mjs';
import { freePort, untilListening } from './ports.mjs';

/** Both servers run as `nobody` when root starts them. */
function openFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'verdictlog-postgres-'));
  chmodSync(folder, 0o755);
  return folder;
}

async function end(child) {
  if (child.exitCode !== null) return;
  child.kill();
  await once(child, 'exit');
}

/** `crash` stops it with no checkpoint, and `start` brings it back on the same data. */
export async function startPostgres() {
  const [folder, port] = [openFolder(), await freePort()];
  let child;
  async function start() {
    child = spawn(shared('peers/postgres'), [folder, String(port)], { stdio: ['ignore', 'pipe', 'inherit'] });
    const [said] = await Promise.race([once(child.stdout, 'data'), once(child, 'exit')]);
    if (!String(said).includes('ready')) throw new Error('PostgreSQL did not start');
  }
  await start();
  return {
    port,
    url: (database = 'postgres') => `postgres://postgres@127.0.0.1:${port}/${database}`,
    start,
    crash: () => end(child),
    stop: () => end(child).then(() => rmSync(folder, { recursive: true, force: true })),
  };
}

/** PgBouncer in transaction mode, which gives each statement whichever of its two connections is free. */
export async function startPooler(postgresPort) {
  const [folder, port] = [openFolder(), await freePort()];
  const config = join(folder, 'pgbouncer.ini');
  const settings = [
    `listen_addr = 127.0.0.1`,
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 2',
    'server_round_robin = 1',
  ];
  writeFileSync(
    config,
    ['[databases]', `* = host=127.0.0.1 port=${postgresPort} user=postgres`, '[pgbouncer]', ...settings, ''].join('\n'),
  );
  const child = spawn(installed('pgbouncer'), [...(process.getuid() === 0 ? ['-u', 'nobody'] : []), config], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let log = '';
  child.stderr.on('data', (text) => {
    log += text;
  });
  await untilListening(port, child, () => log);
  return {
    url: (database) => `postgres://postgres@127.0.0.1:${port}/${database}`,
    stop: () => end(child).then(() => rmSync(folder, { recursive: true, force: true })),
  };
}
