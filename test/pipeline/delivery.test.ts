import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { AgentContextBuilder, AuditUnavailable, allow, InterceptionEmitter, openPipeline } from '../../src/index.js';
import { filesIn, readLines, scratch } from '../helpers/files.js';
import { collector, open, spoolFiles } from '../helpers/pipeline.js';
import { range, record, sequences } from '../helpers/records.js';

const emit = (audit, count, from = 0) => range(count, from).map((sequence) => audit.sink(record({ sequence })));
const refusing = (id, sequence) =>
  collector(id, {
    export: async ({ entries }) =>
      entries.flatMap((entry, index) => (entry.record.sequence === sequence ? [{ index, reason: 'too large' }] : [])),
  });

describe('opening', () => {
  test('with no exporters, entries go to a file under the directory', async () => {
    const { audit, directory } = await open({ facts: { service: 'shop', policy_version: '7' } });
    audit.sink(record(), { tool: 'lookup' });
    await audit.shutdown();
    expect(filesIn(directory)).toEqual(['entries.jsonl', 'keys/identity.key'].map((name) => join(directory, name)));
    expect(readLines(join(directory, 'entries.jsonl'))).toEqual([
      {
        id: expect.any(String),
        observed_at: expect.any(String),
        record: record(),
        facts: { service: 'shop', policy_version: '7', tool: 'lookup' },
      },
    ]);
  });

  test('an unwritable directory fails, and names directory: false', async () => {
    const file = join(scratch(), 'file');
    writeFileSync(file, '');
    await expect(openPipeline({ directory: join(file, 'state') })).rejects.toThrow(/ENOTDIR.*`directory: false`/);
  });

  test.each([
    [{ exporter: [] }, 'unknown key "exporter"'],
    [{ spool: { max: 1 } }, 'openPipeline.spool: unknown key "max"'],
    [{ facts: { prompt: 'x' } }, 'prompt'],
    [{ exporters: [collector(), collector()] }, 'two have the same id'],
    [{ exporters: [{ export() {} }] }, 'must have an id'],
    [{ directory: false }, 'give `exporters`'],
  ])('a wrong option is refused before anything is written (%#)', async (options, message) => {
    const directory = scratch();
    await expect(openPipeline({ directory, ...options })).rejects.toThrow(message);
    expect(filesIn(directory)).toEqual([]);
  });
});

