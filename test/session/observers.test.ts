import { readFileSync } from 'node:fs';
import { trace } from '@opentelemetry/api';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  Agent,
  allow,
  Machine,
  MemoryJournal,
  MemoryTracer,
  QueueTracer,
  replies,
  Session,
  watching,
} from '../../src/index.js';
import { fromSdkSpan } from '../../src/record/sdk-span.js';
import { escalatingAt } from '../helpers/approvals.js';
import { emitterWith, never, throwing } from '../helpers/emitter.js';
import { collector, open } from '../helpers/pipeline.js';
import { CANARY } from '../helpers/records.js';
import { castWith, Result, requestReply, texts, twice } from '../helpers/sessions.js';
import { tracing } from '../helpers/tracing.js';

const secretCast = (worker) => castWith(worker, [CANARY, CANARY]);
const counting = {
  id: 'small',
  generate: async () => ({ content: Result({ text: CANARY }), usage: { inputTokens: 7, outputTokens: 3 } }),
};

describe('tracers', () => {
  test('the docs list exactly the signals that there are, and none has a payload', async () => {
    const [tracer, journal, failure] = [new MemoryTracer(), new MemoryJournal(), new Error(CANARY)];
    const workers = [
      new Machine({ Task: throwing(failure) }),
      new Agent({ id: 'm', generate: throwing(failure) }),
      new Agent(replies([CANARY, Result({ text: CANARY })])),
      undefined,
    ];
    for (const worker of workers)
      await new Session(twice, secretCast(worker), { id: 's-3', tracer, journal, emitter: emitterWith([allow]) })
        .run()
        .catch(() => {});
    const escalating = {
      id: 's-3',
      tracer,
      journal: new MemoryJournal(),
      emitter: emitterWith([escalatingAt('input')]),
    };
    await new Session(twice, secretCast(), escalating).run().catch(() => {});
    const page = readFileSync(new URL('../../docs/sessions.md', import.meta.url), 'utf8');
    const documented = /\| Signal .*?\n\n/s
      .exec(page)[0]
      .split('\n')
      .flatMap((row) => row.split('|')[1]?.match(/(?<=`)[a-z.]+(?=`)/g) ?? []);
    expect([...new Set(tracer.events.map(({ type }) => type))].sort()).toEqual(documented.sort());
    expect([
      new Set(tracer.events.map(({ session }) => session)),
      JSON.stringify(tracer.events).includes(CANARY),
    ]).toEqual([new Set(['s-3']), false]);
  });

  test('a payload comes only through redact, and only to the tracer that has it', async () => {
    const [plain, redacting] = [
      new MemoryTracer(),
      new MemoryTracer({ redact: ({ text }, { message }) => `${message} of ${text.length}` }),
    ];
    const failing = new MemoryTracer({ redact: throwing(new Error('broken')) });
    await new Session(requestReply, secretCast(), { tracer: [redacting, plain, failing] }).run();
    const payloads = ({ events }) =>
      events.filter(({ type }) => type === 'step.delivered').map(({ payload }) => payload);
    expect([redacting, plain, failing].map(payloads)).toEqual([
      ['Task of 10', 'Result of 10'],
      [undefined, undefined],
      [undefined, undefined],
    ]);
  });

  const vandalise = (signal) => {
    if (signal.payload) signal.payload.text = 'changed';
    if (signal.record) signal.record.verdict.decision = 'deny';
    signal.position = 'changed';
  };
  test.each([throwing(new Error('no')), () => Promise.reject(new Error('no')), never, vandalise])(
    'one that throws, rejects, hangs or writes changes nothing (%#)',
    async (watch) => {
      const [witness, emitter] = [new MemoryTracer({ redact: (payload) => payload }), emitterWith([allow])];
      const tracer = [watching(watch, { redact: (payload) => payload }), witness];
      expect(texts(await new Session(requestReply, castWith(), { tracer, emitter }).run())).toEqual(['draft', 'draft']);
      expect(JSON.stringify([witness.events, emitter.records])).not.toMatch(/changed|"decision":"deny"/);
    },
  );

  test('a full queue drops the oldest, and counts them', async () => {
    const [queue, all] = [new QueueTracer({ capacity: 3 }), new MemoryTracer()];
    await new Session(twice, castWith(), { tracer: [queue, all] }).run();
    queue.close();
    const kept = [];
    for await (const { type } of queue) kept.push(type);
    expect([kept, queue.dropped]).toEqual([all.events.slice(-3).map(({ type }) => type), all.events.length - 3]);
  });
});

