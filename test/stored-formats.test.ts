// The fixtures are never written anew: every later release must open them as they are.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { JsonlJournal } from '../src/index.js';
import { MessageReader } from '../src/kafka/message-reader.js';
import { storedEntry } from '../src/pipeline/admit/stored-entry.js';
import { fixture, readLines } from './helpers/files.js';
import { collector, open } from './helpers/pipeline.js';
import { cli } from './helpers/processes.js';
import { resumesFixture } from './helpers/sessions.js';

test('a spool of format 1 is delivered, to each exporter from its cursor', async () => {
  const [directory, all, ahead] = [fixture('spool-1'), collector('all', { takesSpans: true }), collector('ahead')];
  await (await open({ directory, exporters: [all, ahead] })).audit.shutdown();
  const stored = readLines(join(directory, 'entries.jsonl'));
  expect([all.entries, ahead.entries, stored.length]).toEqual([stored, stored.slice(1), 3]);
  expect(all.spans).toMatchObject([{ name: 'ai.toolCall', attributes: { 'ai.toolCall.name': 'lookup' } }]);
});

test('a journal of format 1 is resumed, with its decisions and its approval', () =>
  resumesFixture(new JsonlJournal(join(fixture('journal-1'), 'run.jsonl'))));

test('an Avro message of format 1 is read', async () => {
  const folder = fixture('message-1');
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
