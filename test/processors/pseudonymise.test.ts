import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pseudonymise } from '../../processors/pseudonymise/index.js';
import { allText, scratch } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { anyFacts, CANARY, cleanRecords, entryOf, record } from '../helpers/records.js';
import { tracing } from '../helpers/tracing.js';

const key = '0123456789abcdef'.repeat(2);
const through = (entry, options = { key }) => pseudonymise(options)({ entries: [entry], spans: [] }).entries[0];
const who = ({ record, facts }) => [
  ...['session_id', 'input_identity', 'enforced_identity'].map((name) => record[name]),
  ...['conversation', 'tenant', 'actor', 'approver'].map((name) => facts[name]),
];

test('each id becomes its keyed hash in every field, and all else stays, in a copy', () => {
  const hashed = (value) => value && `pseudonym-${createHmac('sha256', key).update(value).digest('hex').slice(0, 32)}`;
  fc.assert(
    fc.property(cleanRecords, anyFacts, (given, facts) => {
      const entry = entryOf(given, facts);
      const before = structuredClone(entry);
      const hidden = through(entry);
      expect(who(hidden)).toEqual(who(entry).map(hashed));
      expect(through(hidden)).toEqual(hidden);
      const rest = ({ id, record, facts }) => [id, record.verdict, record.trace, record.sequence, facts.tool];
      expect([rest(hidden), entry]).toEqual([rest(before), before]);
    }),
  );
});

test('nothing in the spool or at the exporter says who: no entry, span, copy of a record or notice', async () => {
  const exporter = collector('all', { takesSpans: true, takesNotices: true });
  const options = { exporters: [exporter], processors: [pseudonymise({ key })], watch: { wholeSessions: true } };
  const { audit, directory, log } = await open(options);
  const attributes = { 'session.id': CANARY, 'gen_ai.conversation.id': CANARY };
  const facts = { conversation: CANARY, tenant: CANARY, actor: CANARY, approver: CANARY };
  tracing({ processors: [audit.spanProcessor] }).inSpan('work', { attributes }, () => {
    for (const sequence of [0, 2]) audit.sink(record({ sequence, session_id: CANARY, input_identity: CANARY }), facts);
  });
  const spooled = allText(directory);
  await audit.shutdown();
  const { session_id } = exporter.entries[0].record;
  expect(exporter.spans[0].attributes['session.id']).toBe(session_id);
  expect(exporter.spans[0].events[0].attributes['verdictlog.id']).toBe(exporter.entries[0].id);
  expect(exporter.notices).toContainEqual(expect.objectContaining({ notice: 'gap', session_id }));
  expect(JSON.stringify(exporter) + spooled + log()).not.toContain(CANARY);
});

test('a key file gives the same pseudonyms however it was saved, and another key gives others', () => {
  const [keyFile, entry] = [join(scratch(), 'key'), entryOf(record())];
  writeFileSync(keyFile, `\ufeff${key} \r\n\r\n`);
  expect(through(entry, { keyFile })).toEqual(through(entry));
  expect(through(entry, { key: `${key}0` }).record.session_id).not.toBe(through(entry).record.session_id);
});

test.each([
  [{}, 'give one of key and keyFile'],
  [{ key: 'short' }, 'at least 32'],
  [{ key: '\ufffd'.repeat(32) }, 'ASCII'],
  [{ keyFile: 'missing' }, 'keyFile: ENOENT'],
])('a wrong key is refused (%#)', (options, message) => {
  expect(() => pseudonymise(options)).toThrow(message);
});
