import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import {
  ConfigError,
  EncryptedJournal,
  exportJournal,
  FolderApprovals,
  JournalError,
  JsonlJournal,
  Machine,
  MemoryJournal,
  Session,
} from '../../src/index.js';
import { escalatingJob, KEYS } from '../helpers/approvals.js';
import { allText, filesIn, fixture, scratch } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY } from '../helpers/records.js';
import { castWith, echo, resumesFixture, texts, twice } from '../helpers/sessions.js';
import { journalContract } from './contract.js';

const NEW_KEY = { keyId: 'k2', key: randomBytes(32) };
const ALL = [CANARY, CANARY, 'é', 'é'];
const at = (path, keys = KEYS, more = {}) => new EncryptedJournal(new JsonlJournal(path), { keys, ...more });
const run = (journal, options = {}, worker = undefined) =>
  new Session(twice, castWith(worker, [CANARY, 'é']), { id: 's-1', journal, ...options }).run();

/** Of two runs. */
async function finished(id = 's-1') {
  const path = join(scratch(), 'run.jsonl');
  await run(at(path), { id, limits: { steps: 2 } }).catch(() => {});
  await run(at(path), { id });
  return { path, lines: readFileSync(path, 'utf8').trimEnd().split('\n') };
}

describe('the journal contract, in a file', () => {
  journalContract(() => {
    const path = join(scratch(), 'run.jsonl');
    return () => at(path);
  });
});

describe('the journal contract, in memory', () => {
  journalContract(() => {
    const journal = new MemoryJournal();
    return () => new EncryptedJournal(journal, { keys: KEYS });
  });
});

test('nothing on disk is in clear, neither of the journal nor of what waits', async () => {
  const folder = scratch();
  const id = await escalatingJob(() => at(join(folder, 'run.jsonl')), { point: 'post_tool_call' }).suspend();
  expect([filesIn(folder).length, allText(folder).match(new RegExp(`${CANARY}|Worker|Task`))]).toEqual([2, null]);
  await expect(new FolderApprovals(folder).list()).rejects.toThrow('is encrypted, so give its keys');
  await new FolderApprovals(folder, { keys: [NEW_KEY, ...KEYS] }).approve(id, { approver: CANARY });
  expect(allText(folder)).not.toContain(CANARY);
});

test('an answer that is written into the store without the key is refused', async () => {
  const folder = scratch();
  const { suspend, run: resume, handler } = escalatingJob(() => at(join(folder, 'run.jsonl')));
  const id = await suspend();
  const text = JSON.stringify({ version: 1, id, answer: { verdict: { decision: 'allow' } } });
  writeFileSync(filesIn(join(folder, 'verdictlog-approvals'))[0], JSON.stringify({ text, keptUntil: 9e15 }));
  await expect(resume()).rejects.toThrow('is not encrypted');
  expect(handler).not.toHaveBeenCalled();
});

test('after a rotation, new lines have the new key, and the old one is named while it is needed', async () => {
  const path = join(scratch(), 'run.jsonl');
  await run(at(path), { limits: { steps: 2 } }).catch(() => {});
  expect(texts(await run(at(path, [NEW_KEY, ...KEYS])))).toEqual(ALL);
  expect(readFileSync(path, 'utf8').match(/"key":"k\d"/g)).toEqual(['"key":"k1"', '"key":"k2"']);
  await expect(run(at(path, [NEW_KEY]))).rejects.toThrow('needs the key "k1", which was not given');
});

test.each([
  ['a wrong key', (path) => at(path, [{ keyId: 'k1', key: 'b'.repeat(32) }]), 'the key "k1" is wrong'],
  ['no key', (path) => new JsonlJournal(path), 'is encrypted, so give its keys'],
])('%s is named as such, and changes nothing', async (_, open, cause) => {
  const { path } = await finished();
  const before = readFileSync(path);
  await expect(run(open(path))).rejects.toThrow(cause);
  expect(readFileSync(path)).toEqual(before);
});

