import fs, { appendFileSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { packJson, unpackJson } from '../../src/formats/encoded-batch.js';
import { DiskSpool } from '../../src/pipeline/spool/disk-spool.js';
import { MemorySpool } from '../../src/pipeline/spool/memory-spool.js';
import { Log } from '../../src/support/log.js';
import { filesIn, scratch } from '../helpers/files.js';
import { collector, open, recordingLogger, spoolFiles } from '../helpers/pipeline.js';
import { entryOf, range, record, sequences } from '../helpers/records.js';

const READ_BYTES = 512 * 1024;

async function onDisk(parent, exporters, maxBytes = 8e6) {
  const spool = new DiskSpool({ parent, exporters, maxBytes, log: new Log(recordingLogger()), onSearched() {} });
  await spool.ready();
  return spool;
}

const SPOOLS = { disk: onDisk, memory: (_, exporters, maxBytes = 8e6) => new MemorySpool(exporters, maxBytes) };

async function readAll(spool, exporter) {
  const items = [];
  const lost = [];
  while (spool.backlog(exporter).items > 0) {
    const { batch, from, to, acknowledge } = await spool.read(exporter, READ_BYTES);
    items.push(...unpackJson(batch));
    if (batch.count === 0) lost.push(...range(to - from, from));
    acknowledge([]);
  }
  return { items, lost };
}

/** What a process leaves when it ends with `count` records undelivered. */
async function leftBehind(count, options = {}) {
  const { audit, directory } = await open({ exporters: [collector('out', { down: true })], ...options });
  for (const sequence of range(count)) audit.sink(record({ sequence }));
  await audit.shutdown({ timeoutMs: 0 });
  return directory;
}

async function restart(directory) {
  const out = collector('out');
  const { audit, log } = await open({ directory, exporters: [out] });
  await audit.shutdown();
  return { delivered: sequences(out.entries), stats: audit.stats(), log: log() };
}

test.each(['disk', 'memory'])(
  'a spool on %s gives each exporter every item once and in order, like a list',
  async (kind) => {
    const steps = fc.array(
      fc.oneof(
        fc.record({ append: fc.integer({ min: 1, max: 300 }) }),
        fc.record({
          exporter: fc.constantFrom('a', 'b'),
          bytes: fc.integer({ min: 1, max: 9000 }),
          commits: fc.boolean(),
        }),
      ),
      { size: 'medium' },
    );
    await fc.assert(
      fc.asyncProperty(steps, fc.integer({ min: 1, max: 32_000 }), async (all, maxBytes) => {
        const folder = scratch();
        const spool = await SPOOLS[kind](folder, ['a', 'b'], maxBytes);
        const model = [];
        for (const { append, exporter, bytes, commits } of all) {
          if (append) {
            const items = range(append, model.length).map((number) => `é${number}`);
            spool.append(packJson(items));
            expect(spool.end).toBe(model.push(...items));
          } else if (spool.backlog(exporter).items > 0) {
            const { batch, to, acknowledge } = await spool.read(exporter, bytes);
            expect([unpackJson(batch), batch.count > 0]).toEqual([model.slice(spool.backlog(exporter).next, to), true]);
            if (commits) acknowledge([]);
          }
        }
        for (const exporter of ['a', 'b']) {
          const rest = model.slice(spool.backlog(exporter).next);
          expect(spool.backlog(exporter).bytes).toBe(packJson(rest).bytes.length);
          expect(await readAll(spool, exporter)).toEqual({ items: rest, lost: [] });
        }
        await spool.idle();
        expect(filesIn(folder, '.segment').length).toBeLessThanOrEqual(1);
        await spool.close();
        expect(filesIn(folder)).toEqual([]);
      }),
      { numRuns: 40 },
    );
  },
);

test('a changed byte anywhere in a segment costs exactly its batch, and the loss is known', async () => {
  const batches = [[0, 1, 2], [3], [4, 5], [6, 7]];
  for (let at = 0, size = 1; at < size; at++) {
    const folder = scratch();
    const spool = await onDisk(folder, ['out']);
    const ends = batches.map((batch) => spool.append(packJson(batch)) && spool.bytes);
    spool.closeNow();
    const [path] = filesIn(folder, '.segment');
    const bytes = readFileSync(path);
    size = bytes.length;
    bytes[at] ^= 0x41;
    writeFileSync(path, bytes);
    const next = await onDisk(folder, ['out']);
    const { items, lost } = await readAll(next, 'out');
    await next.close();
    const damaged = batches[ends.findIndex((end) => at < end)];
    expect(items).toEqual(batches.filter((batch) => batch !== damaged).flat());
    // Only a later batch can prove how many items a damaged one had.
    if (damaged === batches.at(-1)) expect(lost).toContain(damaged[0]);
    else expect(lost).toEqual(damaged);
  }
});

test.each(['disk', 'memory'])('on %s, an item larger than one read is delivered', async (kind) => {
  const spool = await SPOOLS[kind](scratch(), ['out']);
  const items = ['small', 'x'.repeat(3e6), 'last'];
  for (const item of items) spool.append(packJson([item]));
  expect((await readAll(spool, 'out')).items).toEqual(items);
  await spool.close();
});

test('an orphan that ends in a large item is delivered to its end', async () => {
  const folder = scratch();
  const items = ['small', 'x'.repeat(3e5)];
  const spool = await onDisk(folder, ['out']);
  for (const item of items) spool.append(packJson([item]));
  await spool.close();
  const next = await onDisk(folder, ['out']);
  expect(await readAll(next, 'out')).toEqual({ items, lost: [] });
  await next.close();
});

test.each([1, 30, 480])('a tail torn by %d bytes is cut off, and is no loss', async (missing) => {
  const directory = await leftBehind(3);
  const [path] = filesIn(directory, '.segment');
  const { size } = statSync(path);
  truncateSync(path, size - Math.min(missing, size / 3 - 5));
  const { delivered, stats, log } = await restart(directory);
  expect([delivered, stats.exporters.out.lost]).toEqual([[0, 1], 0]);
  expect(log).toContain('cut an unfinished append');
  expect(spoolFiles(directory)).toEqual([]);
});

test('zeros that a power cut left after the last append are no loss', async () => {
  const directory = await leftBehind(2);
  appendFileSync(filesIn(directory, '.segment')[0], Buffer.alloc(4096));
  expect(await restart(directory)).toMatchObject({ delivered: [0, 1], stats: { exporters: { out: { lost: 0 } } } });
});

test('damage inside a segment is reported, and does not stop a start', async () => {
  const directory = await leftBehind(5);
  const [path] = filesIn(directory, '.segment');
  writeFileSync(
    path,
    readFileSync(path, 'latin1').replace(entryOf(record({ sequence: 2 })).id, 'f'.repeat(32)),
    'latin1',
  );
  const { delivered, stats, log } = await restart(directory);
  expect([delivered, stats.exporters.out.lost]).toEqual([[0, 1, 3, 4], 1]);
  expect(log).toMatch(/error: exporter "out" lost 1 records: the spool .* is damaged/);
});

test.each([0, 1])('a missing segment (%d) is counted as lost', async (index) => {
  const directory = await leftBehind(200, { spool: { maxBytes: 64_000 } });
  rmSync(filesIn(directory, '.segment')[index]);
  const { delivered, stats } = await restart(directory);
  expect(stats.exporters.out.lost).toBeGreaterThan(0);
  expect(delivered.length + stats.exporters.out.lost).toBe(200);
});

test('a damaged cursor causes duplicates at worst', async () => {
  const directory = await leftBehind(3);
  writeFileSync(filesIn(directory, '.cursor')[0], '0000000000000003 00000000\n');
  expect(await restart(directory)).toMatchObject({
    delivered: [0, 1, 2],
    log: expect.stringContaining('may get duplicates'),
  });
});

test('a spool of a newer format is refused by name, and left as it is', async () => {
  const directory = await leftBehind(3);
  const [manifest] = filesIn(directory, 'spool.json');
  writeFileSync(manifest, JSON.stringify({ format: 'verdictlog-spool', version: 3 }));
  const before = filesIn(directory);
  const { delivered, log, stats } = await restart(directory);
  expect(stats.unreadableSpools).toBe(1);
  expect(log).toContain('spool format version 3, and this release reads up to 2');
  expect([delivered, filesIn(directory)]).toEqual([[], before]);
});

test('only its owner can read a spool', async () => {
  const [segment] = filesIn(await leftBehind(1), '.segment');
  expect([statSync(segment).mode & 0o077, statSync(dirname(segment)).mode & 0o077]).toEqual([0, 0]);
});

test('all who wait at one time share one fsync, which ends before they go on', async () => {
  const { audit } = await open({ exporters: [collector()] });
  const [real, finished] = [fs.fdatasync, []];
  const spy = vi
    .spyOn(fs, 'fdatasync')
    .mockImplementation((fd, done) => real(fd, (error) => finished.push(fd) && done(error)));
  await Promise.all(range(500).map((sequence) => audit.sink(record({ sequence }))));
  expect(finished).toHaveLength(1);
  spy.mockRestore();
});

test('an append that nobody awaits is synced in the background', async () => {
  const { audit } = await open({ exporters: [collector()] });
  const spy = vi.spyOn(fs, 'fdatasync');
  audit.sink(record());
  expect(spy).not.toHaveBeenCalled();
  await vi.waitFor(() => expect(spy).toHaveBeenCalledOnce());
  spy.mockRestore();
});

test('a failed fsync is never an acknowledgement, not even after a later one succeeds', async () => {
  const { audit, log } = await open({ exporters: [collector()] });
  const spy = vi.spyOn(fs, 'fdatasync').mockImplementationOnce((_, done) => done(new Error('EIO: i/o error')));
  const [early, awaitedLate] = [audit.sink(record()), audit.sink(record())];
  await expect(Promise.resolve(early)).rejects.toThrow('EIO');
  await audit.sink(record());
  await expect(Promise.resolve(awaitedLate)).rejects.toThrow('EIO');
  expect(log()).toContain('fsync of the spool failed');
  spy.mockRestore();
});
