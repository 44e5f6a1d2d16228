import { expect, test } from 'vitest';
import { send } from '../exporters/contract.js';
import { session, site } from '../helpers/archive.js';
import { filesIn } from '../helpers/files.js';
import { entries, entryOf, range, record, sequences } from '../helpers/records.js';

const DELETE = 'retain archive --older-than 0s --yes --key key';
const sessionsOf = (all) => [...new Set(all.map((entry) => entry.record.session_id))];

test('retain shows first, obeys each kind of hold, and leaves an archive whose proofs hold', async () => {
  const { store, run, stored, at } = site();
  const [byFact, byTime] = [
    entryOf(record({ session_id: 'fact' }), { tenant: 'acme' }),
    entryOf(record({ session_id: 'time', timestamp: '2020-05-05T00:00:00Z' })),
  ];
  await store([session('a', 7), session('held', 3), session('b', 9), [byFact], [byTime]]);
  await store([session('open', 2)], { segmentBytes: 1e9 });
  const placed = [];
  for (const scope of ['--session held --reason case-7', '--fact tenant=acme', '--since 2020-01-01 --until 2021-01-01'])
    placed.push(/hold (\d+)/.exec((await run(`hold archive ${scope} --key key`)).stdout)[1]);
  expect((await run('hold archive')).stdout).toMatch(/session held {2}case-7\n.*fact tenant=acme.*\n.*since 2020/);

  const { stdout } = await run('retain archive --older-than 0s');
  expect([stdout.match(/Would delete/g).length, stdout.match(/Kept by hold/g).length, (await stored()).length]).toEqual(
    [3, 3, 23],
  );
  await run(DELETE);
  expect([sessionsOf(await stored()), filesIn(at('archive/segments')).length]).toEqual([['held', 'fact', 'time'], 6]);
  await run(`hold archive --release ${placed[1]} --key key`);
  await run(DELETE);
  await store([session('new', 1)]);
  expect(sessionsOf(await stored())).toEqual(['held', 'time', 'new']);
  await run('prove archive --session held --out bundle');
  expect((await run('verify bundle --key key.pub')).status).toBe(0);
  expect((await run('verify archive --key key.pub --checkpoints published')).stdout).toContain('with a receipt: 19.');
});

test('the period counts from storage, not from the record, and the minimum is six months', async () => {
  const { store, run, stored } = site({ minimumRetention: undefined });
  await store([entries(2, 0, { timestamp: '2001-01-01T00:00:00Z' })]);
  expect(await run('retain archive --older-than 5mo --yes --key key')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('6mo'),
  });
  expect((await run('retain archive --older-than 6mo --yes --key key')).stdout).toContain('No segment');
  for (const line of [
    'retain archive --older-than 6m',
    'hold archive --session a',
    'hold archive --release 9 --key key',
    'hold archive --fact x=1 --key key',
  ])
    expect((await run(line)).status).toBe(2);
  expect(await stored()).toHaveLength(2);
});

test('hold, retain, verify, prove and query work beside a busy writer', async () => {
  const { exporter, run, stored, store } = site({ segmentBytes: 30_000 });
  await store([session('old', 5)], { segmentBytes: 1 });
  const writer = exporter();
  let [count, isOver] = [0, false];
  const writing = (async () => {
    for (; !isOver; count += 10) await send(writer, entries(10, count));
  })();
  const lines = [
    'hold archive --session s-1 --key key',
    DELETE,
    'verify archive --key key.pub',
    'prove archive --session s-1 --out bundle',
    'query archive --session old',
  ];
  const results = [];
  for (const line of lines) results.push(await run(line));
  isOver = true;
  await writing;
  expect(results).toMatchObject(lines.map(() => ({ status: 0 })));
  expect(sequences(await stored())).toEqual(range(count));
});

test('a hold that cannot mean what was typed is refused, and one that matches nothing says so', async () => {
  const { store, run } = site();
  await store([entries(1)]);
  for (const scope of [
    '--session a --session b',
    '--fact tool=a --fact tool=b',
    '--session s-1\r',
    '--fact tool=',
    `--session pseudonym-${'0'.repeat(32)}`,
  ])
    expect((await run(`hold archive ${scope} --key key`)).status).toBe(2);
  expect((await run('hold archive --session typo --key key')).stderr).toContain('no stored entry');
  expect((await run('retain archive --older-than 7y')).stderr).toMatch(
    /^verdictlog: hold \d+ matches no stored entry.*\n$/,
  );
});
