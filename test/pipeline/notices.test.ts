import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { filter } from '../../processors/filter/index.js';
import { SequenceCheck } from '../../src/archive/verify/sequences.js';
import { SequenceWatch } from '../../src/pipeline/watch/sequence-watch.js';
import { withIdsOfItsKind } from '../../src/record/notice.js';
import { readLines, scratch, toLines } from '../helpers/files.js';
import { EVERY_NOTICE } from '../helpers/outcomes.js';
import { collector, open } from '../helpers/pipeline.js';
import { cli, script } from '../helpers/processes.js';
import { CANARY, entries, entryOf, range, record } from '../helpers/records.js';
import { address, eventually, requestWith, service } from '../helpers/service.js';

const losses = (notices) => notices.filter(({ notice }) => notice && notice !== 'heartbeat');

async function watched(options = {}, behaviour = {}) {
  const exporter = collector('siem', { takesNotices: true, ...behaviour });
  const opened = await open({ exporters: [exporter], watch: { wholeSessions: true }, ...options });
  const send = (...numbers) => numbers.map((sequence) => opened.audit.sink(record({ sequence })));
  return { ...opened, exporter, send, losses: () => losses(exporter.notices) };
}

test('in any order and with duplicates, it finds the gaps that verify does, after the first number seen', () => {
  const one = fc.record({ session: fc.nat(2), sequence: fc.integer({ min: -1, max: 30 }) });
  fc.assert(
    fc.property(fc.array(one, { maxLength: 80, size: 'max' }), (all) => {
      const seen = [...all, ...range(3).map((session) => ({ session, sequence: 0 }))].map(({ session, sequence }) => {
        const interception_point = sequence % 7 === 0 ? 'agent_startup' : 'input';
        return entryOf(record({ session_id: `s-${session}`, sequence, interception_point }));
      });
      const [watch, check] = [new SequenceWatch(true, -Infinity), new SequenceCheck(seen.length)];
      for (const [place, entry] of seen.entries()) {
        watch.add(entry, 0);
        check.add(entry, place, '');
      }
      const { count, places } = check.findings(() => false).gaps;
      const found = watch.takeFindings(Infinity).map(({ entry_id }) => entry_id);
      expect(found).toHaveLength(count);
      expect(found).toEqual(expect.arrayContaining(places.map((place) => seen[place].id)));
      for (const entry of seen) watch.add(entry, 0);
      expect(watch.takeFindings(Infinity)).toEqual([]);
    }),
    { numRuns: 100 },
  );
});

test('a hole is a gap only when its time is up, and is told once', () => {
  const [watch, all] = [new SequenceWatch(true, -Infinity), entries(9)];
  for (const index of [0, 2, 6]) watch.add(all[index], 100);
  expect(watch.takeFindings(99)).toEqual([]);
  watch.add(all[1], 150);
  expect(watch.takeFindings(100)).toMatchObject([{ notice: 'gap', sequence: 3, count: 3, entry_id: all[6].id }]);
  watch.add(all[4], 200);
  expect(watch.takeFindings(Infinity)).toEqual([]);
});

test('a hole that an earlier instance or a forgotten part of the session may fill is counted, and not told', () => {
  const at = (session_id, sequence, timestamp) => entryOf(record({ session_id, sequence, timestamp }));
  const [early, late] = ['2020-01-01T00:00:00Z', '2020-01-02T00:00:00Z'];
  const restarted = new SequenceWatch(true, Date.parse(early));
  for (const entry of [at('old', 0, early), at('old', 5, late), at('new', 0, late), at('new', 5, late)])
    restarted.add(entry, 0);
  expect(restarted.takeFindings(0)).toMatchObject([{ session_id: 'new' }]);

  const [busy, other] = [new SequenceWatch(true, -Infinity), at('', 0, early)];
  busy.add(at('long', 1, early), 0);
  for (const session of range(60_000)) busy.add({ ...other, record: { ...other.record, session_id: `${session}` } }, 0);
  for (const sequence of [0, 2]) busy.add(at('long', sequence, early), 0);
  expect([busy.takeFindings(0), busy.counts.unjudged, restarted.counts.unjudged]).toEqual([[], 1, 1]);
});

test('past its bound on holes, it counts them unjudged', () => {
  const [watch, [entry]] = [new SequenceWatch(true, -Infinity), entries(1)];
  for (const half of range(100_011)) watch.add({ ...entry, record: { ...entry.record, sequence: 2 * half } }, 0);
  watch.takeFindings(0);
  expect(watch.counts).toEqual({ gaps: 100_000, conflicts: 0, unjudged: 10, untold: 90_000 });
});

