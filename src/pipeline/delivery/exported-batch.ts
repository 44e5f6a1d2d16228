/** How an encoded batch appears to an exporter, and how a built-in exporter gets the bytes back. */
import { decodeEntries, encodeEntries } from '../../formats/avro.js';
import type { EncodedBatch } from '../../formats/encoded-batch.js';
import type { Entry } from '../../record/types.js';
import type { Batch } from '../contracts.js';

const CONTENT = Symbol('content');

interface Content {
  owner: Batch;
  encoded: EncodedBatch;
  /** Until something has read or set these, it is certain that the bytes are still the entries. */
  entries?: readonly Entry[];
}

type ExportedBatch = Batch & { [CONTENT]: Content };

/** All batches share these. V8 keeps an accessor's closure, and so the bytes in it, until a full collection (measured). */
const MEMBERS: PropertyDescriptorMap = {
  entries: {
    enumerable: true,
    configurable: true,
    get(this: ExportedBatch): readonly Entry[] {
      const content = this[CONTENT];
      content.entries ??= decodeEntries(content.encoded);
      return content.entries;
    },
    set(this: ExportedBatch, given: readonly Entry[]): void {
      this[CONTENT].entries = given;
    },
  },
  // It is not enumerable, so that `{ ...batch, entries }` does not carry the old entries along.
  avro: {
    get(this: ExportedBatch): Buffer {
      return Buffer.from(encodedEntries(this).bytes);
    },
  },
};

/** `entries` is decoded when it is first read, and from then on the batch has no other form. */
export function batchOfEntries(encoded: EncodedBatch): Batch {
  const owner = Object.defineProperties({ spans: [] }, MEMBERS) as unknown as Batch;
  const value: Content = { owner, encoded };
  return Object.defineProperty(owner, CONTENT, { value, configurable: true });
}

/** The spool's bytes, if no wrapper can have changed the entries. */
export function untouchedBytes(batch: Batch): EncodedBatch | undefined {
  const content: Content | undefined = (batch as ExportedBatch)[CONTENT];
  return content?.owner === batch && !content.entries ? content.encoded : undefined;
}

/** The batch's entries as Avro. It costs nothing unless something has read or replaced them. */
export const encodedEntries = (batch: Batch): EncodedBatch => untouchedBytes(batch) ?? encodeEntries(batch.entries);
