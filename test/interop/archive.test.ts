import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { session, site, told } from '../helpers/archive.js';
import { blocks } from '../helpers/docs.js';
import { filesIn, jsonLines, ROOT } from '../helpers/files.js';
import { start } from '../helpers/processes.js';
import { anyFacts, cleanRecords, entries, entryOf, record } from '../helpers/records.js';
import { eventually, service } from '../helpers/service.js';
import { installed } from '../servers/installed.mjs';
import { useKafka, withoutAvroNulls } from './helpers.js';

const kafka = useKafka();

test("fastavro reads the segments, and Go's packages accept the notes, the tree and the proofs", async () => {
  const { store, run, at } = site();
  const random = fc.sample(fc.tuple(cleanRecords, anyFacts), 100).map(([given, facts]) => entryOf(given, facts));
  const batches = [random, session('proved', 37), entries(1000), session('proved', 3, 37), entries(11)];
  await store(batches.slice(0, 3));
  await store(batches.slice(3), { segmentBytes: 1e9 });
  await run('hold archive --session proved --reason 顧客\u2028 --key key');
  const reading = [join(ROOT, 'test/interop/read_segments.py'), ...filesIn(at('archive'), '.avro')];
  const read = jsonLines((await start(installed('python'), reading).ended).stdout);
  expect(withoutAvroNulls(read.map(({ entry }) => entry))).toEqual(JSON.parse(JSON.stringify(batches.flat())));

  await run('retain archive --older-than 0s --yes --key key');
  await run('prove archive --session proved --out bundle');
  const notes = [at('archive/checkpoint'), ...filesIn(at('archive/ledger')), ...filesIn(at('published'))];
  const check = (leaves) =>
    start(installed('verifier'), [at('key.pub'), at('bundle'), ...notes], {
      input: leaves.map(({ leaf }) => leaf).join('\n'),
    }).ended;
  expect(await check(read)).toMatchObject({ stderr: '', stdout: `40 proofs, ${notes.length} notes\n` });
  expect((await check(read.toReversed())).stderr).toContain('another root');
});

test("the docs' DuckDB query counts as query does", async () => {
  const { store, run, cwd } = site({ tenantRetention: { acme: '1y' } });
  const deny = (sequence, timestamp, reason, facts, more) =>
    entryOf(record({ sequence, timestamp, verdict: { decision: 'deny', reason }, ...more }), facts);
  const failure = deny(-1, '2026-03-02T09:00:00Z', 'host_error:timeout');
  const batch = [
    deny(0, '2026-03-01T09:00:00Z', 'pii'),
    deny(1, '2026-03-02T09:00:00Z', 'pii', { tenant: 'acme', session_scope: 'tenant' }),
    deny(1, '2026-03-02T09:00:00Z', 'pii', { tenant: 'globex', session_scope: 'tenant' }),
    failure,
    { ...failure, observed_at: '2026-03-02T09:00:01.000Z' },
    ...entries(3, 2),
  ];
  await store([batch, batch]);
  await store([batch], { segmentBytes: 1e9 });
  const [input] = blocks('docs/archive.md', 'SQL', 'sql');
  const { stdout, stderr } = await start(installed('python'), [join(ROOT, 'test/interop/run_sql.py')], { cwd, input })
    .ended;
  const counted = jsonLines((await run('query archive --decision deny --count-by day,reason --format jsonl')).stdout);
  expect([stderr, JSON.parse(stdout)]).toEqual(['', counted.map(Object.values)]);
  expect(counted.map(({ count }) => count)).toEqual([1, 2, 2]);
});

