import { cpSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { FolderStorage } from '../../src/archive/storage/folder.js';
import { copyArchive } from '../../src/archive/writer/copy.js';
import { send } from '../exporters/contract.js';
import { flipped, ofTenant, session, sessionsOf, site, told } from '../helpers/archive.js';
import { filesIn, scratch } from '../helpers/files.js';
import { open } from '../helpers/pipeline.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { archiveContract } from './archive-contract.js';
import { storageContract } from './storage-contract.js';

describe('the storage', () =>
  storageContract(() => {
    const folder = scratch();
    return () => new FolderStorage(folder);
  }));
describe('the archive', () => archiveContract(site, FolderStorage));

const replace = (at, name, by) => {
  rmSync(at(name), { recursive: true, force: true });
  if (by) cpSync(at(by), at(name), { recursive: true });
};

test.each([
  ['rolled back', ({ at }) => replace(at, 'archive', 'old')],
  ['removed', ({ at }) => replace(at, 'archive')],
  ['emptied', ({ at }) => readdirSync(at('archive')).map((name) => replace(at, `archive/${name}`))],
])('a writer stops when its archive is %s, also at the next start, and goes on once it is back', async (_, lose) => {
  const made = site({ segmentBytes: 1e9, publish: undefined });
  const { at, exporter, stored } = made;
  const start = () => open({ directory: at('state'), exporters: [exporter()] });
  const { audit, log } = await start();
  const store = (sequence) => audit.sink(record({ sequence })) && audit.flush();
  await store(0);
  cpSync(at('archive'), at('old'), { recursive: true });
  await store(1);
  cpSync(at('archive'), at('whole'), { recursive: true });
  lose(made);
  audit.sink(record({ sequence: 2 }));
  await eventually(() => expect(log()).toContain('rolled back or emptied: it had 2 entries'));
  await audit.shutdown({ timeoutMs: 0 });
  await expect(start()).rejects.toThrow('older than');

  replace(at, 'archive', 'whole');
  await (await start()).audit.shutdown();
  expect(sequences(await stored())).toEqual(range(3));
});

test('a restore with plain file tools deletes nothing either, and a hold whose note was not published keeps all', async () => {
  const { at, store, run, stored } = site();
  await store([session('a', 2)]);
  cpSync(at('archive'), at('old'), { recursive: true });
  await run('hold archive --session a --key key');
  await store([session('b', 2)]);
  for (const path of filesIn(at('published'))) if (readFileSync(path, 'utf8').includes('"type":"hold"')) rmSync(path);
  replace(at, 'archive', 'old');
  const DELETE = 'retain archive --older-than 0s --yes --key key';
  expect(told(await run(DELETE))).toMatch(/^1 .*may lack holds/s);
  expect((await run('settle archive --yes --key key')).stdout).toContain('every entry: stands in for hold');
  await run(DELETE);
  expect(sessionsOf(await stored())).toEqual(['a']);
});

test('a copy that is made beside a busy writer verifies', async () => {
  const { exporter, run } = site({ segmentBytes: 20_000 });
  const writer = exporter();
  let isOver = false;
  await send(writer, entries(10));
  const writing = (async () => {
    for (let count = 10; !isOver; count += 10) await send(writer, entries(10, count));
  })();
  for (const _ of range(2)) expect(told(await run('copy archive backup'))).toMatch(/^0 /);
  isOver = true;
  await writing;
  expect(told(await run('verify backup --key key.pub'))).toMatch(/^0 Verified.*gaps 0/s);
});

test('files that an operating system leaves, and a checkpoint that was renamed, change nothing', async () => {
  const { store, at, run } = site();
  await store([entries(2)]);
  for (const folder of ['published', 'archive', 'archive/segments', 'archive/ledger'])
    for (const name of ['Thumbs.db', 'desktop.ini', '.DS_Store', '._a.avro', 'Icon\r'])
      writeFileSync(at(`${folder}/${name}`), Buffer.from([0xd0, 0xcf, 0]));
  symlinkSync('nowhere', at('published/link'));
  renameSync(filesIn(at('published'), '.checkpoint').at(-1), at('published/from the auditor.txt'));
  expect(told(await run('verify archive --key key.pub --checkpoints published'))).toMatch(/^0 .*covers 2 entries/s);
  await store([entries(2, 2)]);
  writeFileSync(at('published/cut.checkpoint'), 'verdictlog');
  expect(told(await run('verify archive --key key.pub --checkpoints published'))).toMatch(
    /^1 .*cut\.checkpoint is cut/s,
  );
});

test('a changed page, pack, summary, file of leaves or note on a page is found, and no query passes over it', async () => {
  const { store, at, edit, verify, cwd, run } = site({ tenantRetention: { acme: '1y' } });
  await store(range(70).map((turn) => [...ofTenant('acme', 'a', 1, turn), ...ofTenant(undefined, 'b', 1, turn)]));
  const firstOf = (folder, ending) => filesIn(at(`archive/${folder}`), ending)[0].slice(cwd.length + 1);
  const names = [
    firstOf('pages'),
    firstOf('summaries'),
    firstOf('segments', '.pack'),
    firstOf('segments', '.leaves'),
    'archive/ledger/00000005.note',
  ];
  for (const name of names) {
    edit(name, flipped(50));
    const [fault] = await verify().then(
      ({ faults }) => faults.first,
      (error) => [error.message],
    );
    expect(fault).toContain(name.slice('archive/'.length));
    const { status, stdout } = await run('query archive --session a --format jsonl');
    expect(status === 1 || stdout.split('\n').length === 71).toBe(true);
    edit(name, flipped(50));
  }
  rmSync(at('archive/ledger/00000005.note'));
  expect((await verify()).faults.first).toEqual(['ledger/00000005.note is missing']);
});

test("a tenant whose period has grown keeps what was stored under the shorter one, and another's is still deleted", async () => {
  const { store, run, stored } = site();
  await store([ofTenant('acme', 'was-default', 2), ofTenant('other', 'default', 2)]);
  await run('hold archive --since 1970-01-01 --key key');
  await store([ofTenant('grown', 'grown', 2), ofTenant('brief', 'brief', 2)], {
    tenantRetention: { grown: '0s', brief: '0s' },
  });
  await store([ofTenant(undefined, 'last', 1)], { tenantRetention: { acme: '7y', grown: '7y', brief: '0s' } });
  await run('hold archive --release 3 --key key');
  await run('retain archive --older-than 0s --yes --key key');
  expect(sessionsOf(await stored())).toEqual(expect.arrayContaining(['grown', 'was-default']));
  expect(await stored()).toHaveLength(4);
});

test.each([
  ['a copy', ({ run }) => run('copy archive old')],
  ['a snapshot', ({ at }) => cpSync(at('archive'), at('old'), { recursive: true })],
])(
  'a writer on %s that finds no checkpoints deletes nothing, also later, and settle then finds the hold',
  async (_, backUp) => {
    const made = site();
    const { at, store, run, stored } = made;
    await store([session('held', 2)]);
    await backUp(made);
    await run('hold archive --session held --key key');
    replace(at, 'archive', 'old');
    renameSync(at('published'), at('unmounted'));
    for (const turn of range(2)) await store([session('new', 3, 3 * turn)], { retention: '0s' });
    expect(sessionsOf(await stored())).toEqual(['held', 'new']);
    cpSync(at('unmounted'), at('published'), { recursive: true });
    expect((await run('settle archive --yes --key key')).stdout).toContain('a hold on session held');
    await run('retain archive --yes --key key');
    expect(sessionsOf(await stored())).toEqual(['held']);
  },
);

test('no mark, and no note in the place of the head, hides the loss of an open segment', async () => {
  const { store, at, run } = site({ publish: undefined });
  await store([entries(2)]);
  await store([entries(2, 2)], { segmentBytes: 1e9 });
  await run('copy archive backup');
  for (const ending of ['avro', 'index']) rmSync(at(`backup/segments/00000000000002.${ending}`));
  cpSync(at('backup/ledger/00000001.note'), at('backup/checkpoint'));
  expect(told(await run('verify backup --key key.pub'))).toMatch(/^1 .*a note, and no head/);
  rmSync(at('backup/checkpoint'));
  expect(told(await run('verify backup --key key.pub'))).toMatch(/^1 .*checkpoint is missing/);
});

test('changes that are each interrupted before their head leave a sound archive', async () => {
  const made = site();
  await made.store([entries(2)]);
  const { replaceHead } = FolderStorage.prototype;
  for (const session of ['a', 'b', 'c']) {
    const writer = await made.writer();
    const notes = writer.archive.state.notes;
    writer.storage.replaceHead = function (note, ready) {
      return note.includes(`"ledger":${notes + 1}`)
        ? Promise.reject(new Error('killed'))
        : replaceHead.call(this, note, ready);
    };
    await expect(writer.change(() => writer.record({ type: 'hold', scope: { session }, reason: '' }))).rejects.toThrow(
      'killed',
    );
  }
  expect(told(await made.run('verify archive --key key.pub'))).toMatch(/^0 .*Holds: 3/s);
  await made.store([[]]);
  expect(told(await made.run('copy archive backup'))).toMatch(/^0 /);
});

test('an interrupted copy passes for nothing, and either copy or settle finishes it', async () => {
  const { store, at, run } = site({ publish: undefined });
  await store(range(4).map((turn) => entries(2, 2 * turn)));
  for (const [name, finish, entriesAfter] of [
    ['again', 'copy archive again', 8],
    ['orphan', 'settle orphan --yes --key key', 4],
  ]) {
    const target = new FolderStorage(at(name));
    await target.makeFolder();
    const create = target.create.bind(target);
    target.create = (file, bytes) =>
      file.endsWith('3.note') ? Promise.reject(new Error('killed')) : create(file, bytes);
    await expect(copyArchive(new FolderStorage(at('archive')), target, { files: 0, bytes: 0 })).rejects.toThrow(
      'killed',
    );
    expect(told(await run(`verify ${name} --key key.pub`))).toMatch(/^1 .*not finished/);
    await run(finish);
    expect(told(await run(`verify ${name} --key key.pub`))).toMatch(new RegExp(`^0 .*Entries: ${entriesAfter}\\.`));
  }
});

test('a forged checkpoint stops no writer, and the original can take its place back from a drill', async () => {
  const { store, at, run } = site();
  await store([session('a', 2)]);
  const forged = readFileSync(at('archive/checkpoint'), 'utf8').replace('"ledger":2', '"ledger":90');
  writeFileSync(at('published/00000000000002-00000090-forged.checkpoint'), forged);
  await run('copy archive drill');
  await store([session('b', 2)]);
  rmSync(at('published/00000000000002-00000090-forged.checkpoint'));
  await run('hold archive --session a --key key');
  expect((await run('settle drill')).stdout).toContain('For a drill');
  await run('settle drill --yes --key key');
  const [, number] = /restore (\d+)/.exec((await run('settle archive --yes --key key')).stdout);
  await store([session('c', 2)]);
  expect(told(await run(`verify archive --key key.pub --checkpoints published --accept-restore ${number}`))).toMatch(
    /^0 .*Entries: 6/s,
  );
});
