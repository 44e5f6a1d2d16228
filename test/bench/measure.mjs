import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { shared } from '../servers/installed.mjs';

export const seed = Number(process.env.SEED ?? 1);
export const workloads = await import(shared('peers/workloads.mjs'));

export const folder = mkdtempSync(join(tmpdir(), 'verdictlog-bench-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));

export const quantile = (samples, share) => samples.toSorted((a, b) => a - b)[Math.floor(samples.length * share)];
export const median = (samples) => quantile(samples, 0.5);
export const round = (number) => Number(number.toPrecision(3));

/** Median microseconds of a call, over at least a second and nine calls, as the peers are timed. */
export async function microseconds(call) {
  const samples = [];
  for (const began = performance.now(); performance.now() - began < 1000 || samples.length < 9; ) {
    const start = performance.now();
    await call();
    samples.push(performance.now() - start);
  }
  return median(samples) * 1000;
}

/** From the text of /proc/PID/status. maxRSS would count the memory of the parent, from before the exec. */
export const peakMegabytes = (status) => round(/VmHWM:\s+(\d+)/.exec(status)[1] / 1024);

/** The URL of a server that acknowledges any OTLP request, and does not keep the process alive. */
export async function otlpBackend() {
  const server = createServer((request, response) => request.resume().on('end', () => response.end('{}')));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}