describe('delivery', () => {
  test('records ship with no flush, and each is told its place in the spool', async () => {
    const out = collector();
    const { audit } = await open({ exporters: [out] });
    emit(audit, 5000);
    await vi.waitFor(() => expect(sequences(out.entries)).toEqual(range(5000)), 10_000);
    expect(out.positions.length).toBeGreaterThan(1);
    expect(out.positions.flatMap(({ index, count }) => range(count, index))).toEqual(range(5000));
  });

  test('through any run of failures, some after a write, first copies arrive in order', async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.tuple(fc.nat(20), fc.constantFrom('ok', 'before', 'midway')), { maxLength: 6 }),
        async (rounds) => {
          const [got, faults] = [[], []];
          const flaky = async ({ entries }) => {
            const fault = faults.shift() ?? 'ok';
            got.push(...entries.slice(0, { ok: entries.length, before: 0, midway: entries.length >> 1 }[fault]));
            if (fault !== 'ok') throw new Error('fault');
          };
          const { audit } = await open({ exporters: [{ id: 'flaky', export: flaky }] });
          let count = 0;
          for (const [more, fault] of rounds) {
            faults.push(fault);
            count += emit(audit, more, count).length;
            await audit.flush({ timeoutMs: 2 });
          }
          while ((await audit.flush({ timeoutMs: 5 })).remaining > 0);
          expect([...new Set(sequences(got))]).toEqual(range(count));
          expect(new Set(got.map(({ id }) => id)).size).toBe(count);
        },
      ),
      { numRuns: 30 },
    );
  });

  test.each(['down', 'hangs'])('an exporter that %s holds up no other, and flush says what remains', async (fault) => {
    const [good, bad] = [collector('good'), collector('bad', { [fault]: true })];
    const { audit } = await open({ exporters: [bad, good] });
    emit(audit, 10);
    expect(await audit.flush({ timeoutMs: 300 })).toEqual({
      remaining: 10,
      remainingSpans: 0,
      backlog: { bad: 10, good: 0 },
    });
    expect(sequences(good.entries)).toEqual(range(10));
    expect((await audit.shutdown({ timeoutMs: 50 })).remaining).toBe(10);
  });

  test('retry backs off, and the first failure and the recovery are logged once', async () => {
    const out = collector('out', { down: true });
    const { audit, log } = await open({ exporters: [out] });
    emit(audit, 3);
    await audit.flush({ timeoutMs: 1000 });
    expect(out.calls).toBeGreaterThan(1);
    expect(out.calls).toBeLessThan(7);
    expect(audit.stats().exporters.out).toMatchObject({ backlog: 3, failing: true, lastError: 'out is down' });
    out.down = false;
    await audit.flush();
    expect(audit.stats()).toMatchObject({
      accepted: 3,
      exporters: { out: { delivered: 3, backlog: 0, failing: false } },
    });
    expect(log().split('\n')).toEqual([
      'warn: exporter "out" failed, and holds 3 records to retry: out is down',
      'info: exporter "out" is delivering records again',
    ]);
  });

  test('a refused entry is set aside, counted, and blocks nothing', async () => {
    const { audit, directory, log } = await open({ exporters: [refusing('out/a', 1)] });
    emit(audit, 3);
    await audit.flush();
    const [path] = filesIn(join(directory, 'set-aside'));
    expect(sequences(readLines(path))).toEqual([1]);
    expect(audit.stats().exporters['out/a']).toMatchObject({ delivered: 2, setAside: 1, backlog: 0 });
    expect(log()).toContain(`(too large). They are set aside in ${path}`);
  });

  test('shutdown is safe twice, aborts the call in flight and closes each exporter once', async () => {
    const signals = [];
    const stuck = { id: 'stuck', export: (_, { signal }) => new Promise(() => signals.push(signal)), close: vi.fn() };
    const { audit } = await open({ exporters: [stuck] });
    emit(audit, 1);
    await Promise.all([audit.shutdown({ timeoutMs: 200 }), audit.shutdown()]);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
    expect(stuck.close).toHaveBeenCalledOnce();
  });

  test('a record that comes after shutdown is kept for the next start', async () => {
    const { audit, directory } = await open({ exporters: [collector()] });
    await audit.shutdown();
    await audit.sink(record({ sequence: 7 }));
    const out = collector();
    await open({ directory, exporters: [out] });
    await vi.waitFor(() => expect(sequences(out.entries)).toEqual([7]), 10_000);
  });

  test('shutdown keeps its deadline while records keep coming, and loses none of them', async () => {
    const out = collector();
    const { audit, directory } = await open({ exporters: [out] });
    let [count, busy] = [0, true];
    const more = () => busy && audit.sink(record({ sequence: count++ })) && setImmediate(more);
    more();
    await audit.shutdown({ timeoutMs: 50 });
    busy = false;
    await open({ directory, exporters: [out] });
    await vi.waitFor(() => expect(new Set(sequences(out.entries)).size).toBe(count), 10_000);
  });

  test('a batch that takes too long is tried again in smaller ones', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    onTestFinished(() => vi.useRealTimers());
    const slow = {
      id: 'slow',
      export: ({ entries }) => new Promise((resolve) => setTimeout(resolve, entries.length * 100)),
    };
    const { audit } = await open({ directory: false, exporters: [slow] });
    emit(audit, 2000);
    for (const _ of range(400)) await vi.advanceTimersByTimeAsync(1000);
    expect(audit.stats().exporters.slow).toMatchObject({ delivered: 2000, failures: 2 });
    vi.useRealTimers();
  });

  test('a directory that is removed under a live pipeline costs no record', async () => {
    const out = collector();
    const { audit, directory } = await open({ exporters: [out] });
    for (const sequence of range(6)) {
      if (sequence % 2 === 0) rmSync(directory, { recursive: true });
      await audit.sink(record({ sequence }));
      expect(filesIn(directory, '.segment')).toHaveLength(1);
    }
    await audit.flush();
    expect(sequences(out.entries)).toEqual(range(6));
  });

  test('a logger that throws changes nothing', async () => {
    const broken = () => {
      throw new Error('no log');
    };
    const { audit } = await open({ exporters: [collector()], logger: { info: broken, warn: broken, error: broken } });
    audit.sink({});
    expect(audit.stats().refused).toBe(1);
  });
});