test('gaps are judged before a filter, while the pipeline runs', async () => {
  const processors = [filter({ decisions: ['deny'] })];
  const { send, losses, audit, log } = await watched({ processors, watch: { wholeSessions: true, lateMs: 20 } });
  send(0, 2, 1, 5, 5);
  await eventually(() => expect(losses()).toMatchObject([{ notice: 'gap', session_id: 's-1', sequence: 3, count: 2 }]));
  expect([audit.stats().gaps, log()]).toEqual([1, expect.stringContaining('2 records are missing')]);
});

test('without the word that sessions are whole there is no gap, but a conflict is one anywhere', async () => {
  const { send, losses, audit } = await watched({ watch: {} });
  send(0, 5, 5);
  audit.sink(record({ sequence: 5, verdict: { decision: 'deny' } }));
  await audit.shutdown();
  expect(losses()).toMatchObject([{ notice: 'conflict', sequence: 5 }]);
});

test('a processor that knows nothing of notices lets them pass, without their session', async () => {
  const { send, losses, audit } = await watched({ processors: [({ entries, spans }) => ({ entries, spans })] });
  send(0, 2);
  await audit.shutdown();
  expect(losses()).toMatchObject([{ notice: 'gap', entry_id: entries(1, 2)[0].id }]);
  expect(losses()[0]).not.toHaveProperty('session_id');
});

test("behind a filter on facts, a notice does not name what may be another tenant's session", async () => {
  const { send, losses, audit } = await watched({ processors: [filter({ facts: { tenant: ['a'] } })] });
  send(0, 2);
  await audit.shutdown();
  expect(losses().map((notice) => [notice.notice, notice.session_id])).toEqual([['gap', undefined]]);
});

test('a record that a full spool keeps waiting is no gap', async () => {
  const watch = { wholeSessions: true, lateMs: 500 };
  const { post, metric } = await service({
    exporters: { otlp: { endpoint: `http://${await address()}` } },
    settings: { spool: { maxBytes: 1 }, pipelines: { a: { receivers: ['otlp'], exporters: ['otlp'], watch } } },
  });
  const status = async (...numbers) =>
    (await post(requestWith(numbers.map((sequence) => record({ sequence }))))).status;
  expect([await status(0, 2), await status(1)]).toEqual([200, 503]);
  await sleep(1500);
  expect(await metric('gaps_total')).toBe(0);
});

test("a receiver's warnings do not hold up the finding of a gap", async () => {
  const watch = { wholeSessions: true, lateMs: 200 };
  const { post, metric, endpoint, log } = await service({
    otlp: { maxConnections: 1 },
    settings: { pipelines: { a: { receivers: ['otlp'], exporters: ['file'], watch } } },
  });
  await post(requestWith([0, 2].map((sequence) => record({ sequence }))));
  const knock = () =>
    connect(endpoint.split(':')[1], '127.0.0.1')
      .on('error', () => {})
      .end();
  const knocking = setInterval(() => range(3).map(knock), 50);
  onTestFinished(() => clearInterval(knocking));
  await eventually(() => expect(log()).toContain('closed a connection'));
  await eventually(async () => expect(await metric('gaps_total')).toBe(1));
});

test('malformed records, refusals of a destination and drops are each told with their count', async () => {
  const picky = collector('picky', { export: async () => [{ index: 0, reason: CANARY }] });
  const siem = collector('siem', { takesNotices: true });
  const { audit } = await open({ exporters: [siem, picky] });
  for (const given of [{ [CANARY]: 1 }, {}, record()]) audit.sink(given);
  await audit.shutdown();
  expect(losses(siem.notices)).toMatchObject([
    { notice: 'refused', count: 2 },
    { notice: 'refused', count: 1, exporter: 'picky' },
  ]);
  expect(JSON.stringify(siem.notices)).not.toContain(CANARY);

  const full = await watched({ spool: { maxBytes: 1 }, watch: {} });
  full.send(...range(10_006));
  await eventually(() => expect(full.losses()).toMatchObject([{ notice: 'dropped', count: 5 }]));
});

test('heartbeats form a chain of running counts, whose last announces no other', async () => {
  const { send, exporter, audit } = await watched({ watch: { heartbeatMs: 10 }, facts: { service: 'shop' } });
  send(0, 1);
  await eventually(() => expect(exporter.notices.length).toBeGreaterThan(2));
  await audit.shutdown();
  const beats = exporter.notices;
  expect(beats.map(({ next_id }) => next_id)).toEqual([...beats.slice(1).map(({ id }) => id), undefined]);
  expect(beats.at(-1)).toMatchObject({ pipeline: 'shop', counts: { accepted: 2, dropped: 0, backlog: 0 } });
});

