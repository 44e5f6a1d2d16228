/**
 * A segment's index has one row for the container's header, and one for each block. Numbers are little-endian.
 *
 *   0  bytes of the block        4  entries in it
 *   8  earliest time, a double  16  latest time
 *  24  SHA-256 of the block     56  number of keys
 *  60  keys: the CRC-32 of each entry id, trace id and session id
 */
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { headingReader } from '../formats/avro.js';
import { readRfc3339, readRfc3339Loosely, type Times } from '../record/time.js';
import type { FactName } from '../record/types.js';

const AT = { bytes: 0, count: 4, earliest: 8, latest: 16, hash: 24, keyCount: 56, keys: 60 } as const;
const KEY_BYTES = 4;

export interface Row {
  bytes: number;
  count: number;
  earliest: number;
  latest: number;
  hash: Buffer;
  keys: Buffer;
  encoded: Buffer;
}

const RECORD_MEMBERS = ['interception_point', 'session_id', 'sequence', 'timestamp', 'trace'] as const;

export const headingReaderFor = headingReader(['id', 'observed_at'], [...RECORD_MEMBERS]);
const headingAndFactsReaderFor = headingReader(['id', 'observed_at', 'facts'], [...RECORD_MEMBERS]);

/** The reader of all that says which session an entry is of. Facts are slow to read, and most blocks need none. */
export const sessionReaderFor = (entries: Buffer): typeof headingReaderFor =>
  entries.includes('session_scope' satisfies FactName) ? headingAndFactsReaderFor : headingReaderFor;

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
  readonly #keys: number[] = [];
  /** Traces and sessions come again and again. Ids do not, so they are not worth a lookup. */
  readonly #seen = new Set<string>();
  #count = 0;
  #earliest = Infinity;
  #latest = -Infinity;

  constructor(private readonly format: number) {}

  add(heading: Heading): void {
    const time = this.format === 1 ? format1Time(heading) : indexedTime(heading);
    this.#count++;
    if (time === undefined || time < this.#earliest) this.#earliest = time ?? -Infinity;
    if (time === undefined || time > this.#latest) this.#latest = time ?? Infinity;
    this.#keys.push(crc32(heading.id));
    this.#addOnce(heading.record.trace?.trace_id?.toLowerCase());
    this.#addOnce(heading.record.session_id);
  }

  encode(block: Buffer): Buffer {
    const row = Buffer.alloc(AT.keys + KEY_BYTES * this.#keys.length);
    row.writeUInt32LE(block.length, AT.bytes);
    row.writeUInt32LE(this.#count, AT.count);
    row.writeDoubleLE(this.#earliest, AT.earliest);
    row.writeDoubleLE(this.#latest, AT.latest);
    hash('sha256', block, 'buffer').copy(row, AT.hash);
    row.writeUInt32LE(this.#keys.length, AT.keyCount);
    for (const [at, key] of this.#keys.entries()) row.writeUInt32LE(key, AT.keys + KEY_BYTES * at);
    return row;
  }

  #addOnce(text: string | undefined): void {
    if (text === undefined || this.#seen.has(text)) return;
    this.#seen.add(text);
    this.#keys.push(crc32(text));
  }
}

/** A last row that is cut is left out. */
export function* rowsIn(index: Buffer): Generator<Row> {
  for (let rest = index; rest.length >= AT.keys; ) {
    const end = AT.keys + KEY_BYTES * rest.readUInt32LE(AT.keyCount);
    if (end > rest.length) return;
    yield {
      bytes: rest.readUInt32LE(AT.bytes),
      count: rest.readUInt32LE(AT.count),
      earliest: rest.readDoubleLE(AT.earliest),
      latest: rest.readDoubleLE(AT.latest),
      hash: rest.subarray(AT.hash, AT.keyCount),
      keys: rest.subarray(AT.keys, end),
      encoded: rest.subarray(0, end),
    };
    rest = rest.subarray(end);
  }
}

/** A test that is true of each row whose block has this id, trace id or session id, and of very few others. */
export function mayHave(text: string): (row: Row) => boolean {
  const key = Buffer.alloc(KEY_BYTES);
  key.writeUInt32LE(crc32(text));
  return ({ keys }) => keys.includes(key);
}
