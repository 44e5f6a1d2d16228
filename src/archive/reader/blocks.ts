/** Reads the blocks of segments. All that it reads is held to the signed hashes. */
import { hash } from 'node:crypto';
import type { ReaderFor } from '../../formats/avro.js';
import { ignore } from '../../support/errors.js';
import { type Row, rowsIn } from '../format/block-index.js';
import { decodeBlock, schemaIn, syncMarker } from '../format/container.js';
import { Damage, Missing } from '../format/damage.js';
import type { Group, Segment } from '../format/events.js';
import { dataFile, indexFile, leavesFile } from '../format/layout.js';
import { coverOfLeaves, HASH_BYTES } from '../format/merkle.js';
import { isDeleted } from '../state/state.js';
import type { Archive } from './archive.js';
import type { Check } from './checked-files.js';
import { loadArchive } from './load.js';

/** One read takes the wanted blocks within this many bytes, and whatever lies between them. */
export const WINDOW_BYTES = 2 ** 20;

export interface Block {
  group: Group;
  segment: Segment;
  /** The place of its first entry in the archive. */
  first: number;
  row: Row;
  stored: Buffer;
  /** Empty for the container's header. */
  entries: Buffer;
  /** The Avro schema that wrote the entries. */
  schema: string;
}

export interface BlockOptions {
  wanted?(row: Row): boolean;
  /** The segment's index, if the caller has read and checked it. */
  index?: Buffer | undefined;
}

/** A file of the open group may have grown since, or have the start of an append that was interrupted. */
function checkSize(archive: Archive, group: Group, signed: number): Check {
  return ({ size }) => {
    if (size === signed || (size > signed && group === archive.state.open)) return undefined;
    return `has ${size} bytes, and ${signed} were signed: it was cut, extended or swapped`;
  };
}

/** Throws `Damage`. */
export function readIndex(archive: Archive, group: Group, segment: Segment): Promise<Buffer> {
  const { indexHash, indexBytes } = segment;
  return archive.files.readHashed(indexFile(segment), indexHash, checkSize(archive, group, indexBytes), [
    0,
    indexBytes,
  ]);
}

/** The leaf hashes of a group that has a file of them. Throws `Damage`. */
export function readLeaves(archive: Archive, group: Group): Promise<Buffer> {
  const length = group.count * HASH_BYTES;
  const check: Check = (stored) =>
    checkSize(archive, group, length)(stored) ??
    (String(coverOfLeaves(stored.bytes, group.first)) === String(group.subtrees)
      ? undefined
      : 'is not what was signed');
  return archive.files.read(leavesFile(group.leaves as string), check, [0, length]);
}

/** The bytes of a segment from the first of these rows to the end of the last. Throws `Damage`. */
export function readRows(archive: Archive, group: Group, segment: Segment, rows: Row[]): Promise<Buffer> {
  const from = (rows[0] as Row).offset;
  const last = rows.at(-1) as Row;
  const checkRows: Check = ({ bytes }) => {
    const changed = rows.find((row) => !row.hash.equals(hash('sha256', bytesOf(row, bytes, from), 'buffer')));
    return changed && `was changed between the bytes ${changed.offset} and ${changed.offset + changed.bytes}`;
  };
  const check: Check = (stored) => checkSize(archive, group, segment.bytes)(stored) ?? checkRows(stored);
  return archive.files.read(dataFile(segment), check, [from, last.offset + last.bytes]);
}

const bytesOf = ({ offset, bytes }: Row, window: Buffer, from: number): Buffer =>
  window.subarray(offset - from, offset - from + bytes);

/** The wanted rows, in the runs that one read takes. The header comes first if any row is wanted. */
function* windowsOf(index: Buffer, group: Group, segment: Segment, wanted: (row: Row) => boolean): Generator<Row[]> {
  let window: Row[] = [];
  let isWanted = false;
  let bytes = 0;
  let count = 0;
  for (const row of rowsIn(index, group.format)) {
    bytes += row.bytes;
    count += row.count;
    if (wanted(row)) isWanted = true;
    else if (row.offset > 0) continue;
    if (window.length > 0 && row.offset + row.bytes - (window[0] as Row).offset > WINDOW_BYTES) {
      yield window;
      window = [];
    }
    window.push(row);
  }
  if (isWanted) yield window;
  if (bytes !== segment.bytes || count !== segment.count)
    throw new Damage(`${indexFile(segment)} does not cover its segment`);
}

