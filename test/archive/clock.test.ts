import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { FolderStorage } from '../../src/archive/storage/folder.js';
import { deleteDue } from '../../src/archive/writer/retention.js';
import { entriesOf, session, sessionsOf, site, told, withClockOff } from '../helpers/archive.js';

const YEAR = 365;

/** The file system then has the same clock as the process, as on one machine. */
function shareClock() {
  if (vi.isMockFunction(FolderStorage.prototype.now)) return;
  const spy = vi.spyOn(FolderStorage.prototype, 'now').mockImplementation(async () => Date.now());
  const { replaceHead } = FolderStorage.prototype;
  const dating = vi.spyOn(FolderStorage.prototype, 'replaceHead').mockImplementation(async function (...given) {
    await replaceHead.apply(this, given);
    await this.dateHead(new Date());
  });
  onTestFinished(() => {
    spy.mockRestore();
    dating.mockRestore();
  });
}

async function left(made, days, olderThan) {
  await withClockOff(days, async () => deleteDue(await made.writer(), olderThan, () => {}));
  return sessionsOf(await entriesOf(await made.load()));
}

describe.each(['the process', 'the machine'])('when the clock of %s is wrong', (whose) => {
  const newSite = (options) => {
    if (whose === 'the machine') shareClock();
    return site(options);
  };

  test('one batch from ten years ahead stops neither sealing nor retention', async () => {
    const made = newSite({ segmentBytes: 1e9, segmentAgeMs: 3_600_000 });
    await made.store([session('before', 1)]);
    await withClockOff(10 * YEAR, () => made.store([session('ahead', 1)]));
    await made.store([session('after', 1)]);
    await withClockOff(0.5, () => made.store([[]]));
    expect((await made.load()).state.open).toBe(null);
    expect(told(await made.run('verify archive --key key.pub --checkpoints published'))).toMatch(/^0 .*Entries: 3/s);
    shareClock();
    expect(await left(made, 1.5, '1d')).toEqual([]);
  });

  test('ten years ahead, it deletes nothing, however often it tries', async () => {
    const made = newSite({ minimumRetention: undefined });
    await made.store([session('a', 1)]);
    for (const days of [0, 0.1, 1]) expect(await left(made, 10 * YEAR + days, '7y')).toEqual(['a']);
    await withClockOff(10 * YEAR, () => made.store([session('b', 1)], { retention: '7y' }));
    expect(told(await made.run('verify archive --key key.pub'))).toMatch(/^0 .*Entries: 2/s);
  });

  test('behind, it makes nothing due', async () => {
    const made = newSite({ minimumRetention: undefined });
    await made.store([session('a', 1)]);
    await withClockOff(-20 * YEAR, () => made.store([session('b', 1)]));
    expect(await left(made, 0, '7y')).toEqual(['a', 'b']);
  });
});

test('an archive that lay idle for years believes the time after a week, or at once from a person', async () => {
  shareClock();
  const [waiting, confirmed] = [site(), site()];
  for (const made of [waiting, confirmed]) await withClockOff(-8 * YEAR, () => made.store([session('old', 1)]));
  expect([await left(waiting, -10, '7y'), await left(waiting, -9, '7y'), await left(waiting, 0, '7y')]).toEqual([
    ['old'],
    ['old'],
    [],
  ]);

  const DELETE = 'retain archive --older-than 7y --yes --key key';
  expect(await confirmed.run(DELETE)).toMatchObject({
    stdout: expect.stringContaining('No segment'),
    stderr: expect.stringContaining('--today'),
  });
  expect((await confirmed.run(`${DELETE} --today 2001-01-01`)).status).toBe(2);
  expect((await confirmed.run(`${DELETE} --today ${new Date().toISOString().slice(0, 10)}`)).stdout).toContain(
    'Deleted',
  );
  for (const made of [waiting, confirmed]) expect((await made.verify()).faults.first).toEqual([]);
});

test('an archive that was begun ten years ahead goes on, and --today sets it right for all to see', async () => {
  shareClock();
  const made = site();
  await withClockOff(10 * YEAR, () => made.store([session('first', 1)]));
  await made.store([session('second', 1)]);
  await made.run(`retain archive --older-than 0s --yes --key key --today ${new Date().toISOString().slice(0, 10)}`);
  expect(told(await made.run('verify archive --key key.pub'))).toMatch(/^0 .*Entries: 0.*clock was set back/s);
});

test('a receipt from the future is a fault', async () => {
  shareClock();
  const made = site();
  await withClockOff(10 * YEAR, () => made.store([session('a', 1)]));
  await left(made, 10 * YEAR + 1, '0s');
  expect((await made.verify()).faults.first[0]).toContain('in the future');
});

test('a clock that goes far back while a jump is in doubt dates nothing earlier', async () => {
  shareClock();
  const made = site();
  for (const [days, name] of [
    [-400, 'old'],
    [-1, 'recent'],
    [-20 * YEAR, 'behind'],
  ])
    await withClockOff(days, () => made.store([session(name, 1)]));
  await made.run(`retain archive --older-than 1y --yes --key key --today ${new Date().toISOString().slice(0, 10)}`);
  expect(sessionsOf(await made.stored())).toEqual(['behind', 'recent']);
});
