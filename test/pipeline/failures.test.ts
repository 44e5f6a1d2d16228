// What a processor, an exporter or a spool does wrong costs only the items that it is about, and is counted once.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { ENTRY, encodeEntries } from '../../src/formats/avro.js';
import { packItems } from '../../src/formats/encoded-batch.js';
import { processAndEncode } from '../../src/pipeline/admit/process.js';
import { DiskSpool } from '../../src/pipeline/spool/disk-spool.js';
import { Log } from '../../src/support/log.js';
import { project } from '../helpers/docs.js';
import { filesIn, readLines, scratch } from '../helpers/files.js';
import { entriesOn, otlpServer } from '../helpers/otlp.js';
import { collector, open } from '../helpers/pipeline.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { eventually, requestWith, service } from '../helpers/service.js';
import { tracing } from '../helpers/tracing.js';

const emit = (audit, count) => range(count).map((sequence) => audit.sink(record({ sequence })));
const setAsideIn = (directory) => filesIn(join(directory, 'set-aside')).flatMap(readLines);
const statuses = async (all) => (await Promise.allSettled(all)).map(({ status }) => status);

const spoiling = (spoil) => (batch) => {
  for (const entry of batch.entries) if (entry.record.sequence === 1) spoil(entry);
  return batch;
};

/** A service whose one processor has this source. */
function serviceWith(source, options) {
  const { cwd, write } = project();
  write(
    'own.mjs',
    `import { z } from 'zod'; export const factory = { schema: z.object({}), create: () => ${source} };`,
  );
  return service({ cwd, processors: { own: { module: './own.mjs' } }, ...options });
}

describe('what a processor gives back', () => {
  test.each([
    ['declaration', ({ record }) => Object.assign(record, { declaration: 'redacted' })],
    ['composition.profile', ({ record }) => Object.assign(record.composition, { profile: 'mine' })],
    ['decided_by', ({ record }) => Object.assign(record, { decided_by: -1 })],
    ['observed_at', (entry) => Object.assign(entry, { observed_at: 'redacted' })],
    ['id', (entry) => Object.assign(entry, { id: 'redacted' })],
  ])('with a wrong %s is set aside as it came, and the others ship', async (member, spoil) => {
    const { audit, directory, log } = await open({ processors: [spoiling(spoil)] });
    expect(await statuses(emit(audit, 4))).toEqual(['fulfilled', 'rejected', 'fulfilled', 'fulfilled']);
    expect((await audit.flush()).remaining).toBe(0);
    expect(sequences(readLines(join(directory, 'entries.jsonl')))).toEqual([0, 2, 3]);
    expect(setAsideIn(directory)).toEqual([{ ...entries(1, 1)[0], observed_at: expect.stringMatching(/^2/) }]);
    expect([audit.stats(), log()]).toMatchObject([
      { setAside: 1, filtered: 0, dropped: 0 },
      expect.stringContaining(`${member} must be`),
    ]);
  });

  test('is not changed twice, when it changes entries in place and then throws', () => {
    const prefix = (batch) => {
      for (const { record } of batch.entries) {
        record.session_id = `t/${record.session_id}`;
        if (record.sequence === 2) throw new Error('no');
      }
      return batch;
    };
    const { entries: passed, failure } = processAndEncode([prefix], { entries: entries(4), spans: [] });
    const sessions = (all) => all.map(({ record }) => record.session_id);
    expect([sessions(passed), sessions(failure.entries)]).toEqual([['t/s-1', 't/s-1', 't/s-1'], ['s-1']]);
  });

  test('keeps its time of receipt and the mark of its salt, when it is built from the four usual members', () => {
    const given = [{ ...entries(1)[0], received_at: '2027-01-01T00:00:00.000Z', salted: true }];
    const rebuild = (batch) => ({
      ...batch,
      entries: batch.entries.map(({ id, observed_at, record, facts }) => ({ id, observed_at, record, facts })),
    });
    expect(processAndEncode([rebuild], { entries: given, spans: [] }).entries).toEqual(given);
  });

  test('is bounded like any record', async () => {
    const out = collector();
    const { audit } = await open({
      exporters: [out],
      processors: [spoiling(({ record }) => Object.assign(record.verdict, { message: 'x'.repeat(2e6) }))],
    });
    emit(audit, 2);
    await audit.flush();
    expect(out.entries[1].record.verdict.message).toHaveLength(257);
  });

  test('as a span that no exporter could read is dropped, and holds up no other', async () => {
    const out = collector('out', { takesSpans: true });
    const breakFirst = (batch) => ({
      ...batch,
      spans: batch.spans.map((span) => (span.name === 'ai.toolCall' ? { ...span, events: null } : span)),
    });
    const { audit } = await open({ exporters: [out], processors: [breakFirst] });
    const { inSpan } = tracing({ processors: [audit.spanProcessor] });
    for (const name of ['ai.toolCall', 'ai.generateText']) inSpan(name, {}, () => {});
    await audit.flush();
    expect([out.spans.map(({ name }) => name), audit.stats().spans.dropped]).toEqual([['ai.generateText'], 1]);
  });

  test('changes nothing for another pipeline of the service', async () => {
    const pipelines = {
      changed: { receivers: ['otlp'], processors: ['own'], exporters: ['file/changed'] },
      whole: { receivers: ['otlp'], exporters: ['file'] },
    };
    const exporters = { file: { path: 'out.jsonl' }, 'file/changed': { path: 'changed.jsonl' } };
    const source = '(batch) => { for (const { facts } of batch.entries) delete facts.tool; return batch; }';
    const { post, stop, written } = await serviceWith(source, { exporters, settings: { pipelines } });
    await post(requestWith([record()]));
    await stop();
    expect([written('changed.jsonl')[0].facts, written()[0].facts]).toEqual([{}, { tool: 'lookup' }]);
  });
});

