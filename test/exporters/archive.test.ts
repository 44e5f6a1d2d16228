import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { segment, session, site } from '../helpers/archive.js';
import { filesIn } from '../helpers/files.js';
import { open } from '../helpers/pipeline.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { exporterContract, send } from './contract.js';

describe('the contract', () =>
  exporterContract(({ broken }) => {
    const { exporter, stored, at } = site({ segmentBytes: 20_000 });
    if (broken) mkdirSync(at('archive/draft'), { recursive: true });
    return {
      exporter: exporter(),
      received: () => stored(' --duplicates'),
      mend: () => rmSync(at('archive/draft'), { recursive: true }),
    };
  }));

test('a batch that comes again from the same spool is stored once, also after a restart and in another size', async () => {
  const { exporter, stored } = site();
  for (const [index, count] of [
    [0, 5],
    [0, 5],
    [3, 6],
    [0, 2],
    [9, 1],
  ]) {
    const [writer, { signal }] = [exporter(), new AbortController()];
    await writer.export({ entries: entries(count, index), spans: [] }, { signal, position: { spool: 'a', index } });
    await writer.close();
  }
  expect(sequences(await stored(' --duplicates'))).toEqual(range(10));
});

test('a segment is sealed by age while nothing comes, and never changes after that', async () => {
  const { exporter, at } = site({ segmentBytes: 1e9, segmentAgeMs: 200, intervalMs: 20 });
  const writer = exporter();
  await send(writer, entries(3));
  await eventually(() => expect(statSync(at(segment(0))).mode & 0o222).toBe(0));
  const sealed = readFileSync(at(segment(0)));
  await send(writer, entries(3, 3));
  expect([readFileSync(at(segment(0))), existsSync(at(segment(3)))]).toEqual([sealed, true]);
});

test('what an interrupted append left is ignored, and then removed', async () => {
  const { store, at, verify, stored } = site({ segmentBytes: 1e9 });
  await store([entries(3)]);
  for (const ending of ['avro', 'index']) appendFileSync(at(segment(0, ending)), 'torn');
  expect((await verify()).faults.first).toEqual([]);
  await store([entries(3, 3)]);
  expect([(await verify()).faults.first, sequences(await stored())]).toEqual([[], range(6)]);
});

test('an old checkpoint file does not make the writer discard what came after it', async () => {
  const { store, at } = site({ segmentBytes: 1e9 });
  await store([entries(1)]);
  cpSync(at('archive/checkpoint'), at('old'));
  await store([entries(1, 1), entries(1, 2)]);
  cpSync(at('old'), at('archive/checkpoint'));
  await expect(store([entries(1, 3)])).rejects.toThrow('is older than');
  await expect(store([entries(1, 3)], { publish: undefined })).rejects.toThrow('rolled back');
});

test('a folder with nothing but a segment is not taken for a new archive', async () => {
  const { store, at } = site({ publish: undefined });
  await store([entries(1)]);
  for (const name of ['archive/checkpoint', 'archive/ledger', segment(0, 'index')])
    rmSync(at(name), { recursive: true });
  await expect(store([entries(1)])).rejects.toThrow();
  expect(existsSync(at(segment(0)))).toBe(true);
});

test('with no key it makes one in the state directory, says so, and refuses to start once that is gone', async () => {
  const { exporter, at, run } = site({ key: undefined });
  const { audit, log } = await open({ directory: at('state'), exporters: [exporter()] });
  audit.sink(record());
  await audit.shutdown();
  expect([log(), statSync(at('state/keys/archive.key')).mode & 0o077]).toEqual([
    expect.stringContaining(at('state/keys/archive.key')),
    0,
  ]);
  expect((await run('verify archive --key state/keys/archive.key.pub')).stdout).toContain('Entries: 1.');
  rmSync(at('state'), { recursive: true });
  await expect(open({ directory: at('state'), exporters: [exporter()] })).rejects.toThrow('is missing');
  expect(() => exporter({ key: at('archive/key') })).toThrow('outside the archive folder');
});

test('a key is replaced only with the old one, and then either public key verifies all', async () => {
  const { store, run, at } = site();
  await store([session('a', 3)]);
  expect([(await run('keygen new')).status, (await run('keygen new')).status]).toEqual([0, 2]);
  await expect(store([entries(1)], { key: at('new') })).rejects.toThrow('previousKey');
  await store([entries(1)], { key: at('new'), previousKey: at('key') });
  await store([entries(1, 1)], { key: at('new') });
  await run('prove archive --session a --out bundle');
  for (const key of ['key.pub', 'new.pub'])
    for (const what of ['archive --checkpoints published', 'bundle'])
      expect(await run(`verify ${what} --key ${key}`)).toMatchObject({ status: 0 });
  expect((await run('hold archive --session a --key key')).status).toBe(2);
});

test('it deletes on a schedule, never under the minimum, and a config that is silent keeps the minimum', async () => {
  const { store, exporter, at, load } = site();
  await store([entries(2)]);
  const { audit } = await open({ exporters: [exporter({ retention: '0s' })] });
  await eventually(() => expect(filesIn(at('archive/segments'))).toEqual([]));
  await audit.shutdown();
  await store([entries(1)], { minimumRetention: '7y' });
  await expect(store([entries(1)], { minimumRetention: undefined, retention: '1y' })).rejects.toThrow('minimum of 7y');
  expect((await load()).state.policy.minimum).toBe('7y');
});