test('fed from Kafka, a restored archive learns its hold from a topic, and it and a new one get what the group had passed', async () => {
  const { at, run, cwd, stored } = site();
  const [{ brokers }, topic, published] = [
    kafka,
    await kafka.createTopic({ numPartitions: 2 }),
    await kafka.createTopic(),
  ];
  const checkpoints = `--checkpoints kafka://${brokers[0]}/${published}`;
  const shipping = {
    exporters: { kafka: { brokers, topic } },
    service: { pipelines: { a: { exporters: ['kafka'] } } },
  };
  writeFileSync(at('ship.yaml'), JSON.stringify(shipping));
  const produce = async (name) => {
    writeFileSync(at('in.json'), JSON.stringify(session(name, 50)));
    await run('ship in.json --config ship.yaml');
  };
  const collect = async (archive, delivered) => {
    const { stop, metric } = await service({ cwd, receivers: { kafka: { brokers, topic } }, exporters: { archive } });
    await eventually(async () => expect(await metric('delivered_total')).toBe(delivered));
    await stop();
  };
  const archive = { directory: 'archive', key: 'key', publish: { kafka: { brokers, topic: published } } };
  await produce('early');
  await collect(archive, 50);
  cpSync(at('archive'), at('backup'), { recursive: true });
  await run('hold archive --session late --reason case-7 --key key');
  await produce('late');
  await collect(archive, 50);
  expect(told(await run(`verify archive --key key.pub ${checkpoints}`))).toMatch(/^0 .*covers 100 entries/s);

  for (const name of ['archive', '.verdictlog']) rmSync(at(name), { recursive: true });
  cpSync(at('backup'), at('archive'), { recursive: true });
  expect(told(await run('run --config config.yaml'))).toMatch(/^2 .*older than the checkpoint at partition 0/s);
  const [, number] = /case-7.*restore (\d+)/s.exec((await run('settle archive --yes --key key')).stdout);
  await collect(archive, 50);
  const verified = await run(`verify archive --key key.pub ${checkpoints} --accept-restore ${number}`);
  expect(told(verified)).toMatch(/^0 .*Entries: 100\..*Holds: 1\..*duplicates 0/s);

  await collect({ directory: 'new', key: 'key' }, 100);
  expect([(await stored()).length, (await run('query new --count-by session --format csv')).stdout]).toEqual([
    100,
    'session,count\nearly,50\nlate,50\n',
  ]);
});

test('in a browser the report keeps the outcomes apart, shows hostile text as text, and fetches nothing', async () => {
  const { store, run, at } = site();
  const hostile = '</td><img src=x onerror="document.title=1">';
  const deny = (sequence, reason, more) =>
    entryOf(record({ sequence, verdict: { decision: 'deny', reason }, ...more }), { tool: hostile });
  const approved = entryOf(record({ session_id: hostile, resolved_by: 'approval' }), { approver: 'on-call' });
  await store([
    [
      ...entries(4),
      deny(4, hostile),
      deny(5, 'pii'),
      deny(6, 'pii', { mode: 'evaluate_only' }),
      deny(7, 'host_error:timeout'),
      approved,
    ],
  ]);
  await run('hold archive --session s-1 --reason <b>case</b> --key key');
  expect((await run('report archive --key key.pub --older-than 0s --out report.html')).status).toBe(0);

  const args = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];
  const browser = await chromium.launch({ executablePath: installed('chromium'), args });
  onTestFinished(() => browser.close());
  const [page, requests] = [await browser.newPage(), []];
  await page.on('request', (request) => requests.push(request)).goto(pathToFileURL(at('report.html')).href);
  expect(await page.locator('.tiles div').allTextContents()).toEqual([
    '5Allowed',
    '0Transformed',
    '2Denied',
    '1Shadow deny',
    '0Shadow transform',
    '1Host error',
    '0Waiting',
  ]);
  const text = await page.innerText('body');
  for (const part of ['Verified', hostile, 'on-call', '<b>case</b>', '00000000000000.avro'])
    expect(text).toContain(part);
  expect([await page.locator('img').count(), requests.length]).toEqual([0, 1]);
  expect((await page.locator('svg rect').first().boundingBox()).height).toBeGreaterThan(10);
  await page.locator('summary').first().click();
  expect(await page.locator('details tr:visible').count()).toBe(9);
});