describe('an entry in a spool that cannot be decoded', () => {
  test.each(['file', 'otlp', 'own'])('is set aside, and the %s exporter gets the others', async (id) => {
    const directory = scratch();
    const all = entries(4);
    all[1].record.declaration = 'redacted';
    const parent = join(directory, 'spool/records');
    const spool = new DiskSpool({
      parent,
      exporters: [id],
      schema: ENTRY.canonical,
      maxBytes: 1e6,
      log: new Log(),
      onSearched() {},
    });
    spool.append(encodeEntries(all.slice(0, 3)));
    spool.append(packItems(['no Avro at all'], (text, target, at) => at + target.write(text, at)));
    spool.append(encodeEntries(all.slice(3)));
    await spool.close();

    const [backend, own, path] = [await otlpServer(), collector('own'), join(directory, 'out')];
    const [exporter, received] = {
      file: [fileExporter({ path }), () => readLines(path)],
      otlp: [otlpExporter({ endpoint: backend.url }), () => entriesOn(backend.spans)],
      own: [own, () => own.entries],
    }[id];
    const { audit } = await open({ directory, exporters: [exporter] });
    await audit.flush();
    expect([sequences(received()), audit.stats().exporters[id]]).toMatchObject([
      [0, 2, 3],
      { delivered: 3, setAside: 2, backlog: 0 },
    ]);
    expect(setAsideIn(directory)).toMatchObject([
      { id: all[1].id, record: { declaration: 'redacted' } },
      { avro: btoa('no Avro at all') },
    ]);
  });
});

describe('a refusal', () => {
  test('that cannot be set aside yet makes no duplicates meanwhile', async () => {
    const got = [];
    const picky = { id: 'picky', export: async (batch) => got.push(...batch.entries) && [{ index: 0, reason: 'no' }] };
    const { audit, directory } = await open({ exporters: [picky] });
    writeFileSync(join(directory, 'set-aside'), '');
    emit(audit, 3);
    await eventually(() => expect(audit.stats().exporters.picky.failures).toBeGreaterThan(1));
    expect(audit.stats().exporters.picky.lastError).toContain('cannot be set aside');
    rmSync(join(directory, 'set-aside'));
    await audit.flush();
    expect([sequences(got), sequences(setAsideIn(directory))]).toEqual([range(3), [0]]);
  });

  test('by a built-in exporter names the right entry behind a wrapper that filters', async () => {
    const backend = await otlpServer();
    backend.answer = (spans) => (sequences(entriesOn(spans)).includes(2) ? { status: 400 } : undefined);
    const inner = otlpExporter({ endpoint: backend.url });
    const filtering = {
      id: 'filtering',
      export: (batch, context) => inner.export({ ...batch, entries: batch.entries.slice(1) }, context),
      close: () => inner.close(),
    };
    const { audit, directory } = await open({ exporters: [filtering] });
    emit(audit, 3);
    await audit.flush();
    expect([sequences(entriesOn(backend.spans)), sequences(setAsideIn(directory))]).toEqual([[1], [2]]);
  });

  test('of an item that the batch does not have acknowledges nothing', async () => {
    const { audit } = await open({ exporters: [{ id: 'off', export: async () => [{ index: 3, reason: 'no' }] }] });
    emit(audit, 3);
    await audit.flush({ timeoutMs: 100 });
    expect(audit.stats().exporters.off).toMatchObject({
      delivered: 0,
      backlog: 3,
      lastError: expect.stringContaining('item 3'),
    });
  });
});

describe('with no directory', () => {
  test('the sink tells of a refused record however late it is awaited', async () => {
    const picky = { id: 'picky', export: async () => [{ index: 1, reason: 'too large' }] };
    const { audit } = await open({ directory: false, exporters: [collector(), picky] });
    const acknowledgements = emit(audit, 3);
    await audit.flush();
    await audit.shutdown();
    expect(await statuses(acknowledgements)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  });

  const settings = { directory: false, identities: 'keep' };
  const request = requestWith(range(3).map((sequence) => record({ sequence })));
  const rejectsTheSecond = {
    partialSuccess: { rejectedSpans: '1', errorMessage: expect.stringMatching(/^span 2: it is lost/) },
  };

  test('a record on which a processor throws gets a final answer, and is one drop', async () => {
    const source =
      "(batch) => { if (batch.entries.some(({ record }) => record.sequence === 1)) throw new Error('no'); return batch; }";
    const { post, metric, written } = await serviceWith(source, { settings });
    const { status, text } = await post(request);
    expect([status, JSON.parse(text), sequences(written())]).toEqual([200, rejectsTheSecond, [0, 2]]);
    expect(await Promise.all(['dropped_total', 'refused_total', 'deferred_total'].map(metric))).toEqual([1, 0, 0]);
  });

  test('so does a record that the destination refuses', async () => {
    const backend = await otlpServer();
    backend.answer = (spans) => (sequences(entriesOn(spans)).includes(1) ? { status: 400 } : undefined);
    const { post, metric } = await service({ exporters: { otlp: { endpoint: backend.url } }, settings });
    const { status, text } = await post(request);
    expect([status, JSON.parse(text), await metric('dropped_total')]).toEqual([200, rejectsTheSecond, 1]);
  });
});
