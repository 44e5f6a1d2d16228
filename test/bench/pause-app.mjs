// An application that emits ten records each millisecond: steadily, and then through an outage of its destination.
import { readFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { AgentContextBuilder, allow, InterceptionEmitter, openPipeline } from 'verdictlog';
import { folder, peakMegabytes } from './measure.mjs';

const { type, options } = JSON.parse(process.argv[2]);
const exporter = type && (await import(`verdictlog/exporters/${type}`))[`${type}Exporter`](options);
let isDown = false;
const send = exporter?.export.bind(exporter);
if (exporter) exporter.export = (...given) => (isDown ? Promise.reject(new Error('down')) : send(...given));
const logger = { info() {}, warn() {}, error: console.error };
const watch = { wholeSessions: options?.notices === true };
const audit = type && (await openPipeline({ directory: folder, exporters: [exporter], logger, watch }));
const emitter = new InterceptionEmitter({ sink: audit?.sink }).register({ intercept: allow }, 'all');

let [count, contexts] = [0, undefined];
async function pauses(seconds) {
  const [delays, first, began] = [monitorEventLoopDelay({ resolution: 1 }), count, performance.now()];
  delays.enable();
  for (let elapsed = 0; elapsed < seconds * 1000; elapsed = performance.now() - began) {
    // It catches up gently, so that a pause is not lengthened by its own burst.
    for (const end = Math.min(first + elapsed * 10, count + 30); count < end; count++) {
      if (count % 40 === 0)
        contexts = new AgentContextBuilder({ agentId: 'a', framework: 'bench', sessionId: `s-${count}` });
      await emitter.emit(contexts.preToolCall('c', 'lookup', { count }));
    }
    await sleep(1);
  }
  const milliseconds = (nanoseconds) => Number((nanoseconds / 1e6).toFixed(1));
  return {
    p999: milliseconds(delays.percentile(99.9)),
    longest: milliseconds(delays.max),
    rate: (count - first) / seconds,
  };
}

const first = await pauses(2);
const steady = await pauses(6);
isDown = true;
await pauses(2);
isDown = false;
const recovering = await pauses(5);
if ((await audit?.shutdown({ timeoutMs: 60_000 }))?.remaining) throw new Error('records are missing');
console.log(
  JSON.stringify({
    'records/s': Math.round(steady.rate),
    'first 2 s, longest ms': first.longest,
    'steady, p99.9 ms': steady.p999,
    'steady, longest ms': steady.longest,
    'after an outage, longest ms': recovering.longest,
    'peak MB': peakMegabytes(readFileSync('/proc/self/status', 'utf8')),
  }),
);