describe('spans', () => {
  async function traced(processors = []) {
    const out = collector('out', { takesSpans: true });
    const { audit } = await open({ exporters: [out] });
    const app = tracing({ processors: [audit.spanProcessor, ...processors] });
    trace.setGlobalTracerProvider(app.provider);
    onTestFinished(() => trace.disable());
    return {
      audit,
      out,
      finished: () => app.finished().map(fromSdkSpan),
      emitter: emitterWith([allow], { sink: audit.sink }),
    };
  }
  const tree = (spans, parent) =>
    spans
      .filter(({ parentSpanId }) => parentSpanId === parent)
      .map(
        (span) =>
          `${span.name}[${span.events.map(({ attributes }) => attributes['agent_hooks.interception_point'])}](${tree(spans, span.spanId)})`,
      )
      .join(' ');

  test('a run is one tree with its records as events, and projection finds nothing to remove or rename', async () => {
    const { audit, out, finished, emitter } = await traced();
    await new Session(requestReply, secretCast(), { id: 's-3', agentId: 'desk', emitter }).run();
    await audit.flush();
    expect(tree(finished())).toBe(
      'invoke_workflow desk[agent_startup,agent_shutdown](step Client[input](start Client[]()) ' +
        'step Worker[output](start Worker[]() execute_tool Worker.Task[pre_tool_call,post_tool_call]()))',
    );
    expect(out.spans).toEqual(finished().map((span) => ({ ...span, scope: { name: 'verdictlog' } })));
    expect(new Set(finished().map(({ attributes }) => attributes['session.id']))).toEqual(new Set(['s-3']));
    expect([out.entries.length, JSON.stringify(finished()).includes(CANARY)]).toEqual([6, false]);
  });

  test('a resumed run links to the one before; its recalled steps are marked, and count no tokens', async () => {
    const { finished } = await traced();
    const run = (limits) => new Session(twice, secretCast(new Agent(counting)), { journal, limits }).run();
    const journal = new MemoryJournal();
    await run({ steps: 2 }).catch(() => {});
    const first = finished().at(-1);
    await run();
    const resumed = finished().filter(({ traceId }) => traceId !== first.traceId);
    expect([first.statusCode, first.attributes['error.type']]).toEqual([2, 'LimitExceeded']);
    expect(resumed.at(-1)).toMatchObject({
      links: [{ traceId: first.traceId, spanId: first.spanId }],
      attributes: { 'verdictlog.run': 1 },
    });
    const valuesOf = (key) =>
      resumed.filter(({ attributes }) => key in attributes).map(({ name, attributes }) => `${name} ${attributes[key]}`);
    expect(valuesOf('verdictlog.step.recalled')).toEqual([
      'step Client true',
      'invoke_agent Worker true',
      'step Client false',
      'invoke_agent Worker false',
    ]);
    expect([valuesOf('gen_ai.usage.input_tokens'), valuesOf('gen_ai.usage.output_tokens')]).toEqual([
      ['chat small 7'],
      ['chat small 3'],
    ]);
  });

  test("a failure marks its spans with the error's class alone, and a handler's own span is below the tool's", async () => {
    const { finished } = await traced();
    const handler = () => {
      trace.getTracer('app').startSpan('own').end();
      throw new RangeError(CANARY);
    };
    await new Session(requestReply, secretCast(new Machine({ Task: handler }))).run().catch(() => {});
    expect(
      finished()
        .slice(-3)
        .map(({ attributes }) => attributes['error.type']),
    ).toEqual(['RangeError', 'RangeError', 'RangeError']);
    expect(tree(finished())).toContain('execute_tool Worker.Task[](own[]())');
    expect(JSON.stringify(finished())).not.toContain(CANARY);
  });

  test.each(['onStart', 'onEnd'])('a span processor that throws in %s does not stop the run', async (hook) => {
    await traced([{ onStart() {}, onEnd() {}, [hook]: throwing(new Error('broken')) }]);
    expect(await new Session(requestReply, castWith()).run()).toHaveLength(2);
  });
});
