import { projectFacts, projectRecord } from '../../processors/projection/record.js';
import type { Entry } from '../record/types.js';
import { AVRO_HEADER_BYTES, AvroError, AvroSchema } from './avro-schema.js';
import { typeFor } from './avro-types.js';
import { mapItems, packItems } from './items.js';

export const ENTRY = new AvroSchema('entry.avsc');
const { type: entryType, header } = ENTRY;

/** Entries in Avro's single-object encoding, as items. The bytes are valid until the next call. Throws `AvroError`. */
export function encodeEntries(entries: readonly Entry[]): Buffer {
  return packItems(entries, (entry, target, start) => {
    if (start + header.length > target.length) return -1;
    target.set(header, start);
    try {
      return entryType.encode(entry, target, start + header.length);
    } catch {
      throw new AvroError('an entry does not fit schemas/entry.avsc');
    }
  });
}

/** The reverse of `encodeEntries`. Projection restores the one spelling, which Avro's nulls have blurred. */
export function decodeEntries(items: Buffer): Entry[] {
  return mapItems(items, (item) => {
    if (!ENTRY.heads(item)) throw new AvroError('it has a schema that this release does not know');
    const { id, observed_at, record, facts } = ENTRY.decode(item.subarray(AVRO_HEADER_BYTES)) as Entry;
    return { id, observed_at, record: projectRecord(record), facts: projectFacts(facts) };
  });
}

interface Field {
  name: string;
  type: { fields: Field[] };
}

/** Reads the body that starts at `offset`, and gives where it ends. It throws avsc's errors, which quote values. */
type BodyReader<Value> = (bytes: Buffer, offset: number) => { value: Value; offset: number };

export const decodeBody: BodyReader<Entry> = (bytes, offset) => entryType.decode(bytes, offset);

/** Gives a reader that builds only these members of the entry and of its record, and skips the rest. */
export function bodyReader<Own extends 'id' | 'observed_at', Member extends keyof Entry['record']>(
  own: Own[],
  members: Member[],
): BodyReader<Pick<Entry, Own> & { record: Pick<Entry['record'], Member> }> {
  const schema = JSON.parse(ENTRY.text);
  const only = (fields: Field[], names: string[]): Field[] => fields.filter(({ name }) => names.includes(name));
  const [record] = only(schema.fields, ['record']) as [Field];
  const narrowed = { ...record, type: { ...record.type, fields: only(record.type.fields, members) } };
  const type = typeFor({ ...schema, fields: [...only(schema.fields, own), narrowed] });
  const resolver = type.createResolver(entryType);
  return (bytes, offset) => type.decode(bytes, offset, resolver);
}
