// The follower against a model: random writers, rotations and stops, on real files.
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FileSet } from '../../receivers/file/file-set.js';
import { Follower } from '../../receivers/file/follower.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { range } from '../helpers/records.js';

const NAMES = ['a.log', 'b.log'];
const { signal } = new AbortController();

/** Writers and a rotator, as logging libraries and logrotate behave. `keep` rotated files stay of each name. */
class World {
  written = 0;
  /** The lines that went to a file after its rotation. */
  late = [];
  #fds = new Map();
  #halfLines = new Map();

  constructor(folder, keep, banner) {
    Object.assign(this, { folder, keep, banner });
  }

  write(name, writer, count, leavesHalfLine) {
    const key = `${name} ${writer}`;
    this.#finishLine(name);
    if (!this.#fds.has(key)) this.#fds.set(key, fs.openSync(join(this.folder, name), 'a'));
    const fd = this.#fds.get(key);
    const isLate = fs.fstatSync(fd).ino !== fs.statSync(join(this.folder, name)).ino;
    if (isLate) this.late.push(...range(count, this.written));
    let text = fs.fstatSync(fd).size === 0 ? this.banner : '';
    for (let left = count; left > 0; left--) text += `${JSON.stringify({ pad: 'x'.repeat(300), n: this.written++ })}\n`;
    const cut = leavesHalfLine && count > 0 ? text.length - 9 : text.length;
    fs.writeSync(fd, text.slice(0, cut));
    this.#halfLines.set(name, [fd, text.slice(cut)]);
  }

  /** After a rename, the second writer still has the old file, until the next rotation. */
  rotate(name, how) {
    const path = join(this.folder, name);
    if (!fs.existsSync(path)) return;
    if (how !== 'rename') this.#finishLine(name);
    const numbered = (age) => ['', '.gz'].map((ending) => [`${path}.${age}${ending}`, `${path}.${age + 1}${ending}`]);
    const lateWriter = this.#fds.get(`${name} 1`);
    const isAtLiveFile = lateWriter !== undefined && fs.fstatSync(lateWriter).ino === fs.statSync(path).ino;
    if (how !== 'rename' || !isAtLiveFile) this.#close(name, 1);
    for (const [oldest] of numbered(this.keep)) fs.rmSync(oldest, { force: true });
    for (let age = this.keep - 1; age > 0; age--)
      for (const [from, to] of numbered(age)) if (fs.existsSync(from)) fs.renameSync(from, to);
    if (how === 'rename') fs.renameSync(path, `${path}.1`);
    else if (how.includes('gzip')) fs.writeFileSync(`${path}.1.gz`, gzipSync(fs.readFileSync(path)));
    else fs.copyFileSync(path, `${path}.1`);
    if (how.includes('truncate')) return fs.truncateSync(path);
    if (how === 'gzip') fs.rmSync(path);
    this.#close(name, 0);
    fs.writeFileSync(path, '');
  }

  end() {
    for (const name of NAMES) for (const writer of [0, 1]) this.#close(name, writer);
  }

  #finishLine(name) {
    const [fd, rest] = this.#halfLines.get(name) ?? [];
    if (rest) fs.writeSync(fd, rest);
    this.#halfLines.delete(name);
  }

  #close(name, writer) {
    const fd = this.#fds.get(`${name} ${writer}`);
    if (fd === undefined) return;
    this.#finishLine(name);
    fs.closeSync(fd);
    this.#fds.delete(`${name} ${writer}`);
  }
}

