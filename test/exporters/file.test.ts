import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync, rmdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { rotatedPath } from '../../src/formats/rotated-files.js';
import { filesIn, jsonLines, readLines, scratch, toLines } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { entries, range, sequences } from '../helpers/records.js';
import { exporterContract, send } from './contract.js';

exporterContract(({ broken }) => {
  const path = join(scratch(), 'new', 'entries.jsonl');
  if (broken) mkdirSync(path, { recursive: true });
  return { exporter: fileExporter({ path }), received: () => readLines(path), mend: () => rmdirSync(path) };
});

test.each([3, 100])('a line torn after %d bytes is replaced by its retry', async (length) => {
  const path = join(scratch(), 'entries.jsonl');
  writeFileSync(path, toLines(entries(1)) + toLines(entries(1, 1)).slice(0, length));
  await send(fileExporter({ path }), entries(1, 1));
  expect(sequences(readLines(path))).toEqual([0, 1]);
});

test.each(['a note', '{"id":"whole"}'])('a last line that is no torn entry stays: %s', async (line) => {
  const path = join(scratch(), 'entries.jsonl');
  writeFileSync(path, line);
  const batch = entries(1);
  await send(fileExporter({ path }), batch);
  expect(readFileSync(path, 'utf8')).toBe(`${line}\n${toLines(batch)}`);
});

test('after a rotation it writes to the new file', async () => {
  const path = join(scratch(), 'entries.jsonl');
  const exporter = fileExporter({ path });
  await send(exporter, entries(1));
  renameSync(path, `${path}.1`);
  await send(exporter, entries(1, 1));
  expect([`${path}.1`, path].map((file) => sequences(readLines(file)))).toEqual([[0], [1]]);
});

test('writers that share a file never interleave within a line', async () => {
  const path = join(scratch(), 'entries.jsonl');
  await Promise.all(range(6).map((writer) => send(fileExporter({ path }), entries(3000, writer * 3000))));
  expect(sequences(readLines(path)).sort((a, b) => a - b)).toEqual(range(18_000));
});

test('a pipe that nobody reads holds the records', async () => {
  const path = join(scratch(), 'pipe');
  execFileSync('mkfifo', [path]);
  await expect(send(fileExporter({ path }), entries(1))).rejects.toThrow('ENXIO');
});

const query = async (path, ...more) => jsonLines((await cli(['query', path, '--format', 'jsonl', ...more])).stdout);

test('by default it rotates and compresses at 100 MiB, and keeps the full file', async () => {
  const path = join(scratch(), 'entries.jsonl');
  const full = `${toLines(entries(1))}${`${' '.repeat(2 ** 20 - 1)}\n`.repeat(100)}`;
  writeFileSync(path, full);
  const exporter = fileExporter({ path });
  await send(exporter, entries(1, 1));
  await exporter.close();
  const [rotated, ...others] = filesIn(dirname(path));
  expect([rotated, others]).toEqual([expect.stringMatching(/entries-\d{4}-.*Z\.jsonl\.gz$/), [path]]);
  expect([gunzipSync(readFileSync(rotated)).equals(Buffer.from(full)), sequences(readLines(path))]).toEqual([
    true,
    [1],
  ]);
});

test('writers that share a rotating file lose nothing, and query and ship read the whole set in order', async () => {
  const cwd = scratch();
  const path = join(cwd, 'entries.jsonl');
  const writers = range(3).map(() => fileExporter({ path, rotation: { maxBytes: 8000 } }));
  await Promise.all(
    writers.map(async (writer, session) => {
      for (const turn of range(15)) await send(writer, entries(4, 4 * turn, { session_id: `s-${session}` }));
      await writer.close();
    }),
  );
  expect([filesIn(cwd, '.gz').length > 5, filesIn(cwd, '.jsonl')]).toEqual([true, [path]]);
  const all = await query(path);
  for (const session of range(3))
    expect(sequences(all.filter(({ record }) => record.session_id === `s-${session}`))).toEqual(range(60));

  const config = { exporters: { file: { path: 'out' } }, service: { pipelines: { a: { exporters: ['file'] } } } };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
  for (const named of [[path], [...filesIn(cwd, '.gz'), path]])
    expect((await cli(['ship', ...named, '--config', 'config.yaml'], { cwd })).stderr).toContain(
      '180 records accepted',
    );
});

test('what a kill left in the middle of a rotation is read once, and compressed by the next writer', async () => {
  const path = join(scratch(), 'entries.jsonl');
  const [first, second] = [1, 2].map((ms) => rotatedPath(path, Date.now() + 1e9 + ms));
  writeFileSync(first, toLines(entries(1)));
  writeFileSync(`${first}.gz`, gzipSync(toLines(entries(1))));
  writeFileSync(second, toLines(entries(1, 1)));
  expect(sequences(await query(path))).toEqual([0, 1]);
  const exporter = fileExporter({ path, rotation: { maxBytes: 1 } });
  for (const sequence of [2, 3]) await send(exporter, entries(1, sequence));
  await exporter.close();
  expect([sequences(await query(path)), filesIn(dirname(path), '.jsonl')]).toEqual([range(4), [path]]);
});

test('a rotated file that is cut is named by query, which reads the rest', async () => {
  const path = join(scratch(), 'entries.jsonl');
  writeFileSync(`${rotatedPath(path, 1)}.gz`, gzipSync(toLines(entries(50))).subarray(0, 200));
  writeFileSync(path, toLines(entries(1, 50)));
  expect(await cli(['query', path])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(' 50 '),
    stderr: expect.stringMatching(/\.gz:\d+: the gzip data .* is cut or damaged/),
  });
});

test('a link is never rotated, and neither is a file with `rotation: false`', async () => {
  const folder = scratch();
  writeFileSync(join(folder, 'target'), '');
  symlinkSync('target', join(folder, 'link'));
  const linked = fileExporter({ path: join(folder, 'link'), rotation: { maxBytes: 1 } });
  const plain = fileExporter({ path: join(folder, 'plain'), rotation: false });
  for (const sequence of range(3)) for (const exporter of [linked, plain]) await send(exporter, entries(1, sequence));
  expect(filesIn(folder).map((path) => sequences(readLines(path)))).toEqual([range(3), range(3)]);
});
