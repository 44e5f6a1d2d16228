/**
 * A segment's index has one row for the container's header, and one for each block. Numbers are little-endian.
 *
 *   0  bytes of the block        4  entries in it
 *   8  earliest time, a double  16  latest time
 *  24  SHA-256 of the block     56  number of keys
 *  60  from format 3: the place of its first entry, counted from the first of the group
 *      keys: the CRC-32 of each entry id, trace id and session id, and from format 3 of each indexed fact
 */
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { headingReader } from '../../formats/avro.js';
import { readRfc3339, readRfc3339Loosely, type Times } from '../../record/time.js';
import type { FactName } from '../../record/types.js';

const AT = { bytes: 0, count: 4, earliest: 8, latest: 16, hash: 24, keyCount: 56, place: 60 } as const;
const KEY_BYTES = 4;
const keysAt = (format: number): number => (format < 3 ? AT.place : AT.place + 4);

export const INDEXED_FACTS: readonly FactName[] = ['tenant', 'actor', 'conversation'];
export const indexesFacts = (format: number): boolean => format >= 3;

export interface Row {
  /** Where the block begins in its segment. */
  offset: number;
  bytes: number;
  /** The place of its first entry, counted from the first of the group. */
  place: number;
  count: number;
  earliest: number;
  latest: number;
  hash: Buffer;
  keys: Buffer;
  encoded: Buffer;
}

/** The part of a row that its entries give. */
export type RowContent = Pick<Row, 'count' | 'earliest' | 'latest'> & { keys: number[] };

export const headingReaderFor = headingReader(
  ['id', 'observed_at', 'facts'],
  ['interception_point', 'session_id', 'sequence', 'timestamp', 'trace'],
);

export type Heading = ReturnType<ReturnType<typeof headingReaderFor>>['value'];

/** The time that format 1 gives an entry. It takes any spelling but RFC 3339 for no time at all. */
export function format1Time({ record: { timestamp }, observed_at }: Times): number {
  return readRfc3339Loosely(timestamp ?? '') ?? Date.parse(observed_at);
}

/** The time in the index from format 2 on. A timestamp in another spelling may be any time, and gives `undefined`. */
function indexedTime({ record: { timestamp }, observed_at }: Times): number | undefined {
  return timestamp == null ? Date.parse(observed_at) : readRfc3339(timestamp);
}

/**
 * The times between which a block's entries lie. A row of format 1 may have filed an entry under the time of its
 * arrival, which came after the true one, so there the start is unknown.
 */
export function timeSpanOf(row: Row, format: number): { earliest: number; latest: number } {
  return format === 1 && row.count > 0 ? { earliest: -Infinity, latest: row.latest } : row;
}

export class RowBuilder {
  readonly content: RowContent = { count: 0, earliest: Infinity, latest: -Infinity, keys: [] };
  /** Traces, sessions and facts come again and again. Ids do not, so they are not worth a lookup. */
  readonly #seen = new Set<string>();

  constructor(private readonly format: number) {}

  add(heading: Heading): void {
    const { content } = this;
    const time = this.format === 1 ? format1Time(heading) : indexedTime(heading);
    content.count++;
    if (time === undefined || time < content.earliest) content.earliest = time ?? -Infinity;
    if (time === undefined || time > content.latest) content.latest = time ?? Infinity;
    content.keys.push(crc32(heading.id));
    this.#addOnce(heading.record.trace?.trace_id?.toLowerCase());
    this.#addOnce(heading.record.session_id);
    if (indexesFacts(this.format)) for (const name of INDEXED_FACTS) this.#addOnce(heading.facts[name]);
  }

  #addOnce(text: string | undefined): void {
    if (text === undefined || this.#seen.has(text)) return;
    this.#seen.add(text);
    this.content.keys.push(crc32(text));
  }
}

export function encodeRow(format: number, content: RowContent, block: Buffer, place: number): Buffer {
  const start = keysAt(format);
  const row = Buffer.alloc(start + KEY_BYTES * content.keys.length);
  row.writeUInt32LE(block.length, AT.bytes);
  row.writeUInt32LE(content.count, AT.count);
  row.writeDoubleLE(content.earliest, AT.earliest);
  row.writeDoubleLE(content.latest, AT.latest);
  hash('sha256', block, 'buffer').copy(row, AT.hash);
  row.writeUInt32LE(content.keys.length, AT.keyCount);
  if (format >= 3) row.writeUInt32LE(place, AT.place);
  for (const [at, key] of content.keys.entries()) row.writeUInt32LE(key, start + KEY_BYTES * at);
  return row;
}

/** A last row that is cut is left out. */
export function* rowsIn(index: Buffer, format: number): Generator<Row> {
  const start = keysAt(format);
  let offset = 0;
  let entries = 0;
  for (let rest = index; rest.length >= start; ) {
    const end = start + KEY_BYTES * rest.readUInt32LE(AT.keyCount);
    if (end > rest.length) return;
    const row: Row = {
      offset,
      bytes: rest.readUInt32LE(AT.bytes),
      place: format < 3 ? entries : rest.readUInt32LE(AT.place),
      count: rest.readUInt32LE(AT.count),
      earliest: rest.readDoubleLE(AT.earliest),
      latest: rest.readDoubleLE(AT.latest),
      hash: rest.subarray(AT.hash, AT.keyCount),
      keys: rest.subarray(start, end),
      encoded: rest.subarray(0, end),
    };
    yield row;
    offset += row.bytes;
    entries += row.count;
    rest = rest.subarray(end);
  }
}

/** The bytes that a row has if its block has this text as a key. Very few other rows have them. */
export function keyOf(text: string): Buffer {
  const key = Buffer.alloc(KEY_BYTES);
  key.writeUInt32LE(crc32(text));
  return key;
}
