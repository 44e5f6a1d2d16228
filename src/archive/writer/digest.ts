/** The hashing and indexing of new entries, which is most of a writer's work. It does no I/O, so any thread can do it. */
import { ENTRY } from '../../formats/avro.js';
import { headingReaderFor, RowBuilder, type RowContent } from '../format/block-index.js';
import { VERSION } from '../format/checkpoint.js';
import { type Hash, LeafRange, leafHash, toBase64 } from '../format/merkle.js';

export interface DigestRequest {
  blocks: { entries: Uint8Array; count: number }[];
  /** The place that the first entry is expected to get. */
  first: number;
}

export interface Digest {
  /** The hash of each entry, one after the other. */
  leaves: Uint8Array;
  /** Their cover, if the first of them has the place `first`. */
  first: number;
  subtrees: string[];
  rows: RowContent[];
}

export type Digester = (request: DigestRequest) => Promise<Digest>;

export const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

/** It writes to the blocks' bytes for moments, so give it a copy if another thread may be reading them. */
export function digest({ blocks, first }: DigestRequest): Digest {
  const readHeading = headingReaderFor(ENTRY.canonical);
  const leaves: Hash[] = [];
  const range = new LeafRange(first);
  const rows = blocks.map((block) => {
    const entries = asBuffer(block.entries);
    const row = new RowBuilder(VERSION);
    for (let start = 0; start < entries.length; ) {
      const { value, offset: end } = readHeading(entries, start);
      if (end < 0) throw new RangeError('an entry is cut');
      const leaf = leafHash(entries, start, end);
      leaves.push(leaf);
      range.add(leaf);
      row.add(value);
      start = end;
    }
    return row.content;
  });
  return { leaves: Buffer.from(leaves.join(''), 'latin1'), first, subtrees: range.hashes.map(toBase64), rows };
}