describe('the size cap', () => {
  test('names the exporter that is behind; records wait in memory, and none is lost once it is back', async () => {
    const [good, bad] = [collector('good'), collector('bad', { down: true })];
    const { audit, log } = await open({ exporters: [good, bad], spool: { maxBytes: 20_000 } });
    emit(audit, 10);
    await audit.flush({ timeoutMs: 100 });
    const acknowledgements = emit(audit, 190, 10);
    await expect(Promise.resolve(acknowledgements.at(-1))).rejects.toThrow(
      /cap of 20000 bytes, because exporter "bad" .* bad is down/,
    );
    expect(log()).toMatch(/error: records wait in memory: .*exporter "bad"/);
    expect(audit.stats().spoolBytes).toBeLessThan(21_000);
    expect(audit.stats().waiting).toBeGreaterThan(50);
    bad.down = false;
    expect((await audit.flush()).remaining).toBe(0);
    expect([sequences(good.entries), sequences(bad.entries)]).toEqual([range(200), range(200)]);
  });

  test('past 10,000 waiting records the oldest go and are counted; the rest reach the disk at shutdown', async () => {
    const { audit, directory, log } = await open({
      exporters: [collector('out', { down: true })],
      spool: { maxBytes: 3e5 },
    });
    emit(audit, 13_000);
    const { dropped, waiting, exporters } = audit.stats();
    const spooled = exporters.out.backlog;
    expect([waiting, dropped]).toEqual([10_000, 3000 - spooled]);
    await audit.shutdown({ timeoutMs: 0 });
    expect(log()).toContain(`${dropped} in all`);
    const out = collector('out');
    await (await open({ directory, exporters: [out] })).audit.flush();
    expect(sequences(out.entries)).toEqual([...range(spooled), ...range(10_000, 3000)]);
  });
});

describe('one directory for several pipelines', () => {
  test("a live one's spool is left alone, and taken over once it has ended", async () => {
    const first = await open({ exporters: [collector('out', { down: true })] });
    emit(first.audit, 3);
    const out = collector('out');
    const second = await open({ directory: first.directory, exporters: [out] });
    await second.audit.flush();
    expect(out.entries).toEqual([]);
    await first.audit.shutdown({ timeoutMs: 0 });
    await vi.waitFor(() => expect(sequences(out.entries)).toEqual([0, 1, 2]), 10_000);
  });

  test('what is left goes first, only to the exporter that lacks it, and the rest is reported', async () => {
    const down = (id) => collector(id, { down: true });
    const { audit, directory } = await open({ exporters: [collector('done'), down('behind'), down('gone')] });
    emit(audit, 3);
    await audit.shutdown({ timeoutMs: 200 });

    const [done, behind] = [collector('done'), collector('behind')];
    const second = await open({ directory, exporters: [done, behind] });
    emit(second.audit, 2, 3);
    await second.audit.shutdown();
    expect([sequences(done.entries), sequences(behind.entries)]).toEqual([[3, 4], range(5)]);
    expect(second.audit.stats().stranded).toEqual({ gone: 3 });
    expect(second.log()).toContain('left 3 records for exporter "gone"');

    const gone = collector('gone');
    await (await open({ directory, exporters: [gone] })).audit.shutdown();
    expect([sequences(gone.entries), spoolFiles(directory)]).toEqual([range(3), []]);
  });
});

