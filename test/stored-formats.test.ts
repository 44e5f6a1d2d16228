// The fixtures are never written anew: every later release must open them as they are.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { archiveExporter } from '../exporters/archive/index.js';
import { readPublicKey } from '../src/archive/format/keys.js';
import { ENTRY } from '../src/formats/avro.js';
import { NOTICE } from '../src/formats/avro-notice.js';
import { packJson, unpackJson } from '../src/formats/encoded-batch.js';
import * as verdictlog from '../src/index.js';
import { EncryptedJournal, JsonlJournal } from '../src/index.js';
import { MessageReader } from '../src/kafka/message-reader.js';
import { storedEntry } from '../src/pipeline/admit/stored-entry.js';
import { encodeFrames, scanFrames } from '../src/pipeline/spool/frame.js';
import { EVENT, eventAttributes } from '../src/record/event.js';
import { idOf } from '../src/record/id.js';
import { IdentityKey } from '../src/record/identity-key.js';
import { tryLock } from '../src/support/locks.js';
import { send } from './exporters/contract.js';
import { KEYS } from './helpers/approvals.js';
import { filesIn, fixture, jsonLines, readLines } from './helpers/files.js';
import { lookupSession } from './helpers/lookup-session.mjs';
import { attributesOf, entriesOn, otlpServer } from './helpers/otlp.js';
import { collector, open } from './helpers/pipeline.js';
import { cli } from './helpers/processes.js';
import { entries, sequences } from './helpers/records.js';
import { resumesFixture } from './helpers/sessions.js';

test('a spool of format 1 is delivered, to each exporter from its cursor', async () => {
  const [directory, all, ahead] = [fixture('spool-1'), collector('all', { takesSpans: true }), collector('ahead')];
  await (await open({ directory, exporters: [all, ahead], identities: 'keep' })).audit.shutdown();
  const stored = readLines(join(directory, 'entries.jsonl'));
  expect([all.entries, ahead.entries, stored.length]).toEqual([stored, stored.slice(1), 3]);
  expect(all.spans).toMatchObject([{ name: 'ai.toolCall', attributes: { 'ai.toolCall.name': 'lookup' } }]);
});

/** Gives the span that waits in the spool a copy of the entry, as the sink did. */
function putCopyOnSpan(directory, unkeyed) {
  const [spans] = filesIn(join(directory, 'spool/spans'), '.segment');
  const [span] = unpackJson({ bytes: scanFrames(readFileSync(spans), 0).frames[0].body, count: 1 });
  const attributes = { ...eventAttributes(unkeyed), [EVENT.id]: unkeyed.id, [EVENT.copy]: true };
  writeFileSync(
    spans,
    encodeFrames(0, packJson([{ ...span, events: [{ name: EVENT.name, time: [1, 0], attributes }] }])),
  );
  return span;
}

test('an application keys the identities that wait in its spool of format 1, and delivers every entry', async () => {
  const [directory, all, ahead] = [fixture('spool-1'), collector('all', { takesSpans: true }), collector('ahead')];
  const stored = readLines(join(directory, 'entries.jsonl'));
  putCopyOnSpan(directory, stored[1]);
  await (await open({ directory, exporters: [all, ahead] })).audit.shutdown();

  const key = new IdentityKey(readFileSync(join(directory, 'keys/identity.key'), 'utf8').trim());
  const expected = structuredClone(stored);
  for (const entry of expected.filter(({ record }) => record.input_identity)) {
    key.replaceIdentities(entry.record);
    entry.id = idOf(entry.record);
  }
  expect([all.entries, ahead.entries]).toEqual([expected, expected.slice(1)]);
  expect(all.spans[0].events[0].attributes[EVENT.id]).toBe(expected[1].id);
  expect(JSON.stringify([all.entries, all.spans])).not.toMatch(new RegExp(`sha256:aa|sha256:bb|${stored[1].id}`));
});

