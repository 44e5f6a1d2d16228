import { readFileSync } from 'node:fs';
import avro from 'avsc';
import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeEntries, ENTRY } from '../../src/formats/avro.js';
import { writeAvro } from '../../src/formats/avro-writer.js';
import { packItems } from '../../src/formats/encoded-batch.js';
import { anyFacts, CANARY, encodeEntry, entryOf, record, wildRecords } from '../helpers/records.js';

const schema = JSON.parse(readFileSync(new URL('../../schemas/entry.avsc', import.meta.url), 'utf8'));
const decodeEntry = (message) =>
  decodeEntries(packItems([message], (item, target, at) => at + item.copy(target, at)))[0];
const roundTrip = (entry) => decodeEntry(encodeEntry(entry));

test('decoding gives back the entry exactly', () => {
  fc.assert(
    fc.property(wildRecords, anyFacts, (given, facts) => {
      const entry = entryOf(given, facts);
      expect(canonicalize(roundTrip(entry))).toBe(canonicalize(entry));
    }),
    { numRuns: 1000 },
  );
});

test("our cursor writes the same bytes as avsc's, or says that they do not fit", () => {
  const type = avro.Type.forSchema({ type: 'array', items: 'string' });
  const nearALimit = fc.constantFrom(0, 21, 32, 63, 64, 2730, 4096, 8191);
  const text = fc
    .tuple(fc.constantFrom('a', 'é', '語', '😀'), nearALimit, fc.string({ unit: 'binary', maxLength: 2 }))
    .map(([character, count, rest]) => character.repeat(count) + rest);
  fc.assert(
    fc.property(fc.array(text, { maxLength: 4 }), fc.integer({ min: -3, max: 9000 }), (texts, spare) => {
      const expected = type.toBuffer(texts);
      const target = Buffer.alloc(5 + expected.length + spare);
      const end = writeAvro(type, texts, target, 5);
      expect(end).toBe(spare < 0 ? -1 : 5 + expected.length);
      if (end > 0) expect(target.subarray(5, end).equals(expected)).toBe(true);
    }),
    { numRuns: 1000 },
  );
  fc.assert(
    fc.property(wildRecords, anyFacts, (given, facts) => {
      const entry = entryOf(given, facts);
      expect(encodeEntry(entry).subarray(ENTRY.header.length).equals(ENTRY.type.toBuffer(entry))).toBe(true);
    }),
  );
});

test.each([-1, 2 ** 53 - 1, -(2 ** 52) - 1, -(2 ** 53) + 1, 2 ** 32, -(2 ** 31) - 1])(
  'the long %d survives',
  (sequence) => {
    expect(roundTrip(entryOf(record({ sequence }))).record.sequence).toBe(sequence);
  },
);

test('a map key named __proto__ survives as data', () => {
  const evidence = JSON.parse('{"verification_pointers":{"__proto__":"https://example.com/1"}}');
  const { verdict } = roundTrip(entryOf(record({ verdict: { decision: 'allow', evidence } }))).record;
  expect(JSON.stringify(verdict.evidence)).toBe(JSON.stringify(evidence));
});

test('a plain reader of the schema gets typed fields under their own names', () => {
  const message = encodeEntry(
    entryOf(record({ sequence: 7, verdict: { decision: 'deny', approval: {} } }), { tool: 't' }),
  );
  expect([...message.subarray(0, 2)]).toEqual([0xc3, 0x01]);
  expect(avro.Type.forSchema(schema).fromBuffer(message.subarray(10))).toMatchObject({
    record: { sequence: 7, verdict: { decision: 'deny', approval: {}, reason: null } },
    facts: { tool: 't' },
  });
});

test('every field is documented, and no enum has a default that could turn a deny into an allow', () => {
  const nodes = [];
  JSON.stringify(schema, (_, node) => nodes.push(node) && node);
  expect(nodes.flatMap((node) => node?.fields ?? []).filter(({ doc }) => !doc)).toEqual([]);
  const enums = nodes.filter((node) => node?.type === 'enum');
  expect(enums.filter((type) => 'default' in type)).toEqual([]);
  expect(enums.find(({ name }) => name === 'Decision').symbols).toEqual(['allow', 'deny', 'transform']);
});

test('an error never quotes the value', () => {
  const entry = entryOf(record());
  entry.record.mode = CANARY;
  expect(() => encodeEntry(entry)).toThrow(/^an entry does not fit schemas\/entry.avsc$/);
});

test('a cut message, another schema and a claim of millions of items are refused', () => {
  const message = encodeEntry(entryOf(record()));
  for (let length = 0; length < message.length; length++)
    expect(() => decodeEntry(message.subarray(0, length))).toThrow(/Avro|schema/);
  expect(ENTRY.writerOf(Buffer.from(message).fill(0, 2, 10))).toBeUndefined();
  const claim = Buffer.concat([message.subarray(0, -3), avro.Type.forSchema('long').toBuffer(2 ** 50)]);
  expect(() => decodeEntry(claim)).toThrow('cut or damaged');
});