/** Gives the numbers of the lines that arrived, and what was counted as lost. */
async function play(steps, { keep, banner }) {
  const folder = scratch();
  const world = new World(folder, keep, banner);
  const result = { got: [], lost: 0, warnings: [] };
  const intake = {
    lose: (count) => (result.lost += count),
    refuse: expect.unreachable,
    warn: (message) => result.warnings.push(message),
  };
  const set = new FileSet({ path: join(folder, '*.log'), exclude: [] });
  const take = async ({ bytes }) => void result.got.push(...jsonLines(`${bytes}`).flatMap(({ n }) => n ?? []));
  let follower = new Follower(set, [], intake);
  const read = async () => {
    while (await follower.readAll(take, signal));
  };
  for (const name of NAMES) world.write(name, 0, 1, false);
  await read();
  for (const step of steps) {
    if (step.rotate) world.rotate(step.name, step.rotate);
    else if (step.name) world.write(step.name, step.writer, step.count, step.leavesHalfLine);
    else if (step === 'read') await read();
    else if (step === 'list') follower.list();
    else {
      follower.files.close();
      // A stop takes longer than one tick of the file system's clock.
      await sleep(11);
      follower = new Follower(
        set,
        JSON.parse(JSON.stringify(follower.files.all.map(({ bookmark }) => bookmark))),
        intake,
      );
    }
  }
  world.end();
  await read();
  vi.advanceTimersByTime(2000);
  await read();
  follower.files.close();
  return { ...result, written: world.written, late: world.late };
}

const name = fc.constantFrom(...NAMES);
const stepsWith = (...rotations) =>
  fc.array(
    fc.oneof(
      { weight: 4, arbitrary: fc.record({ name, writer: fc.nat(1), count: fc.nat(30), leavesHalfLine: fc.boolean() }) },
      { weight: 3, arbitrary: fc.record({ name, rotate: fc.constantFrom(...rotations) }) },
      { weight: 3, arbitrary: fc.constantFrom('read', 'read', 'list', 'restart') },
    ),
    { maxLength: 40, size: 'max' },
  );
const EVERY_ROTATION = ['rename', 'gzip', 'copy and truncate', 'gzip and truncate'];
const missing = ({ got, written }) => written - new Set(got).size;

function useClock() {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
}

test('while every rotated file is kept, each line arrives exactly once, and no loss is told', async () => {
  useClock();
  await fc.assert(
    fc.asyncProperty(stepsWith(...EVERY_ROTATION), async (steps) => {
      const result = await play(steps, { keep: 40, banner: '' });
      expect([
        missing(result),
        result.got.length,
        result.lost,
        result.warnings.filter((warning) => !warning.includes('before any of it')),
      ]).toEqual([0, result.written, 0, []]);
    }),
    { numRuns: 150 },
  );
});

test('files that all begin with the same long line lose nothing', async () => {
  useClock();
  const banner = `${JSON.stringify({ banner: 'x'.repeat(5000) })}\n`;
  await fc.assert(
    fc.asyncProperty(stepsWith(...EVERY_ROTATION), async (steps) => {
      expect(missing(await play(steps, { keep: 40, banner }))).toBe(0);
    }),
    { numRuns: 60 },
  );
});

test('when rotation deletes files, no line comes twice, and none goes missing without a count', async () => {
  useClock();
  let runsWithLoss = 0;
  await fc.assert(
    fc.asyncProperty(stepsWith('rename'), fc.integer({ min: 1, max: 3 }), async (steps, keep) => {
      const result = await play(steps, { keep, banner: '' });
      expect(result.got.length).toBe(new Set(result.got).size);
      // No reader can tell of a line that went to an old file which was then deleted unread.
      if (missing({ ...result, got: [...result.got, ...result.late] }) === 0) return;
      runsWithLoss++;
      expect(result.lost).toBeGreaterThan(0);
    }),
    { numRuns: 150 },
  );
  expect(runsWithLoss).toBeGreaterThan(10);
});

test('when a rotation hides the renamed file from a listing, its lines still come first', async () => {
  const path = join(scratch(), 'a.log');
  fs.writeFileSync(`${path}.1`, '{"n":0}\n');
  fs.writeFileSync(path, '{"n":1}\n');
  const set = new FileSet({ path, exclude: [] });
  const withoutRenamed = set.list().filter((file) => file.path === path);
  vi.spyOn(set, 'list').mockReturnValueOnce(withoutRenamed);
  const follower = new Follower(set, [], {});
  onTestFinished(() => follower.files.close());
  const taken = [];
  await follower.readAll(async ({ bytes }) => void taken.push(...jsonLines(String(bytes))), signal);
  expect(taken).toEqual([{ n: 0 }, { n: 1 }]);
});
