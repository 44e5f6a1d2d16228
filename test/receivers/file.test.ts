import { hash } from 'node:crypto';
import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { send } from '../exporters/contract.js';
import { scratch, toLines } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY, entries, range, record, sequences } from '../helpers/records.js';
import { eventually, runService, service } from '../helpers/service.js';

const lines = (count, from) => toLines(range(count, from).map((sequence) => record({ sequence })));

async function following(options = {}, cwd = scratch()) {
  const running = await service({ cwd, receivers: { file: { path: 'in.jsonl', pollMs: 10, ...options } } });
  const has = (count) => eventually(() => expect(sequences(running.written())).toEqual(range(count)));
  return { ...running, path: join(running.cwd, 'in.jsonl'), has };
}

test('it waits for the file and for the end of a line, and passes over a bad one', async () => {
  const { path, has, log, metric } = await following();
  expect(log()).toContain('in.jsonl, which does not exist yet');
  const half = lines(1, 2);
  appendFileSync(path, `\ufeff${lines(2, 0).replaceAll('\n', '\r\n\r\n')}${half.slice(0, 40)}`);
  await has(2);
  appendFileSync(path, `${half.slice(40)}${CANARY}\n${lines(1, 3)}`);
  await has(4);
  expect([await metric('refused_total'), log()]).toEqual([1, expect.stringContaining('line 6 of in.jsonl')]);
  expect(log()).not.toContain(CANARY);
});

test.each([
  ['renaming', (path) => renameSync(path, `${path}.1`)],
  ['copying and truncating', (path) => [copyFileSync(path, `${path}.1`), truncateSync(path)]],
])('it follows a rotation by %s, with each line once', async (_, rotate) => {
  const { path, has } = await following();
  appendFileSync(path, lines(3, 0));
  await has(3);
  appendFileSync(path, lines(2, 3));
  rotate(path);
  appendFileSync(path, lines(9, 5));
  await has(14);
});

test('after a restart it goes on at its bookmark, through the files that were rotated meanwhile', async () => {
  const { path, has, stop, cwd } = await following();
  appendFileSync(path, lines(3, 0));
  await has(3);
  await stop();
  for (const age of [2, 1]) {
    appendFileSync(path, lines(2, 7 - 2 * age));
    renameSync(path, `${path}.${age}`);
    utimesSync(`${path}.${age}`, 0, Date.now() / 1000 - age);
  }
  appendFileSync(path, lines(1, 7));
  await runService(cwd);
  await has(8);
});

test('a stop in the middle of a long file gives no duplicates', async () => {
  const { path, written, stop, cwd, metric } = await following();
  appendFileSync(path, lines(30_000, 0));
  await eventually(async () => expect(await metric('accepted_total')).toBeGreaterThan(2000));
  await stop();
  const again = await runService(cwd);
  await eventually(() => expect(written().at(-1).record.sequence).toBe(29_999));
  await again.stop();
  expect(written().length).toBe(30_000);
});

test('a file in UTF-16 is refused with its cause', async () => {
  const { path, log } = await following();
  appendFileSync(path, `\ufeff${lines(2, 0)}`, 'utf16le');
  await eventually(() => expect(log()).toContain('write it as UTF-8'));
});

test('a line that a second writer adds to the renamed file, long after the next was begun, arrives', async () => {
  const { path, has } = await following();
  appendFileSync(path, lines(1, 0));
  renameSync(path, `${path}.1`);
  appendFileSync(path, lines(1, 1));
  await has(2);
  appendFileSync(`${path}.1`, lines(1, 2));
  await has(3);
});

test('what was rotated and compressed during a stop arrives, also if it had only seen an empty file', async () => {
  const { path, has, stop, cwd } = await following();
  appendFileSync(path, '');
  await stop();
  for (const age of [2, 1]) {
    writeFileSync(`${path}.${age}.gz`, gzipSync(lines(2, 4 - 2 * age)));
    utimesSync(`${path}.${age}.gz`, 0, Date.now() / 1000 - age);
  }
  appendFileSync(path, lines(1, 4).trim());
  await runService(cwd);
  await has(5);
});

