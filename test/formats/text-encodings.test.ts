import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS } from '../../src/formats/text-encodings.js';
import { isoTimeOf, timeOf } from '../../src/record/time.js';
import { send } from '../exporters/contract.js';
import { readLines, scratch } from '../helpers/files.js';
import { ALL_FACTS, EVERY_OUTCOME } from '../helpers/outcomes.js';
import { cli } from '../helpers/processes.js';
import { entries, entryOf, record, TRACE } from '../helpers/records.js';

const encoded = (encoding, entry) => JSON.parse(TEXT_ENCODINGS[encoding].entry(entry));

test.each([
  ['observed', 3, 17, ['info']],
  ['error', 2, 27, ['denied']],
  ['rejected', 2, 25, ['denied']],
  ['denied', 2, 2, ['denied']],
  ['transformed', 4, 11, ['allowed', 'change']],
  ['approved', 1, 8, ['allowed']],
  ['allowed', 1, 1, ['allowed']],
])('%s is action %d with disposition %d', (outcome, action_id, disposition_id, type) => {
  const entry = EVERY_OUTCOME[outcome];
  expect(encoded('ocsf', entry)).toMatchObject({ action_id, disposition_id, unmapped: { outcome } });
  expect(encoded('ecs', entry)).toMatchObject({ event: { type }, verdictlog: { outcome } });
});

test('each encoding carries the id, the session, the sequence, the trace id and the facts', () => {
  const entry = EVERY_OUTCOME.denied;
  expect(encoded('json', entry)).toEqual(entry);
  expect(encoded('ocsf', entry)).toMatchObject({
    metadata: { uid: entry.id, sequence: 7 },
    actor: { session: { uid: 's-1' } },
    trace: { uid: TRACE.trace_id },
    policy: { name: 'egress' },
    unmapped: { facts: ALL_FACTS },
  });
  expect(encoded('ecs', entry)).toMatchObject({
    event: { id: entry.id, sequence: 7 },
    trace: { id: TRACE.trace_id },
    rule: { name: 'egress' },
    verdictlog: { session_id: 's-1', facts: ALL_FACTS },
  });
});

test('the time that is not formatted again is the time that would be', () => {
  const two = (most) => fc.nat(most).map((number) => String(number).padStart(2, '0'));
  fc.assert(
    fc.property(
      fc.tuple(fc.integer({ min: 1900, max: 2400 }), two(13), two(32), two(25), two(61), two(61)),
      (parts) => {
        const timestamp = `${parts.slice(0, 3).join('-')}T${parts.slice(3).join(':')}.120Z`;
        const entry = entryOf(record({ timestamp }));
        expect(isoTimeOf(entry)).toBe(new Date(timeOf(entry)).toISOString());
      },
    ),
  );
});

test.each(TEXT_ENCODING_NAMES)('in a file of %s, a line that a crash cut is replaced', async (encoding) => {
  const path = join(scratch(), 'out');
  const [exporter, batch] = [fileExporter({ path, encoding }), entries(2)];
  await send(exporter, batch.slice(0, 1));
  appendFileSync(path, TEXT_ENCODINGS[encoding].entry(batch[1]).slice(0, 60));
  await send(exporter, batch.slice(1));
  expect(readLines(path)).toEqual(batch.map((entry) => encoded(encoding, entry)));
});

test.each(['ocsf', 'ecs'])('query says that an event in %s is no entry', async (encoding) => {
  const ended = await cli(['query', '-'], { input: TEXT_ENCODINGS[encoding].entry(EVERY_OUTCOME.denied) });
  expect(ended).toMatchObject({ status: 1, stderr: expect.stringContaining('in the encoding json or avro') });
});
