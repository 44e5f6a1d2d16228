import fs, { chmodSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { JournalError, JsonlJournal, Machine, MemoryJournal, Protocol, Session } from '../../src/index.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY, range } from '../helpers/records.js';
import { castWith, echo, requestReply, texts, twice } from '../helpers/sessions.js';
import { journalContract } from './contract.js';

// SqliteJournal needs a driver, so it is tested in test/interop.

describe('MemoryJournal', () => {
  journalContract(() => {
    const journal = new MemoryJournal();
    return () => journal;
  });
});

describe('JsonlJournal', () => {
  journalContract(() => {
    const path = join(scratch(), 'new', 'run.jsonl');
    return () => new JsonlJournal(path);
  });

  const ALL = [CANARY, CANARY, 'é', 'é'];
  const run = (path, worker) =>
    new Session(twice, castWith(worker, [CANARY, 'é']), { id: 's-1', journal: new JsonlJournal(path) }).run();
  async function finished() {
    const path = join(scratch(), 'run.jsonl');
    await run(path);
    return { path, text: readFileSync(path, 'utf8') };
  }

  test('cut at any byte, it resumes to the same transcript, and its later appends are sound', async () => {
    const { path, text } = await finished();
    const bytes = Buffer.from(text);
    for (let length = 0; length < bytes.length; length++) {
      writeFileSync(path, bytes.subarray(0, length));
      expect(texts(await run(path))).toEqual(ALL);
      expect(jsonLines(readFileSync(path, 'utf8')).filter(({ type }) => type === 'decision')).toHaveLength(4);
    }
    writeFileSync(path, `${text}{"type":"ru\0\0\0\0`);
    expect([texts(await run(path)), texts(await run(path))]).toEqual([ALL, ALL]);
  });

  test('the padding of a long run is gone at its end, and is harmless where a crash leaves it', async () => {
    const path = join(scratch(), 'run.jsonl');
    const said = range(40).map((index) => `${index}`.repeat(index === 30 ? 5000 : 1));
    const protocol = new Protocol(said.flatMap(() => requestReply.steps));
    let midway = '';
    const handler = (task) => {
      if (task.text === '35') midway = readFileSync(path, 'utf8');
      return echo(task);
    };
    const runLong = () =>
      new Session(protocol, castWith(new Machine({ Task: handler }), said), { journal: new JsonlJournal(path) }).run();
    const unbroken = await runLong();
    const [left, line] = [midway, '{"type":"decision","position":"71"}\n'];
    expect([left.endsWith('  '), readFileSync(path, 'utf8').endsWith('}\n')]).toEqual([true, true]);
    for (const written of ['', line.slice(0, 9), `    ${line.slice(4)}`]) {
      writeFileSync(
        path,
        left.replace(/\n +$/, (padding) => `\n${written}${padding.slice(1)}`),
      );
      expect(await runLong()).toEqual(unbroken);
      expect(jsonLines(readFileSync(path, 'utf8'))).toHaveLength(83);
    }
  });

  test('with a byte order mark, CRLF and blank lines it recalls the same, and can go on', async () => {
    const { path, text } = await finished();
    writeFileSync(path, `\ufeff${text.replaceAll('\n', ' \r\n\r\n')}`);
    const handler = vi.fn(echo);
    for (const _ of [1, 2]) expect(texts(await run(path, new Machine({ Task: handler })))).toEqual(ALL);
    expect(handler).not.toHaveBeenCalled();
  });

  test.each([
    ['a changed payload', (text) => text.replace(CANARY, `${CANARY}!`), 'line 3: it is damaged or has been changed'],
    ['a changed last line', (text) => text.replace(/é(?!.*é)/s, 'e'), 'line 6: it is damaged'],
    ['a cut line', (text) => text.replace(`${CANARY}"`, CANARY), 'line 3: it is damaged'],
    [
      'a missing line',
      (text) => text.split('\n').toSpliced(3, 1).join('\n'),
      'line 4: it is damaged or has been changed, or a line before it is missing',
    ],
    [
      'a run of zeros',
      (text) => text.replace(/Task.*é/s, (lines) => '\0'.repeat(lines.length)),
      'line 3: it is damaged',
    ],
    ['a foreign file', () => `{"secret":"${CANARY}"}\n`, 'is no verdictlog journal'],
    ['a foreign file with no line end', () => CANARY, 'is no verdictlog journal'],
    [
      'pretty-printing',
      (text) =>
        jsonLines(text)
          .map((line) => JSON.stringify(line, null, 2))
          .join('\n'),
      'pretty-printed',
    ],
    ['CR as the line end', (text) => text.replaceAll('\n', '\r'), 'its lines end in CR alone'],
    [
      'a newer format',
      (text) => text.replace('"version":2', '"version":3'),
      'journal format version 3, and this release reads up to 2',
    ],
  ])('%s is named, quotes no payload and changes nothing', async (_, spoil, words) => {
    const { path, text } = await finished();
    writeFileSync(path, spoil(text));
    chmodSync(path, 0o644);
    const error = await run(path).catch((thrown) => thrown);
    expect([error instanceof JournalError, error.message]).toEqual([true, expect.stringContaining(words)]);
    expect([error.message.startsWith(path), error.stack.includes(CANARY)]).toEqual([true, false]);
    expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777]).toEqual([spoil(text), 0o644]);
    expect(await cli(['journal', path])).toMatchObject({
      status: 1,
      stdout: '',
      stderr: `verdictlog: ${error.message}\n`,
    });
  });

  test('only its owner can read it, even if it was made by someone else', async () => {
    const { path } = await finished();
    expect(statSync(path).mode & 0o777).toBe(0o600);
    chmodSync(path, 0o666);
    await run(path);
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test('a failed sync stops the run before the decision is delivered', async () => {
    const [path, handler] = [join(scratch(), 'run.jsonl'), vi.fn(echo)];
    const outcome = () => (readFileSync(path, 'utf8').includes('decision') ? new Error('EIO: i/o error') : null);
    onTestFinished(() => vi.restoreAllMocks());
    vi.spyOn(fs, 'fdatasync').mockImplementation((_, done) => done(outcome()));
    vi.spyOn(fs, 'fdatasyncSync').mockImplementation(() => {
      if (outcome()) throw outcome();
    });
    await expect(run(path, new Machine({ Task: handler }))).rejects.toThrow(`cannot append to ${path}: EIO`);
    expect(handler).not.toHaveBeenCalled();
  });

  test('on a slow disk, no sync blocks the process', async () => {
    onTestFinished(() => vi.restoreAllMocks());
    const blocking = vi
      .spyOn(fs, 'fdatasyncSync')
      .mockImplementation(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5));
    vi.spyOn(fs, 'fdatasync').mockImplementation((_, done) => setTimeout(done, 5));
    expect([texts(await run(join(scratch(), 'run.jsonl'))), blocking.mock.calls.length]).toEqual([ALL, 0]);
  });

  test('the journal command tells what can be recalled, and hides payloads unless asked', async () => {
    const { path } = await finished();
    const [hidden, shown] = [
      await cli(['journal', path]),
      await cli(['journal', path, '--payloads', '--format', 'jsonl']),
    ];
    expect(hidden.stdout).toMatch(
      /^Session s-1, protocol \w+\nRun 0 began \S+\nIt can recall 4 decisions:\n {2}0 {2}Client → Worker {2}Task\n/,
    );
    expect([hidden.stdout.includes(CANARY), texts(JSON.parse(shown.stdout).decisions)]).toEqual([false, ALL]);
    expect([
      (await cli(['journal', path, '--session', 'other'])).status,
      (await cli(['journal', `${path}.absent`])).status,
    ]).toEqual([1, 2]);
  });
});