test('a file that is gone after a stop is counted as lost, and the rest arrives', async () => {
  const first = await following();
  appendFileSync(first.path, lines(2, 0));
  await first.has(2);
  await first.stop();
  rmSync(first.path);
  appendFileSync(first.path, lines(1, 2));
  const { metric, has, log } = await following({}, first.cwd);
  await has(3);
  await eventually(async () => expect(await metric('dropped_total')).toBe(1));
  expect(log()).toMatch(/in\.jsonl was removed or replaced, and no file of the set has its text after line 2/);
});

test('patterns find new files in new folders, and leave out what is excluded', async () => {
  const { cwd, has } = await following({ path: ['logs/**/*.jsonl'], exclude: ['**/skip*'] });
  mkdirSync(join(cwd, 'logs/deep'), { recursive: true });
  for (const name of ['logs/skip.jsonl', 'logs/other.txt']) writeFileSync(join(cwd, name), lines(1, 99));
  for (const [sequence, name] of ['logs/a-1.jsonl', 'logs/deep/b.jsonl', 'logs/deep/gone.jsonl.1'].entries()) {
    writeFileSync(join(cwd, name), lines(1, sequence));
    await has(sequence + 1);
  }
});

test("a pattern that matches the service's own output is refused", async () => {
  const cwd = scratch();
  const config = { receivers: { file: { path: '*.jsonl' } }, exporters: { file: { path: 'out.jsonl' } } };
  const pipelines = { a: { receivers: ['file'], exporters: ['file'] } };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify({ ...config, service: { pipelines } }));
  expect((await cli(['validate', '--config', 'config.yaml'], { cwd })).stderr).toContain(
    'writes what the receiver "file" reads',
  );
});

test('it reads each entry of a rotating file exporter once, while that compresses', async () => {
  const { path, written, metric } = await following();
  const exporter = fileExporter({ path, rotation: { maxBytes: 30_000 } });
  for (const turn of range(60)) await send(exporter, entries(20, 20 * turn));
  await exporter.close();
  await eventually(() => expect(sequences(written()).sort((a, b) => a - b)).toEqual(range(1200)));
  expect(await metric('dropped_total')).toBe(0);
});

test('it goes on from a bookmark of version 1', async () => {
  const cwd = scratch();
  const read = lines(1, 98);
  writeFileSync(join(cwd, 'in.jsonl.2'), lines(1, 97));
  utimesSync(join(cwd, 'in.jsonl.2'), 0, 1);
  writeFileSync(join(cwd, 'in.jsonl.1'), read + lines(1, 0));
  writeFileSync(join(cwd, 'in.jsonl'), lines(1, 1));
  const bookmark = { version: 1, offset: read.length, lines: 1, fingerprint: hash('sha256', read + read) };
  mkdirSync(join(cwd, '.verdictlog/service/receivers/file'), { recursive: true });
  writeFileSync(join(cwd, '.verdictlog/service/receivers/file/bookmark.json'), JSON.stringify(bookmark));
  await (await following({}, cwd)).has(2);
});

test("another writer's numbered file is left alone, until a rotation shows that this is how files are renamed", async () => {
  const { path, cwd, has } = await following();
  writeFileSync(join(cwd, 'in-2.jsonl'), lines(1, 2));
  for (const sequence of range(2)) {
    appendFileSync(path, lines(1, sequence));
    await has(sequence + 1);
  }
  renameSync(path, join(cwd, 'in-1.jsonl'));
  await has(3);
});

test('half a line in a rotated file is reported, and still read if its writer ends it', async () => {
  const { path, has, metric } = await following();
  writeFileSync(`${path}.1`, lines(1, 0).slice(0, 50));
  await eventually(async () => expect(await metric('refused_total')).toBe(1));
  appendFileSync(`${path}.1`, lines(1, 0).slice(50));
  await has(1);
});

test('a link that leads in a circle hides no other file', async () => {
  const { path, has } = await following();
  symlinkSync(`${path}.1`, `${path}.1`);
  writeFileSync(path, lines(1, 0));
  await has(1);
});