test('a line that is changed, moved, removed, doubled or taken from another session is found', async () => {
  const [{ path, lines }, other] = [await finished(), await finished('s-2')];
  const index = fc.nat(lines.length - 2);
  const flip = (line) => line.replace(/("sealed":".{4})(.)/, (_, before, char) => before + (char === 'A' ? 'B' : 'A'));
  const edits = fc.oneof(
    index.map((one) => lines.with(one, flip(lines[one]))),
    index.map((one) => lines.with(one, lines[one + 1]).with(one + 1, lines[one])),
    index.map((one) => lines.toSpliced(one, 1)),
    index.map((one) => lines.toSpliced(one, 0, lines[one])),
    index.map((one) => lines.with(one, other.lines[one])),
    index.map((one) => [...lines.slice(0, one + 1), ...other.lines.slice(one + 1)]),
  );
  const property = fc.asyncProperty(edits, async (edited) => {
    writeFileSync(path, `${edited.join('\n')}\n`);
    await expect(exportJournal(at(path), { redact() {} })).rejects.toThrow(JournalError);
  });
  await fc.assert(property);
});

test('cut at any byte, it resumes to the same transcript, and opens again', async () => {
  const { path } = await finished();
  const whole = readFileSync(path);
  for (let length = 0; length < whole.length; length += 7) {
    writeFileSync(path, whole.subarray(0, length));
    expect(texts(await run(at(path)))).toEqual(ALL);
    expect(await at(path).read()).toSatisfy(
      (lines) => lines.filter((line) => line.includes('"decision"')).length === 4,
    );
  }
});

test('with a byte order mark, CRLF and blank lines it recalls the same', async () => {
  const { path, lines } = await finished();
  writeFileSync(path, `\ufeff${lines.join('\r\n\r\n')}\r\n`);
  const handler = vi.fn(echo);
  expect([texts(await run(at(path), {}, new Machine({ Task: handler }))), handler.mock.calls]).toEqual([ALL, []]);
});

test('a journal of format 1 goes on encrypted only with acceptsClear, and its clear part is then sealed in', async () => {
  const [path] = filesIn(fixture('journal-1'), '.jsonl');
  await expect(resumesFixture(at(path))).rejects.toThrow('is not encrypted');
  const mixed = at(path, KEYS, { acceptsClear: true });
  await resumesFixture(mixed);
  const lines = readFileSync(path, 'utf8').trimEnd().split('\n');
  expect([
    lines.at(-1).startsWith('{"sealed"'),
    (await exportJournal(mixed, { redact() {} })).decisions.length,
  ]).toEqual([true, 4]);
  writeFileSync(path, lines.toSpliced(2, 1).join('\n'));
  await expect(mixed.read()).rejects.toThrow('damaged');
});

test.each([
  [[]],
  [[{ keyId: 'k', key: CANARY }]],
  [[{ keyId: 'k', key: Buffer.alloc(8) }]],
  [[...KEYS, ...KEYS]],
  [undefined],
])('wrong keys are refused, and not quoted (%#)', (keys) => {
  const make = () => new EncryptedJournal(new MemoryJournal(), { keys });
  expect(make).toThrow(ConfigError);
  expect(make).not.toThrow(CANARY);
});

test('the commands read with --key', async () => {
  const cwd = scratch();
  const id = await escalatingJob(() => at(join(cwd, 'run.jsonl'), [NEW_KEY])).suspend();
  writeFileSync(join(cwd, 'key'), `\ufeff${NEW_KEY.key.toString('hex')}\r\n`);
  const command = (...args) => cli(args, { cwd });
  expect(await command('journal', 'run.jsonl')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is encrypted'),
  });
  expect((await command('journal', 'run.jsonl', '--key', 'k2=key', '--payloads')).stdout).toMatch(
    new RegExp(`${CANARY}.*${id}`, 's'),
  );
  expect((await command('approvals', '.', '--key', 'k2=key')).stdout).toContain(id);
  expect(await command('approvals', '.', '--key', `k2=${CANARY}`)).toMatchObject({
    status: 2,
    stderr: expect.not.stringContaining(CANARY),
  });
});
