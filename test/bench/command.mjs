import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { folder, peakMegabytes, round, seed, workloads } from './measure.mjs';

export const CLI = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));
export const COLLECTOR_CONFIG = fileURLToPath(new URL('collector.yaml', import.meta.url));
const REPORT = `data:text/javascript,import fs from"node:fs";process.on("exit",()=>fs.writeSync(3,JSON.stringify({...process.resourceUsage(),status:fs.readFileSync("/proc/self/status","utf8")})))`;

/** Runs a command of ours, start-up included, and gives its cost for each of `count` records. A service is stopped when `isDone`. */
export async function timeCommand(args, count, isDone = () => false) {
  const start = performance.now();
  const child = spawn(process.execPath, ['--import', REPORT, CLI, ...args], {
    cwd: folder,
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
  });
  const watching = setInterval(() => !child.killed && isDone() && child.kill(), 20);
  child.on('exit', () => clearInterval(watching));
  const [errors, report, [status]] = await Promise.all([text(child.stderr), text(child.stdio[3]), once(child, 'exit')]);
  if (status !== 0) throw new Error(errors);
  const seconds = (performance.now() - start) / 1000;
  const { userCPUTime, systemCPUTime, status: memory } = JSON.parse(report);
  return {
    'records/s': round(count / seconds),
    'µs a record': round((seconds * 1e6) / count),
    'CPU µs a record': round((userCPUTime + systemCPUTime) / count),
    'peak MB': peakMegabytes(memory),
  };
}

export function writeRecords(path, count, records = workloads.records(count, seed)) {
  function* lines() {
    let chunk = '';
    for (const record of records) {
      chunk += `${JSON.stringify(record)}\n`;
      if (chunk.length < 1e6) continue;
      yield chunk;
      chunk = '';
    }
    yield chunk;
  }
  return pipeline(lines(), createWriteStream(path));
}
