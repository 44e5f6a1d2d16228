import { hash } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { join, relative } from 'node:path';
import { entryReader, type ReaderFor } from '../formats/avro.js';
import { boundsOf, type Criteria, filterFor } from '../query/filter.js';
import { cutId } from '../record/text.js';
import { timeOf } from '../record/time.js';
import type { Entry } from '../record/types.js';
import { codeOf, ignore } from '../support/errors.js';
import { Scratch } from '../support/scratch.js';
import { Archive } from './archive.js';
import { mayHave, type Row, rowsIn, timeSpanOf } from './block-index.js';
import { Damage, type Segment, sha256 } from './checkpoint.js';
import { decodeBlock, schemaIn, syncMarker } from './container.js';
import { dataFile, indexFile } from './layout.js';

export interface Block {
  /** The place of its first entry in the archive. */
  first: number;
  /** Valid until the segment's last block has been taken. */
  row: Row;
  stored: Buffer;
  entries: Buffer;
  /** The Avro schema that wrote the entries. */
  schema: string;
}

const idleScratches: Scratch[] = [];

/** Gives nothing if `retain` has deleted the segment since the archive was loaded. */
function openSegment(archive: Archive, segment: Segment, scratch: Scratch): { index: Buffer; fd: number } | undefined {
  try {
    const index = scratch.read(join(archive.directory, indexFile(segment)));
    return { index, fd: openSync(join(archive.directory, dataFile(segment)), 'r') };
  } catch (error) {
    if (Archive.load(archive.directory).deleted.has(segment.first)) return undefined;
    throw codeOf(error) === 'ENOENT'
      ? new Damage(
          `${relative(archive.directory, (error as NodeJS.ErrnoException).path as string)} is missing, and has no receipt`,
        )
      : error;
  }
}

/** The blocks of a segment whose rows are `wanted`. All that it reads is held to the signed hashes. Throws `Damage`. */
export async function* blocksOf(
  archive: Archive,
  segment: Segment,
  wanted: (row: Row, first: number) => boolean = () => true,
): AsyncGenerator<Block> {
  const scratch = idleScratches.pop() ?? new Scratch();
  const opened = openSegment(archive, segment, scratch);
  if (!opened) return;
  const [name, sync] = [dataFile(segment), syncMarker(archive.origin, segment.first)];
  // The open segment may have grown since, or have the start of an append that was interrupted.
  const fits = (found: number, signed: number): boolean =>
    segment === archive.open ? found >= signed : found === signed;
  const read = async (row: Row, offset: number, first: number, schema = ''): Promise<Block> => {
    const stored = Buffer.allocUnsafe(row.bytes);
    readSync(opened.fd, stored, 0, row.bytes, offset);
    if (!row.hash.equals(hash('sha256', stored, 'buffer')))
      throw new Damage(`${name} was changed between the bytes ${offset} and ${offset + row.bytes}`);
    try {
      if (offset === 0) return { first, row, stored, entries: Buffer.alloc(0), schema: schemaIn(stored, sync) };
      return { first, row, stored, entries: await decodeBlock(stored, row.count, sync), schema };
    } catch {
      throw new Damage(`${name} is not Avro as the archive writes it, from byte ${offset}`);
    }
  };
  try {
    const index = opened.index.subarray(0, segment.indexBytes);
    if (!fits(opened.index.length, segment.indexBytes) || sha256(index) !== segment.indexHash)
      throw new Damage(`${indexFile(segment)} is not the index that was signed: it was changed, cut or swapped`);
    const { size } = fstatSync(opened.fd);
    if (!fits(size, segment.bytes))
      throw new Damage(`${name} has ${size} bytes, and ${segment.bytes} were signed: it was cut, extended or swapped`);
    let [offset, first] = [0, segment.first];
    // The next block is inflated while the caller works on this one.
    let pending: Promise<Block> | undefined;
    let header: Block | undefined;
    for (const row of rowsIn(index)) {
      if (wanted(row, first)) {
        header ??= await read(rowsIn(index).next().value as Row, 0, segment.first);
        const next = offset === 0 ? Promise.resolve(header) : read(row, offset, first, header.schema);
        next.catch(ignore);
        if (pending) yield await pending;
        pending = next;
      }
      [offset, first] = [offset + row.bytes, first + row.count];
    }
    if (pending) yield await pending;
    if (offset !== segment.bytes || first !== segment.first + segment.count)
      throw new Damage(`${indexFile(segment)} does not cover its segment`);
  } finally {
    closeSync(opened.fd);
    idleScratches.push(scratch);
  }
}

/** Calls `visit` with each entry of a block as the reader gives it, and the bounds of its bytes. Throws `Damage`. */
export function forEachEntry<Value>(
  { entries, row, first, schema }: Block,
  readerFor: ReaderFor<Value>,
  visit: (value: Value, index: number, start: number, end: number) => void,
): void {
  const read = readerFor(schema);
  let start = 0;
  for (let index = first; index < first + row.count; index++) {
    let found: ReturnType<typeof read> | undefined;
    try {
      found = read(entries, start);
    } catch {}
    if (!found || found.offset < 0) throw new Damage(`entry ${index} does not fit the schema`);
    visit(found.value, index, start, found.offset);
    start = found.offset;
  }
  if (start !== entries.length) throw new Damage(`the block of entry ${first} has more than its entries`);
}

export interface Found {
  index: number;
  /** Absent members are null, as Avro has them. */
  entry: Entry;
  leaf: Buffer;
  segment: Segment;
}

/** The matching entries, a block at a time. It reads only the blocks that the index cannot rule out. */
export async function* search(
  archive: Archive,
  criteria: Criteria,
  segments = archive.kept,
  entryTime: (entry: Entry) => number = timeOf,
): AsyncGenerator<Found[]> {
  const { id, trace, session } = criteria;
  const matches = filterFor(criteria, entryTime);
  const { from, to } = boundsOf(criteria);
  const keys = [id?.toLowerCase(), trace?.toLowerCase(), session].filter((key) => key !== undefined);
  const tests = keys.map((key) => mayHave(cutId(key)));
  for (const segment of segments) {
    const wanted = (row: Row): boolean => {
      const { earliest, latest } = timeSpanOf(row, segment.format);
      return latest >= from && earliest <= to && tests.every((test) => test(row));
    };
    for await (const block of blocksOf(archive, segment, wanted)) {
      const found: Found[] = [];
      forEachEntry(block, entryReader, (entry, index, start, end) => {
        if (matches(entry)) found.push({ index, entry, leaf: block.entries.subarray(start, end), segment });
      });
      if (found.length > 0) yield found;
    }
  }
}
