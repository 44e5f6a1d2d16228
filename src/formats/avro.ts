import { projectEntry } from '../../processors/projection/record.js';
import type { Entry } from '../record/types.js';
import { messageOf } from '../support/errors.js';
import { type Members, memberReader } from './avro-members.js';
import { AVRO_HEADER_BYTES, AvroError, AvroSchema, perSchema } from './avro-schema.js';
import { typeFor } from './avro-types.js';
import { writeAvro } from './avro-writer.js';
import { type EncodedBatch, mapItems, packItems } from './encoded-batch.js';
import { ENTRY_HISTORY, ENTRY_SCHEMA } from './schemas.generated.js';

export const ENTRY = new AvroSchema(ENTRY_SCHEMA, ENTRY_HISTORY);
/** Spools and bundles of format 1 do not name their schema. It is this one. */
export const FIRST_ENTRY_SCHEMA = ENTRY_HISTORY[0] as string;

/** The code of the error by which a delivery knows that a retry of the same bytes would fail again. */
export const UNDECODABLE = 'VERDICTLOG_UNDECODABLE';

const { type: entryType, header } = ENTRY;

/** Each entry becomes an item in Avro's single-object encoding. Throws `AvroError`. */
export function encodeEntries(entries: Iterable<Entry>): EncodedBatch {
  return packItems(entries, (entry, target, start) => {
    if (start + header.length > target.length) return -1;
    target.set(header, start);
    try {
      return writeAvro(entryType, entry, target, start + header.length);
    } catch {
      throw new AvroError('an entry does not fit schemas/entry.avsc');
    }
  });
}

export function undecodable(error: unknown): Error {
  return Object.assign(new Error(`an entry cannot be decoded: ${messageOf(error)}`), { code: UNDECODABLE });
}

/** The reverse of `encodeEntries`. Projection restores the one spelling, which Avro's nulls have blurred. */
export function decodeEntries(batch: EncodedBatch): Entry[] {
  try {
    return mapItems(batch, (item) => projectEntry(ENTRY.decode(item.subarray(AVRO_HEADER_BYTES))));
  } catch (error) {
    throw undecodable(error);
  }
}

interface Field {
  name: string;
  type: { fields: Field[] };
}

/** Reads the body that starts at `offset`, and gives where it ends. It throws avsc's errors, which quote values. */
export type BodyReader<Value> = (bytes: Buffer, offset: number) => { value: Value; offset: number };

/** Gives the reader for bodies that were written under a schema. Throws `AvroError`. */
export type ReaderFor<Value> = (writerSchema: string) => BodyReader<Value>;

export const entryReader: ReaderFor<Entry> = (writerSchema) => {
  const resolver = ENTRY.resolverFor(writerSchema);
  return (bytes, offset) => entryType.decode(bytes, offset, resolver);
};

/** A heading is a few members of an entry and of its record. Its reader builds only those, and skips the rest. */
export function headingReader<Own extends keyof Entry, Member extends keyof Entry['record']>(
  own: Own[],
  members: Member[],
): ReaderFor<Pick<Entry, Own> & { record: Pick<Entry['record'], Member> }> {
  type Heading = Pick<Entry, Own> & { record: Pick<Entry['record'], Member> };
  return perSchema((writer) => {
    const schema = JSON.parse(ENTRY.text);
    const only = (fields: Field[], names: string[]): Field[] => fields.filter(({ name }) => names.includes(name));
    const [record] = only(schema.fields, ['record']) as [Field];
    const narrowed = { ...record, type: { ...record.type, fields: only(record.type.fields, members) } };
    const type = typeFor({ ...schema, fields: [...only(schema.fields, own), narrowed] });
    const resolver = type.createResolver(writer);
    const resolve: BodyReader<Heading> = (bytes, offset) => type.decode(bytes, offset, resolver);
    if (JSON.stringify(writer.schema()) !== ENTRY.canonical) return resolve;
    const whole = (names: string[]): Members => Object.fromEntries(names.map((name) => [name, true]));
    return memberReader(entryType, { ...whole(own), record: whole(members) }, resolve);
  });
}

const idReaderFor = headingReader(['id'], []);

export function idsIn(entries: EncodedBatch): string[] {
  const read = idReaderFor(ENTRY.canonical);
  return mapItems(entries, (item) => read(item, AVRO_HEADER_BYTES).value.id);
}