test('an entry of format 1 that a destination refuses is set aside with keyed identities', async () => {
  const directory = fixture('spool-1');
  const offered = [];
  const refusing = {
    id: 'all',
    async export(batch) {
      offered.push(...batch.entries);
      return batch.entries.map((_, index) => ({ index, reason: 'too large' }));
    },
  };
  await (await open({ directory, exporters: [refusing] })).audit.shutdown();
  const setAside = filesIn(join(directory, 'set-aside'), '.jsonl').flatMap(readLines);
  expect([setAside, offered.length]).toEqual([offered, 3]);
  expect(setAside[1].record.input_identity).toMatch(/^keyed:/);
});

test('a collector keys the identities that wait in a spool of format 1, in entries and on spans', async () => {
  const [cwd, backend, secret] = [fixture('spool-1'), await otlpServer(), 'k'.repeat(32)];
  const [without, unkeyed] = readLines(join(cwd, 'entries.jsonl'));
  const span = putCopyOnSpan(cwd, unkeyed);
  for (const manifest of filesIn(join(cwd, 'spool'), 'spool.json'))
    writeFileSync(manifest, readFileSync(manifest, 'utf8').replace('"all"', '"otlp"').replace('"ahead"', '"file"'));
  const config = {
    exporters: { otlp: { endpoint: backend.url }, file: { path: 'out' } },
    service: { directory: '.', identities: { key: secret }, pipelines: { a: { exporters: ['otlp', 'file'] } } },
  };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
  expect((await cli(['ship', '-', '--config', 'config.yaml'], { cwd })).status).toBe(0);

  const key = new IdentityKey(secret);
  const record = {
    ...unkeyed.record,
    input_identity: key.keyed('sha256:aa'),
    enforced_identity: key.keyed('sha256:bb'),
    identity_provider: expect.stringMatching(/^keyed-\w{8}-jcs-sha256$/),
  };
  const [keyed] = readLines(join(cwd, 'out'));
  expect(keyed).toEqual({ ...unkeyed, record, id: idOf(keyed.record) });
  expect(entriesOn(backend.spans)).toEqual([without, keyed, expect.anything()]);
  const copy = attributesOf(backend.spans.find(({ name }) => name === span.name).events[0]);
  expect([copy[EVENT.id], JSON.parse(copy[EVENT.record])]).toEqual([keyed.id, keyed.record]);
  expect(JSON.stringify(backend.spans)).not.toMatch(new RegExp(`sha256:aa|sha256:bb|${unkeyed.id}`));
});

test.each(['clear', 'encrypted'])(
  'a journal of format 2 is resumed, with its tool calls and the request that it waits for: %s',
  async (name) => {
    const stored = new JsonlJournal(join(fixture('journal-2'), name, 'run.jsonl'));
    const journal = name === 'clear' ? stored : new EncryptedJournal(stored, { keys: KEYS });
    const [{ id, context }] = await journal.approvals.list();
    await journal.approvals.approve(id, { approver: 'u-17' });
    const called = [];
    const transcript = await lookupSession(verdictlog, z, journal, called).run();
    expect([context.target, called, transcript.at(-1).payload.text]).toEqual(['found 顧客', ['model'], 'found 顧客']);
  },
);

test('a request of format 2, which has no identities of its result, can be rejected', async () => {
  const journal = new JsonlJournal(join(fixture('journal-2'), 'clear/run.jsonl'));
  const [{ id }] = await journal.approvals.list();
  await journal.approvals.reject(id, { approver: 'u-17' });
  const called = [];
  const transcript = await lookupSession(verdictlog, z, journal, called).run();
  expect([called, transcript.at(-1).payload.text]).toEqual([['model'], expect.stringContaining('approval_rejected')]);
});

test('a journal of format 1 is resumed, with its decisions and its approval', () =>
  resumesFixture(new JsonlJournal(join(fixture('journal-1'), 'run.jsonl'))));

test.each([1, 2])('an Avro message of schema %d is read', async (version) => {
  const folder = fixture(`message-${version}`);
  const [{ value }] = await new MessageReader().read([{ value: readFileSync(join(folder, 'message.avro')) }]);
  expect([storedEntry(value)]).toEqual(readLines(join(folder, 'entry.json')));
});

