import { cpSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { signCheckpoint } from '../../src/archive/format/checkpoint.js';
import { SigningKey } from '../../src/archive/format/keys.js';
import { claimOf } from '../../src/archive/state/state.js';
import { SequenceCheck } from '../../src/archive/verify/sequences.js';
import { flipped, segment, session, site, told } from '../helpers/archive.js';
import { filesIn } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { entries, entryOf, range, record, sequences, TRACE } from '../helpers/records.js';

/** Two sealed segments and an open one. */
async function filled() {
  const made = site();
  await made.store([session('a', 5), session('b', 5)]);
  await made.store([session('c', 2), session('c', 3, 2)], { segmentBytes: 1e9 });
  return made;
}
const VERIFY = 'verify archive --key key.pub --checkpoints published';

test('one flipped bit in any file is found, and the file is named', async () => {
  const { cwd, at, edit, verify, run, store } = await filled();
  await run('hold archive --session a --key key');
  await store([session('d', 1)], { segmentBytes: 1e9 });
  expect(told(await run(VERIFY))).toMatch(/^0 Verified.*Entries: 16.*only grown/s);
  const files = filesIn(at('archive')).filter((path) => !path.endsWith('.lock'));
  expect(files).toHaveLength(14);
  for (const name of files.map((path) => relative(cwd, path))) {
    for (const place of [-1, -2, -3, 0, ...fc.sample(fc.noBias(fc.nat(20_000)), 12)]) {
      edit(name, flipped(place));
      const faults = await verify().then(
        (it) => it.faults.first,
        (error) => [error.message],
      );
      expect(faults[0], `${name} at ${place}`).toContain(name.endsWith('checkpoint') ? '' : relative('archive', name));
      edit(name, flipped(place));
    }
  }
});

test.each([
  ['a cut segment', ({ edit }) => edit(segment(5), (bytes) => bytes.subarray(0, -20)), /05\.avro has \d+ bytes/],
  ['a cut open segment', ({ edit }) => edit(segment(10), (bytes) => bytes.subarray(0, -1)), /10\.avro has/],
  ['a flipped byte', ({ edit }) => edit(segment(5), flipped(-40)), /05\.avro was changed/],
  ['a missing segment', ({ at }) => rmSync(at(segment(0))), /00\.avro is missing/],
  ['a missing index', ({ at }) => rmSync(at(segment(5, 'index'))), /05\.index is missing/],
  ['a missing note', ({ at }) => rmSync(at('archive/ledger/00000001.note')), /01\.note is missing/],
  ['a missing checkpoint', ({ at }) => rmSync(at('archive/checkpoint')), /checkpoint is missing/],
  ['a foreign segment', ({ at }) => cpSync(at(segment(0)), at(segment(99))), /does not account for/],
  [
    'reordered segments',
    ({ at }) => {
      for (const ending of ['avro', 'index'])
        for (const [from, to] of [
          [0, 1],
          [5, 0],
          [1, 5],
        ])
          renameSync(at(segment(from, ending)), at(segment(to, ending)));
    },
    /00\.index (is not what was signed|has \d+ bytes)/,
  ],
  [
    'a forged receipt',
    async ({ at, load, key }) => {
      const { state } = await load();
      const claim = claimOf(
        state,
        { type: 'delete', period: '', ranges: [[0, 5]], count: 5, olderThan: '1d' },
        state.clock,
      );
      writeFileSync(
        at('archive/ledger/00000002.note'),
        signCheckpoint(claim, [new SigningKey(key.publicKey.name, Buffer.alloc(32, 7))]),
      );
      rmSync(at(segment(0)));
    },
    /02\.note is changed or forged/,
  ],
  [
    'a newer format',
    ({ edit }) => edit('archive/checkpoint', (bytes) => `${bytes}`.replace('"version":3', '"version":4')),
    /archive format 4/,
  ],
])('%s makes verify, query and report exit 1 and say so', async (_, damage, cause) => {
  const made = await filled();
  await damage(made);
  for (const line of [VERIFY, 'query archive', 'report archive --key key.pub']) {
    const result = await made.run(line);
    expect([result.status, told(result)]).toEqual([1, expect.stringMatching(cause)]);
  }
});

test('another key fails, and a private key is no public one', async () => {
  const { run } = await filled();
  await run('keygen other');
  expect(told(await run('verify archive --key other.pub'))).toMatch(/^1 FAILED.*another key/s);
  expect(told(await run('verify archive --key key'))).toMatch(/^2 .*no public key/);
});

test('published checkpoints show a rollback, a rewrite and a replacement by someone who has the key', async () => {
  const { at, store, run } = await filled();
  const restore = () => [
    rmSync(at('archive'), { recursive: true }),
    cpSync(at('old'), at('archive'), { recursive: true }),
  ];
  const unseen = { segmentBytes: 1e9, publish: undefined };
  cpSync(at('archive'), at('old'), { recursive: true });
  await store([session('d', 3)], { segmentBytes: 1e9 });
  restore();
  expect((await run('verify archive --key key.pub')).status).toBe(0);
  expect(told(await run(VERIFY))).toMatch(/^1 .*rolled back/s);
  await store([session('e', 9)], unseen);
  expect(told(await run(VERIFY))).toMatch(/^1 .*was rewritten/s);
  rmSync(at('archive'), { recursive: true });
  await store([session('a', 30)], unseen);
  expect(told(await run(VERIFY))).toMatch(/^1 .*another archive/s);
});

test('a receipt under the minimum is a fault even if the key has signed it', async () => {
  const made = site({ minimumRetention: undefined });
  await made.store([entries(2)]);
  const writer = await made.writer();
  await writer.change(() => writer.record({ type: 'delete', period: '', ranges: [[0, 2]], count: 2, olderThan: '0s' }));
  expect(told(await made.run(VERIFY))).toMatch(/^1 .*before the minimum of 6mo/s);
});

test('gaps, conflicts and duplicates are told apart from tampering; a resume, a deletion and -1 are no gaps', async () => {
  const { store, run } = site();
  const one = (session_id, sequence, more) => entryOf(record({ session_id, sequence, ...more }));
  await store([session('old', 3)]);
  await run('retain archive --older-than 0s --yes --key key');
  await store([
    [
      one('old', 3),
      one('resumed', 0),
      one('resumed', 1e9, { interception_point: 'agent_startup' }),
      one('', -1),
      { ...one('', -1), observed_at: '2020-01-01T00:00:00.000Z' },
    ],
    [one('late', 1), one('late', 0), one('gap', 0), one('gap', 2), one('twice', 0), one('twice', 0)],
    [one('clash', 0), one('clash', 0, { mode: 'evaluate_only' })],
  ]);
  expect(told(await run(VERIFY))).toMatch(
    /^0 .*gaps 1, conflicts 1, duplicates 1.\nGap before sequence 2 of session gap\n.* session clash\n.* session twice\n$/s,
  );
});

test("a report with a filter names its own session's gap, however many gaps of others came before it", async () => {
  const { store, run } = site();
  await store([range(25).flatMap((at) => session(`other-${at}`, 1, 1)), session('case', 1, 1)]);
  const { stdout } = await run('report archive --key key.pub --session case');
  expect(stdout).toContain('gaps 26');
  expect(stdout.match(/Gap before [^<]*/g)).toEqual(['Gap before sequence 1 of session case']);
});

test('an endless session that spills to disk is judged exactly', () => {
  const [check, missing] = [new SequenceCheck(400_000), [0, 4095, 8192, 300_001]];
  for (const sequence of [...range(400_000), 12_287].filter((number) => !missing.includes(number)))
    check.add({ id: 'ab', record: { session_id: 's', sequence } }, sequence, '');
  const { gaps, duplicates, conflicts } = check.findings(() => false);
  check.close();
  expect([gaps.places.sort((a, b) => a - b), duplicates.places, conflicts.count]).toEqual([
    missing.map((it) => it + 1),
    [12_287],
    0,
  ]);
});

test('query finds by id, trace, session and time through the index, and so reads no other block', async () => {
  const { store, stored, edit, run } = site();
  const wanted = entryOf(record({ session_id: 'wanted', trace: TRACE, timestamp: '2020-05-05T00:00:00Z' }));
  await store([entries(50), [...entries(5, 50), wanted]]);
  edit(segment(0), flipped(-40));
  for (const filter of [
    `--id ${wanted.id}`,
    `--trace ${TRACE.trace_id.toUpperCase()}`,
    '--session wanted',
    '--until 2021-01-01',
  ])
    expect(await run(`query archive --format jsonl ${filter}`)).toMatchObject({
      status: 0,
      stdout: `${JSON.stringify(wanted)}\n`,
    });
  expect(sequences(await stored())).toEqual([...range(5, 50), 0]);
});

test('a bundle verifies with the public key alone, however it was saved, and not after any change', async () => {
  const { run, at, edit } = await filled();
  await run('prove archive --session b --out bundle');
  await run('keygen other');
  expect((await run('prove archive --session nobody')).status).toBe(1);
  rmSync(at('archive'), { recursive: true });
  for (const name of ['bundle', 'key.pub']) edit(name, (text) => `\ufeff${text}\n`.replaceAll('\n', '\r\n'));
  expect((await run('verify bundle --key key.pub')).stdout.match(/ b +\d/g)).toHaveLength(5);
  expect((await run('verify bundle --key other.pub')).status).toBe(1);
  const good = readFileSync(at('bundle'), 'utf8').slice(1);
  const changes = [
    ({ entries: [entry] }) => entry.index--,
    ({ entries: [entry] }) => entry.proof.reverse(),
    ({ entries: [entry, next] }) => Object.assign(entry, { avro: next.avro }),
    (bundle) => Object.assign(bundle, { checkpoint: bundle.checkpoint.replace('\n15\n', '\n16\n') }),
  ];
  for (const change of changes) {
    const bundle = JSON.parse(good);
    change(bundle);
    writeFileSync(at('bundle'), JSON.stringify(bundle));
    expect(told(await run('verify bundle --key key.pub'))).toMatch(/^1 .*changed/);
  }
});

test('whoever has the key cannot hide a rewrite by splitting off and deleting the end of what was published', async () => {
  const { store, at, run } = site({ segmentBytes: 1e9 });
  await store([[]]);
  cpSync(at('archive'), at('empty'), { recursive: true });
  await store([session('true', 6)]);
  rmSync(at('archive'), { recursive: true });
  renameSync(at('empty'), at('archive'));
  await store([session('false', 5), session('tail', 2)], { segmentBytes: 1, publish: undefined });
  await run('hold archive --session false --key key');
  await run('retain archive --older-than 0s --yes --key key');
  expect(told(await run(VERIFY))).toMatch(/^1 .*rewritten/s);
});

test('bytes after the signed ones are named, and more than one block of them is a fault', async () => {
  const { edit, run } = await filled();
  edit(segment(10), (bytes) => Buffer.concat([bytes, Buffer.from('torn')]));
  expect(told(await run(VERIFY))).toMatch(/^0 .*Not signed.*last 4 bytes/s);
  edit(segment(10), (bytes) => Buffer.concat([bytes, bytes]));
  expect(told(await run(VERIFY))).toMatch(/^1 .*does not account for/s);
});

test('an archive verifies in any time zone, also with a timestamp that has none', async () => {
  const { store, cwd } = site();
  await store([entries(1, 0, { timestamp: '2026-06-01T12:00:00' })]);
  for (const TZ of ['Asia/Tokyo', 'UTC']) expect((await cli(VERIFY.split(' '), { cwd, env: { TZ } })).status).toBe(0);
});
