import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { TraceState } from '@opentelemetry/core';
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fileExporter } from '../exporters/file/index.js';
import { otlpExporter } from '../exporters/otlp/index.js';
import { KNOWN_REMOVED_KEYS, SPAN_ATTRIBUTES } from '../processors/projection/allow-lists.js';
import { AgentContextBuilder, allow, InterceptionEmitter, payloadFree, spanEventSink } from '../src/index.js';
import { allText, scratch } from './helpers/files.js';
import { otlpServer } from './helpers/otlp.js';
import { collector, open } from './helpers/pipeline.js';
import { CANARY, encodeEntry, range, record, recordsWithPayloads, TRACE } from './helpers/records.js';
import { tracing } from './helpers/tracing.js';

const NOT_TEXT = SPAN_ATTRIBUTES.filter(([, type]) => !type.startsWith('string')).map(([key]) => key);
const outsideKey = fc.oneof(
  fc.constantFrom(...KNOWN_REMOVED_KEYS).map((key) => key.replace('*', '0.content')),
  fc.constantFrom(...SPAN_ATTRIBUTES).map(([key]) => `${key}.${CANARY}`),
  fc.constantFrom(
    ...NOT_TEXT,
    CANARY,
    'verdictlog.removed',
    'verdictlog.id',
    'verdictlog.facts',
    'verdictlog.observed_at',
    'verdictlog.copy',
  ),
  fc.constantFrom(
    'agent_hooks.reason',
    'agent_hooks.decision',
    'agent_hooks.session_id',
    'process.command_args',
    '__proto__',
  ),
);
const outside = fc.dictionary(outsideKey, fc.constantFrom(CANARY, [CANARY], JSON.stringify({ prompt: CANARY })), {
  minKeys: 1,
  maxKeys: 8,
});

/** Sometimes also broken, with the canary as the wrong value. */
const anyRecord = fc
  .tuple(
    recordsWithPayloads,
    fc.option(fc.constantFrom('mode', 'verdict', 'sequence', 'composition', 'trace'), { freq: 2 }),
  )
  .map(([given, broken]) => (broken ? { ...given, [broken]: CANARY } : given));

test('no canary reaches an export, an event of ours, the spool, a file set aside, the log or an error', async () => {
  const [backend, directory, wrapped] = [await otlpServer(), scratch(), new InMemorySpanExporter()];
  const taken = collector('taken', { takesSpans: true });
  const { audit, log } = await open({
    directory,
    exporters: [
      taken,
      otlpExporter({ endpoint: backend.url }),
      fileExporter({ path: join(directory, 'entries.jsonl') }),
      collector('down', { down: true, takesSpans: true }),
      { id: 'refuses', export: async ({ entries }) => entries.map((_, index) => ({ index, reason: 'no' })) },
    ],
  });
  const processors = [audit.spanProcessor, new SimpleSpanProcessor({ exporter: payloadFree(wrapped) })];
  const [errors, ourEvents] = [[], []];
  const expectClean = (what) =>
    expect(inspect(what, { depth: null, maxArrayLength: null, maxStringLength: null })).not.toContain(CANARY);

  await fc.assert(
    fc.asyncProperty(anyRecord, outside, fc.nat(2000), async (given, attributes, cutAt) => {
      const app = tracing({ processors, resource: attributes, scope: CANARY });
      const remote = {
        traceId: TRACE.trace_id,
        spanId: TRACE.span_id,
        traceFlags: 1,
        traceState: new TraceState(`k=${CANARY}`),
      };
      const pending = [];
      context.with(trace.setSpanContext(context.active(), remote), () =>
        app.inSpan(
          CANARY,
          { attributes, links: [{ context: remote, attributes }, { context: { traceId: CANARY, spanId: CANARY } }] },
          (span) => {
            pending.push(audit.sink(given, attributes), (async () => spanEventSink(given, attributes))());
            ourEvents.push(...span.events);
            span.addEvent(CANARY, attributes).addEvent('exception', attributes).recordException(new Error(CANARY));
            span.setStatus({ code: SpanStatusCode.ERROR, message: CANARY });
            for (const text of [JSON.stringify(given), JSON.stringify(given).slice(0, cutAt)]) {
              span.addEvent('agent_hooks.interception', { ...attributes, 'agent_hooks.record': text });
            }
          },
        ),
      );
      errors.push(...(await Promise.allSettled(pending)).flatMap(({ reason }) => reason ?? []));
      expect(JSON.stringify(app.finished()[0].events)).toContain(CANARY);
    }),
  );
  await audit.shutdown({ timeoutMs: 2000 });

  const places = {
    taken: taken.entries,
    spans: taken.spans,
    otlp: backend.spans,
    wrapped: wrapped.getFinishedSpans(),
    ourEvents,
    errors,
  };
  for (const items of Object.values(places)) expect(items.length).toBeGreaterThan(50);
  expectClean([places, log(), audit.stats()]);
  expect(Buffer.concat(taken.entries.map(encodeEntry)).includes(CANARY)).toBe(false);
  expect(allText(directory)).toContain('$target.ssn');
  expect(allText(directory).includes(CANARY)).toBe(false);
});

test('a getter that throws a payload leaves no trace of it', async () => {
  const { audit, log } = await open();
  const trap = Object.defineProperty(record(), 'verdict', {
    get() {
      throw new Error(CANARY);
    },
  });
  await expect(Promise.resolve(audit.sink(trap))).rejects.toThrow('the record must be plain JSON');
  expect(log()).not.toContain(CANARY);
});

test('trying all four-digit inputs finds the PIN behind an identity that is kept, and behind no other', async () => {
  const out = collector();
  const { audit } = await open({ exporters: [out] });
  const keeping = await open({ exporters: [out], identities: 'keep' });
  const emitter = new InterceptionEmitter({ sink: audit.sink }).register({ intercept: allow });
  const built = new AgentContextBuilder({ agentId: 'bank', framework: 'custom', sessionId: 's' }).input('4711');
  await emitter.emit(built);
  await emitter.emit({ ...built, timestamp: '2027-01-02T09:14:03.120Z' });
  await audit.flush();
  keeping.audit.sink(emitter.records[1], { agent: 'bank' });
  await keeping.audit.flush();

  const guess = ({ record: { interception_point, timestamp, sequence, session_id, input_identity }, facts }) =>
    range(10_000)
      .map((pin) => String(pin).padStart(4, '0'))
      .filter((content) => {
        const input = { content, role: 'user' };
        const envelope = {
          spec: 'agent-hooks/0.1',
          interception_point,
          timestamp,
          sequence,
          session: { id: session_id },
        };
        const candidate = { ...envelope, agent: { id: facts.agent, framework: 'custom' }, input, target: input };
        return input_identity === `sha256:${createHash('sha256').update(canonicalize(candidate)).digest('hex')}`;
      });
  expect(out.entries.map(guess)).toEqual([[], [], ['4711']]);
  const [, salt] = /\.\d{3}(\d{24})Z$/.exec(built.timestamp);
  expect(JSON.stringify([out.entries, emitter.records])).not.toContain(salt.slice(0, 12));
});
