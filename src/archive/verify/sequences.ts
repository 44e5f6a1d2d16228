/** Finds duplicates, gaps and conflicts in each session's sequence. Its memory does not grow with the archive. */
import { appendFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  beginsRun,
  hashNumber,
  type InSession,
  isDuplicate,
  isGap,
  isNumbered,
  type Likeness,
  sessionNumber,
  sessionOwnerOf,
} from '../../record/sequence.js';
import { Scratch } from '../../support/scratch.js';
import type { Heading } from '../format/block-index.js';

export type FindingKind = 'duplicates' | 'gaps' | 'conflicts';
/** For each kind, how many there are, and the places of the entries at which the first few show. */
export type Findings = Record<FindingKind, { count: number; places: number[] }>;

const NAMED_FINDINGS = 20;
const ENTRIES_IN_BUCKET = 20_000;
const BUFFERED_NUMBERS = 2 ** 20;
/** A session is spread over the buckets in runs of this many numbers, so that an endless one fills none. */
const RUN = 4096;

/** An entry is a row of numbers. The last two are there only when whole records are compared. */
const COLUMN = { session: 0, sequence: 1, id: 2, placeAndRole: 3, period: 4, content: 5, key: 6 } as const;
const ROLE = { plain: 0, startup: 1, lastOfEarlierRun: 2 } as const;

/** Whether segments of a retention period were deleted between two places, which explains a jump in a session. */
export type DeletionTest = (period: string, from: number, to: number) => boolean;

export class SequenceCheck {
  readonly #periods: string[] = [];
  readonly #buckets: { numbers: Float64Array; length: number }[];
  readonly #scratch = new Scratch();
  readonly #width: number;
  #folder: string | undefined;

  /** Comparing ids alone is quicker, and takes one record that two keys have keyed for a conflict. */
  constructor(entries: number, compares: 'ids' | 'records' = 'ids') {
    this.#width = compares === 'ids' ? COLUMN.content : COLUMN.key + 1;
    const count = Math.ceil((entries + 1) / ENTRIES_IN_BUCKET);
    const length = this.#width * Math.ceil(BUFFERED_NUMBERS / this.#width / count);
    this.#buckets = Array.from({ length: count }, () => ({ numbers: new Float64Array(length), length: 0 }));
  }

  /** `period` is that of the entry's segment. `likeness` is for a check that compares records. */
  add(entry: Heading, place: number, period: string, likeness?: Likeness): void {
    const { id, record, observed_at } = entry;
    if (!this.#periods.includes(period)) this.#periods.push(period);
    // A failure with no number is a session of its own, and so can be a duplicate and nothing else.
    const hasNumber = isNumbered(record);
    const inSession: InSession = hasNumber
      ? entry
      : { record: { session_id: `\0${id}${observed_at}${sessionOwnerOf(entry)}` } };
    const sequence = hasNumber ? record.sequence : 0;
    const role = beginsRun(record) ? ROLE.startup : ROLE.plain;
    const row = [sessionNumber(inSession), sequence, hashNumber(id), place * 4 + role, this.#periods.indexOf(period)];
    if (likeness) row.push(likeness.content, likeness.key);
    const run = Math.floor(sequence / RUN);
    this.#put(run, row);
    if (sequence % RUN === RUN - 1)
      this.#put(run + 1, row.with(COLUMN.placeAndRole, place * 4 + ROLE.lastOfEarlierRun));
  }

  findings(wasDeleted: DeletionTest): Findings {
    const none = (): Findings[FindingKind] => ({ count: 0, places: [] });
    const findings = { duplicates: none(), gaps: none(), conflicts: none() };
    const note = (kind: FindingKind, place: number): void => {
      const found = findings[kind];
      found.count++;
      // They come in an order that differs from run to run, so the earliest are kept.
      if (place < (found.places[NAMED_FINDINGS - 1] ?? Infinity))
        found.places = [...found.places, place].sort((a, b) => a - b).slice(0, NAMED_FINDINGS);
    };
    const byNumber = (period: number, from: number, to: number): boolean =>
      wasDeleted(this.#periods[period] as string, from, to);
    for (const index of this.#buckets.keys()) judge(this.#numbersOf(index), this.#width, note, byNumber);
    return findings;
  }

  close(): void {
    if (this.#folder) rmSync(this.#folder, { recursive: true });
  }

  #put(run: number, row: number[]): void {
    const index = (((row[COLUMN.session] as number) % 2 ** 32) + run) % this.#buckets.length;
    const bucket = this.#buckets[index] as { numbers: Float64Array; length: number };
    const { numbers } = bucket;
    for (const number of row) numbers[bucket.length++] = number;
    if (bucket.length < numbers.length) return;
    this.#folder ??= mkdtempSync(join(tmpdir(), 'verdictlog-verify-'));
    appendFileSync(join(this.#folder, String(index)), Buffer.from(numbers.buffer));
    bucket.length = 0;
  }

  #numbersOf(index: number): Float64Array {
    const { numbers, length } = this.#buckets[index] as { numbers: Float64Array; length: number };
    const path = this.#folder && join(this.#folder, String(index));
    const rest = new Uint8Array(numbers.buffer, 0, length * numbers.BYTES_PER_ELEMENT);
    const bytes = this.#scratch.read(path && existsSync(path) ? path : undefined, rest);
    return new Float64Array(bytes.buffer, 0, bytes.length / numbers.BYTES_PER_ELEMENT);
  }
}

function judge(
  numbers: Float64Array,
  width: number,
  note: (kind: FindingKind, place: number) => void,
  wasDeleted: (period: number, from: number, to: number) => boolean,
): void {
  const at = (row: number, column: number): number => (column < width ? (numbers[row * width + column] as number) : 0);
  const likenessAt = (row: number): Likeness => ({
    id: at(row, COLUMN.id),
    content: at(row, COLUMN.content),
    key: at(row, COLUMN.key),
  });
  const sortedBy = [COLUMN.session, COLUMN.sequence, COLUMN.content, COLUMN.key, COLUMN.id, COLUMN.placeAndRole];
  const order = Uint32Array.from({ length: numbers.length / width }, (_, row) => row).sort((a, b) => {
    for (const column of sortedBy) if (at(a, column) !== at(b, column)) return at(a, column) - at(b, column);
    return 0;
  });
  let last = { row: -1, session: -1, sequence: -1, place: -1, isOwn: false };
  for (const row of order) {
    const session = at(row, COLUMN.session);
    const sequence = at(row, COLUMN.sequence);
    const place = Math.floor(at(row, COLUMN.placeAndRole) / 4);
    const role = at(row, COLUMN.placeAndRole) % 4;
    const isOwn = role !== ROLE.lastOfEarlierRun;
    if (session !== last.session) last = { row: -1, session, sequence: -1, place: -1, isOwn: false };
    if (sequence === last.sequence) {
      if (!isOwn) continue;
      if (last.isOwn) note(isDuplicate(likenessAt(row), likenessAt(last.row)) ? 'duplicates' : 'conflicts', place);
    } else if (isOwn && isGap(last.sequence, sequence, role === ROLE.startup)) {
      if (!wasDeleted(at(row, COLUMN.period), Math.min(last.place, place), Math.max(last.place, place)))
        note('gaps', place);
    }
    last = { row, session, sequence, place, isOwn };
  }
}