describe('processors', () => {
  test('run in order on projected entries, and what they leave out is counted', async () => {
    const out = collector();
    const odd = (batch) => ({ ...batch, entries: batch.entries.filter((entry) => entry.record.sequence % 2) });
    const tag = (batch) => ({
      ...batch,
      entries: batch.entries.map((entry) => ({ ...entry, facts: { tenant: Object.keys(entry.record).join() } })),
    });
    const { audit } = await open({ exporters: [out], processors: [odd, tag] });
    for (const sequence of range(4)) audit.sink(record({ sequence, extra: 1 }));
    await audit.flush();
    expect(out.entries.map(({ facts }) => facts.tenant)).toEqual([1, 3].map(() => Object.keys(record()).join()));
    expect(audit.stats()).toMatchObject({ accepted: 4, filtered: 2 });
  });

  test('one that makes an entry that does not fit the schema costs only that entry', async () => {
    const out = collector();
    const spoil = (batch) => ({
      ...batch,
      entries: batch.entries.map((entry) => ({ ...entry, facts: entry.record.sequence === 1 ? { tool: 1n } : {} })),
    });
    const { audit } = await open({ exporters: [out], processors: [spoil] });
    emit(audit, 3);
    await audit.flush();
    expect([sequences(out.entries), audit.stats().setAside]).toEqual([[0, 2], 1]);
  });

  test('one that fails has its records set aside, neither shipped nor lost', async () => {
    const out = collector();
    const { audit, directory } = await open({ exporters: [out], processors: [() => undefined] });
    await expect(Promise.resolve(emit(audit, 1)[0])).rejects.toThrow('a processor failed: it returned no batch');
    await audit.flush();
    expect([out.entries, audit.stats().setAside]).toEqual([[], 1]);
    expect(sequences(readLines(filesIn(join(directory, 'set-aside'))[0]))).toEqual([0]);
  });
});

describe('durable: true and directory: false', () => {
  const contexts = new AgentContextBuilder({ agentId: 'a', framework: 'test', sessionId: 's' });
  const emitterOn = (audit, options) =>
    new InterceptionEmitter({ sink: audit.sink, logger: { info() {}, warn() {}, error() {} }, ...options }).register({
      intercept: allow,
    });

  test('with a directory, a durable emission needs the disk and not the destination', async () => {
    const { audit } = await open({ exporters: [collector('out', { down: true })], spool: { maxBytes: 100 } });
    const emitter = emitterOn(audit, { durable: true });
    await emitter.emit(contexts.output('fits'));
    await expect(emitter.emit(contexts.output('the spool is full'))).rejects.toThrow(AuditUnavailable);
  });

  test('in memory, an acknowledgement waits for every destination', async () => {
    const [good, bad] = [collector('good'), collector('bad', { down: true })];
    const { audit } = await open({ directory: false, exporters: [good, bad] });
    await emitterOn(audit).emit(contexts.output('not held up'));
    await expect(emitterOn(audit, { durable: true, timeoutMs: 100 }).emit(contexts.output('x'))).rejects.toThrow(
      AuditUnavailable,
    );
    bad.down = false;
    await emitterOn(audit, { durable: true }).emit(contexts.output('y'));
    expect([good.entries.length, bad.entries.length]).toEqual([3, 3]);
  });

  test('in memory, a refused entry is not acknowledged, and its loss is told', async () => {
    const { audit, log } = await open({ directory: false, exporters: [refusing('out', 1)] });
    const outcomes = await Promise.allSettled(emit(audit, 3));
    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(audit.stats().exporters.out.lost).toBe(1);
    expect(log()).toContain('lost 1 records: too large');
  });

  test('in memory, what remains at shutdown is logged as lost', async () => {
    const { audit, log } = await open({ directory: false, exporters: [collector('out', { down: true })] });
    const waiting = Promise.allSettled(emit(audit, 2));
    await audit.shutdown({ timeoutMs: 50 });
    expect((await waiting).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
    expect(log()).toContain('error: lost 2 records for exporter "out"');
  });
});