test('a script that ends by itself sends its last heartbeat, and is not kept alive', async () => {
  const directory = scratch();
  const path = join(directory, 'out');
  const ended = await script(`
    const { fileExporter } = await import('verdictlog/exporters/file');
    const exporters = [fileExporter({ path: '${path}', notices: true })];
    await agent(await openPipeline({ directory: '${directory}', exporters }))();`);
  expect(ended).toMatchObject({ status: 0, stderr: '' });
  const beats = readLines(path).filter(({ notice }) => notice);
  expect(beats.map((beat) => 'next_id' in beat)).toEqual([true, false]);
});

test('only an exporter that asks gets notices, among its entries or apart, and query passes over them', async () => {
  const folder = scratch();
  const at = (name) => join(folder, name);
  const wishes = { plain: undefined, mixed: true, apart: { path: at('notices') } };
  const { audit } = await open({
    exporters: Object.entries(wishes).map(([id, notices]) => fileExporter({ id, path: at(id), notices })),
  });
  audit.sink(record());
  await audit.shutdown();
  const kinds = (name) => readLines(at(name)).map(({ notice = 'entry' }) => notice[0]);
  expect(['plain', 'mixed', 'apart', 'notices'].map((name) => kinds(name).sort().join(''))).toEqual([
    'e',
    'ehh',
    'e',
    'hh',
  ]);
  expect(await cli(['query', at('mixed'), '--format', 'jsonl'])).toMatchObject({
    status: 0,
    stdout: toLines(readLines(at('plain'))),
  });
});

test('ship tells the gaps and the refusals of its input', async () => {
  const cwd = scratch();
  const pipelines = { audit: { exporters: ['file'], watch: { wholeSessions: true } } };
  const config = { exporters: { file: { path: 'out', notices: true } }, service: { pipelines } };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
  const input = toLines([0, 2].map((sequence) => record({ sequence, timestamp: '2020-01-01T00:00:00Z' })));
  await cli(['ship', '-', '--config', 'config.yaml'], { cwd, input: `${input}{}` });
  expect(losses(readLines(join(cwd, 'out'))).map(({ notice }) => notice)).toEqual(['gap', 'refused']);
});

test('a clean run through two collectors and a filter gives no notice of loss, and the heartbeats of both', async () => {
  const watch = { wholeSessions: true, lateMs: 50 };
  const pipeline = (receiver, processors, more) => ({
    receivers: [receiver],
    processors,
    exporters: ['file'],
    ...more,
  });
  const exporters = { file: { path: 'out.jsonl', notices: true } };
  const front = await service({
    processors: { filter: { decisions: ['deny'] } },
    exporters,
    settings: { pipelines: { front: pipeline('otlp', ['filter'], { watch }) } },
  });
  const back = await service({
    receivers: { file: { path: join(front.cwd, 'out.jsonl'), pollMs: 10 } },
    exporters,
    settings: { pipelines: { back: pipeline('file', []) } },
  });
  const all = range(30).map((sequence) => record({ sequence, verdict: { decision: sequence % 3 ? 'allow' : 'deny' } }));
  for (const _ of range(2)) await front.post(requestWith(all.toReversed()));
  await front.stop();
  const beats = (name) => back.written().filter(({ pipeline }) => pipeline === name);
  await eventually(() => expect(beats('front').at(-1)).toMatchObject({ counts: { accepted: 60, filtered: 40 } }));
  await back.stop();
  expect([losses(back.written()), beats('back').at(-1).counts.accepted]).toEqual([[], 20]);
});

test("another pipeline's notices are rebuilt from their known members, and a receiver's refusals are told", async () => {
  const path = join(scratch(), 'in.jsonl');
  const forged = { ...EVERY_NOTICE[1], entry_id: CANARY };
  writeFileSync(path, toLines([...EVERY_NOTICE.map((notice) => ({ ...notice, text: CANARY })), forged]));
  const exporters = { file: { path: 'out.jsonl', notices: true } };
  const { written, log } = await service({ receivers: { file: { path } }, exporters });
  await eventually(() =>
    expect(written().slice(1)).toEqual([...EVERY_NOTICE.map(withIdsOfItsKind), expect.objectContaining({ count: 1 })]),
  );
  expect(log()).toMatch(/line 6 .*a notice's entry_id must be/);
});

test("a sender's notice cannot have the id of an entry or of another kind, and heartbeats stay chained over any hops", () => {
  const [beat, gap] = EVERY_NOTICE;
  const passedOn = [beat, { ...beat, id: beat.next_id }, { ...gap, id: beat.id }].map(withIdsOfItsKind);
  const [first, second] = passedOn;
  expect(new Set([beat.id, beat.next_id, ...passedOn.map(({ id }) => id)]).size).toBe(5);
  expect([first.next_id, passedOn.map(withIdsOfItsKind)]).toEqual([second.id, passedOn]);
  expect(withIdsOfItsKind({ ...gap, id: first.id }).id).not.toBe(first.id);
});
