// What audit.sink adds to an emission before `emit` returns. Emitters with and without it take turns, call by call.
import { openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { allow, InterceptionEmitter, openPipeline } from 'verdictlog';
import { folder, median, microseconds, quantile, round, seed, workloads } from './measure.mjs';

const CALLS = 100_000;
const handWritten = workloads.contexts(seed)['call-1k'].context;
/** With a salt, as the builder and the adapters make it. */
const salted = { ...handWritten, timestamp: `2027-01-02T09:14:03.120${'123456'.repeat(4)}Z` };
const mean = (samples) => samples.reduce((a, b) => a + b) / samples.length;

async function added(options, inSpan, call = salted) {
  const audit = await openPipeline(options);
  const emitters = [undefined, audit.sink].map((sink) =>
    new InterceptionEmitter({ sink }).register({ intercept: allow }, 'all'),
  );
  const [without, withSink] = [[], []];
  for (let count = 0; count < CALLS; count += 10) {
    await inSpan(async () => {
      for (let index = 0; index < 20; index++) {
        const start = performance.now();
        await emitters[index % 2].emit(call);
        (index % 2 ? withSink : without).push((performance.now() - start) * 1000);
      }
    });
    await turn();
  }
  const { remaining } = await audit.shutdown({ timeoutMs: 60_000 });
  if (remaining > 0 || audit.stats().accepted !== CALLS) throw new Error('records are missing');
  return {
    'median µs': round(median(withSink) - median(without)),
    'mean µs': round(mean(withSink) - mean(without)),
    'p99 µs': round(quantile(withSink, 0.99) - quantile(without, 0.99)),
  };
}

const rows = { 'no tracing': await added({ directory: join(folder, 'plain') }, (work) => work()) };
rows['no tracing, no salt'] = await added({ directory: join(folder, 'keyed') }, (work) => work(), handWritten);
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const tracer = new BasicTracerProvider().getTracer('bench');
const inSpan = (work) => context.with(trace.setSpan(context.active(), tracer.startSpan('work')), work);
rows['in a recording span'] = await added({ directory: join(folder, 'traced') }, inSpan);
const discard = { id: 'discard', export: async () => {} };
rows['in a span, directory: false'] = await added({ directory: false, exporters: [discard] }, inSpan);
console.table(rows);

const [fd, bytes] = [openSync(join(folder, 'bare'), 'w'), Buffer.alloc(700)];
console.log(`a bare append of the same size: ${round(await microseconds(() => writeSync(fd, bytes)))} µs`);
