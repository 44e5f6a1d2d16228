/** Entries that exist already: in a file, a message or an archive, or in the hands of a processor. */
import { MalformedRecord, projectEntry } from '../../../processors/projection/record.js';
import { RecordTruncation } from '../../../processors/truncation/record.js';
import { idOf, isEntryId } from '../../record/id.js';
import { isObject } from '../../record/json.js';
import { now, toUtcText } from '../../record/time.js';
import type { Entry } from '../../record/types.js';

/** An entry as some sender gave it. Only `record` is required. */
export type Draft = { [Member in keyof Entry]?: unknown };

const NO_ID = '0'.repeat(32);
const truncation = new RecordTruncation('truncate');

export const timeIn = (member: unknown): string | undefined =>
  typeof member === 'string' ? toUtcText(member) : undefined;

/** A file or a message holds a record, or an entry with its record. Throws `MalformedRecord`. */
export function draftOf(value: unknown): Draft {
  if (!isObject(value) || 'interception_point' in value) return { record: value };
  if ('class_uid' in value || 'ecs' in value)
    throw new MalformedRecord('it', 'in the encoding json or avro: an OCSF or ECS event lacks parts of its entry');
  return 'record' in value ? value : { record: value };
}

/** A projected and truncated copy, with the same id and times. Throws `MalformedRecord`. */
export function checkedEntry(given: unknown): Entry {
  const entry = projectEntry(given);
  truncation.record(entry.record);
  truncation.facts(entry.facts);
  return entry;
}

/** For a reader, which shows an entry as it is stored, but for what projection removes. Throws `MalformedRecord`. */
export function storedEntry(value: unknown): Entry {
  const { id, observed_at, record, facts, received_at, salted } = draftOf(value);
  const entry = checkedEntry({
    id: isEntryId(id) ? id : NO_ID,
    observed_at: timeIn(observed_at) ?? now(),
    record,
    facts,
    received_at: timeIn(received_at),
    salted,
  });
  if (!isEntryId(id)) entry.id = idOf(entry.record);
  return entry;
}