async function* readBlocks(
  archive: Archive,
  group: Group,
  segment: Segment,
  options: BlockOptions,
): AsyncGenerator<Block> {
  const index = options.index ?? (await readIndex(archive, group, segment));
  const sync = syncMarker(archive.state.origin, group, segment.name);
  let schema = '';
  const decode = async (row: Row, stored: Buffer): Promise<Block> => {
    try {
      if (row.offset === 0) schema = schemaIn(stored, sync);
      const entries = row.offset === 0 ? Buffer.alloc(0) : await decodeBlock(stored, row.count, sync);
      return { group, segment, first: group.first + row.place, row, stored, entries, schema };
    } catch {
      throw new Damage(`${dataFile(segment)} is not Avro as the archive writes it, from byte ${row.offset}`);
    }
  };
  // The next block is inflated while the caller works on this one.
  let pending: Promise<Block> | undefined;
  for (const rows of windowsOf(index, group, segment, options.wanted ?? (() => true))) {
    const window = await readRows(archive, group, segment, rows).catch((error: Error) => error);
    if (window instanceof Error) {
      if (pending) yield await pending;
      throw window;
    }
    for (const row of rows) {
      const next = decode(row, bytesOf(row, window, (rows[0] as Row).offset));
      next.catch(ignore);
      if (pending) yield await pending;
      pending = next;
    }
  }
  if (pending) yield await pending;
}

/** Whether `retain` has deleted these segments since the archive was loaded, which explains that a file is missing. */
export async function isDeletedMeanwhile(archive: Archive, group: Group, segments: Segment[]): Promise<boolean> {
  const { state } = await loadArchive(archive.storage);
  return segments.every((segment) => isDeleted(state, group, segment));
}

/** The wanted blocks of a segment, after its header. It ends early if the segment is deleted meanwhile. Throws `Damage`. */
export async function* blocksOf(
  archive: Archive,
  group: Group,
  segment: Segment,
  options: BlockOptions = {},
): AsyncGenerator<Block> {
  try {
    yield* readBlocks(archive, group, segment, options);
  } catch (error) {
    if (!(error instanceof Missing)) throw error;
    if (!(await isDeletedMeanwhile(archive, group, [segment])))
      throw new Damage(`${error.message}, and has no receipt`);
  }
}

/** The blocks of a group's segments, in the order in which they were stored. */
export async function* inStoredOrder(segments: AsyncIterable<Block>[]): AsyncGenerator<Block> {
  const waiting: { block: Block; rest: AsyncIterator<Block> }[] = [];
  const advance = async (rest: AsyncIterator<Block>): Promise<void> => {
    const { done, value: block } = await rest.next();
    if (!done) waiting.splice(waiting.findLastIndex((it) => it.block.first > block.first) + 1, 0, { block, rest });
  };
  for (const blocks of segments) await advance(blocks[Symbol.asyncIterator]());
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    yield next.block;
    await advance(next.rest);
  }
}

/** Calls `visit` with each entry of a block as the reader gives it, and the bounds of its bytes. Throws `Damage`. */
export function forEachEntry<Value>(
  { entries, row, first, schema }: Block,
  readerFor: ReaderFor<Value>,
  visit: (value: Value, place: number, start: number, end: number) => void,
): void {
  const read = readerFor(schema);
  let start = 0;
  for (let place = first; place < first + row.count; place++) {
    let found: ReturnType<typeof read> | undefined;
    try {
      found = read(entries, start);
    } catch {}
    if (!found || found.offset < 0) throw new Damage(`entry ${place} does not fit the schema`);
    visit(found.value, place, start, found.offset);
    start = found.offset;
  }
  if (start !== entries.length) throw new Damage(`the block of entry ${first} has more than its entries`);
}