test('an archive and a bundle of format 1 verify', async () => {
  const cwd = fixture('archive-1');
  const run = (line) => cli(line.split(' '), { cwd });
  const passes = (pattern) => ({ status: 0, stdout: expect.stringMatching(pattern) });
  expect(await run('verify archive --key key.pub --checkpoints published')).toMatchObject(
    passes(/Entries: 6\..*receipt: 3\..*Holds: 1/s),
  );
  expect(await run('verify bundle.json --key key.pub')).toMatchObject(passes(/ held +2 /));
  expect((await run('query archive --session open --format jsonl')).stdout.trim().split('\n')).toHaveLength(3);
});

test('a spool of format 1 is left alone while a process of that release has its cursor locked', async () => {
  const [directory, all] = [fixture('spool-1'), collector('all')];
  const unlock = tryLock(filesIn(join(directory, 'spool/records'), '0.cursor')[0]);
  await (await open({ directory, exporters: [all] })).audit.shutdown();
  unlock();
  expect(all.entries).toEqual([]);
});

test('a spool of format 2 is delivered', async () => {
  const [directory, all] = [fixture('spool-2'), collector('all')];
  await (await open({ directory, exporters: [all] })).audit.shutdown();
  expect([all.entries, all.entries.length]).toEqual([readLines(join(directory, 'entries.jsonl')), 2]);
});

test('an archive and a bundle of format 2 verify', async () => {
  const cwd = fixture('archive-2');
  for (const [what, pattern] of Object.entries({ archive: /Entries: 2\./, 'bundle.json': / held +1 / }))
    expect(await cli(['verify', what, '--key', 'key.pub'], { cwd })).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(pattern),
    });
});

test('an archive and a bundle of format 3 verify, with its pages, periods, hold and receipt', async () => {
  const cwd = fixture('archive-3');
  const run = async (line) => (await cli(line.split(' '), { cwd })).stdout;
  expect(await run('verify archive --key key.pub --checkpoints published')).toMatch(
    /^Verified.*Entries: 7\..*receipt: 2\..*Holds: 1/s,
  );
  expect(await run('verify bundle.json --key key.pub')).toMatch(/^Verified.* held +1 /s);
  expect(await run('query archive --fact tenant=acme --count-by session --format csv')).toBe(
    'session,count\nlasting,2\nopen,1\n',
  );
});

test('an archive of format 1 with other spellings of time verifies by its own rule, and is searched by the true times', async () => {
  const cwd = fixture('archive-1-times');
  const run = (line) => cli(line.split(' '), { cwd });
  expect((await run('verify archive --key key.pub')).stdout).toContain('Verified');
  expect(sequences(jsonLines((await run('query archive --until 2026-03-02 --format jsonl')).stdout))).toEqual([0, 1]);
  expect((await run('report archive --until 2026-03-02')).stdout).toContain('2026-03-01 09:00:00');
  // Its hold covers the day on which the entries arrived.
  expect((await run('retain archive --older-than 0s')).stdout).toMatch(/^Kept by hold 1:/);
});

test('schemas/history ends with the schemas that this release writes', () => {
  for (const { history, canonical } of [ENTRY, NOTICE]) expect(history.at(-1)).toBe(canonical);
});

test('an archive of format 1 takes new entries, in a segment of their own, and one bundle proves both', async () => {
  const cwd = fixture('archive-1-times');
  const run = (line) => cli(line.split(' '), { cwd });
  // The key that signed the fixture has a seed of 32 ones.
  const { label } = readPublicKey(join(cwd, 'key.pub'));
  writeFileSync(join(cwd, 'key'), `PRIVATE+KEY+${label}+${Buffer.alloc(33, 1).toString('base64')}`);
  const exporter = archiveExporter({ directory: join(cwd, 'archive'), key: join(cwd, 'key') });
  await send(exporter, entries(1, 3, { session_id: 's' })).finally(() => exporter.close());
  expect((await run('verify archive --key key.pub')).stdout).toContain('Entries: 4. Segments: 2.');
  await run('prove archive --session s --out bundle.json');
  expect((await run('verify bundle.json --key key.pub')).stdout.match(/ (input|pre_tool_call) /g)).toHaveLength(4);
});
