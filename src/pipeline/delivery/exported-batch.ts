/** How an encoded batch appears to an exporter, and how a built-in exporter gets the bytes back. */
import { decodeEntries, encodeEntries } from '../../formats/avro.js';
import type { EncodedBatch } from '../../formats/encoded-batch.js';
import type { Entry } from '../../record/types.js';
import type { Batch } from '../contracts.js';

/** The batches whose `entries` nobody has read. Only for these is it certain that the bytes are still the entries. */
const untouched = new WeakMap<Batch, EncodedBatch>();

/** `entries` is decoded when it is first read, and from then on the batch has no other form. */
export function batchOfEntries(encoded: EncodedBatch): Batch {
  let entries: readonly Entry[] | undefined;
  const batch = {
    spans: [],
    get entries(): readonly Entry[] {
      entries ??= decodeEntries(encoded);
      untouched.delete(batch);
      return entries;
    },
    set entries(given) {
      entries = given;
      untouched.delete(batch);
    },
  };
  untouched.set(batch, encoded);
  // It is not enumerable, so that `{ ...batch, entries }` does not carry the old entries along.
  return Object.defineProperty(batch, 'avro', { get: () => Buffer.from(encodedEntries(batch).bytes) });
}

/** The spool's bytes, if no wrapper can have changed the entries. */
export const untouchedBytes = (batch: Batch): EncodedBatch | undefined => untouched.get(batch);

/** The batch's entries as Avro. It costs nothing unless something has read or replaced them. */
export const encodedEntries = (batch: Batch): EncodedBatch => untouched.get(batch) ?? encodeEntries(batch.entries);
