import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ENTRY } from '../../src/formats/avro.js';
import { memberReader } from '../../src/formats/avro-members.js';
import { AVRO_HEADER_BYTES } from '../../src/formats/avro-schema.js';
import { anyFacts, encodeEntry, entryOf, wildRecords } from '../helpers/records.js';

const namesOf = ({ fields }) => fields.map(({ name }) => name);
const wanted = (names) => Object.fromEntries(names.map((name) => [name, true]));
const pick = (value, names) => JSON.parse(JSON.stringify(Object.fromEntries(names.map((name) => [name, value[name]]))));
const ownMembers = fc.subarray(namesOf(ENTRY.type).filter((name) => name !== 'record'));
const recordMembers = fc.subarray(namesOf(ENTRY.type.field('record').type));

test('any choice of members is read as avsc reads them, and a body that is cut is handed on', () => {
  fc.assert(
    fc.property(wildRecords, anyFacts, ownMembers, recordMembers, fc.nat(), (given, facts, own, members, cutAt) => {
      const bytes = encodeEntry(entryOf(given, facts));
      const whole = ENTRY.decode(bytes.subarray(AVRO_HEADER_BYTES));
      const read = memberReader(ENTRY.type, { ...wanted(own), record: wanted(members) }, () => 'handed on');
      const { value, offset } = read(bytes, AVRO_HEADER_BYTES);
      expect([pick(value, own), pick(value.record, members), offset]).toEqual([
        pick(whole, own),
        pick(whole.record, members),
        bytes.length,
      ]);
      const skipAll = memberReader(ENTRY.type, {}, () => 'handed on');
      expect(skipAll(bytes.subarray(0, cutAt % bytes.length), AVRO_HEADER_BYTES)).toBe('handed on');
    }),
  );
});
