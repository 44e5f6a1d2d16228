/** Finds duplicates, gaps and conflicts in each session's sequence. Its memory does not grow with the archive. */
import { appendFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beginsRun, idNumber, isGap, isNumbered, sessionNumber } from '../record/sequence.js';
import { Scratch } from '../support/scratch.js';
import type { Heading } from './block-index.js';

export type FindingKind = 'duplicates' | 'gaps' | 'conflicts';
/** For each kind, how many there are, and the places of the entries at which the first few show. */
export type Findings = Record<FindingKind, { count: number; places: number[] }>;

const NAMED_FINDINGS = 20;
const ENTRIES_IN_BUCKET = 20_000;
const BUFFERED_NUMBERS = 2 ** 20;
/** A session is spread over the buckets in runs of this many numbers, so that an endless one fills none. */
const RUN = 4096;

/** An entry is four numbers: its session's hash, its sequence, the start of its id, and its place with its role. */
const WIDTH = 4;
const ROLE = { plain: 0, startup: 1, lastOfEarlierRun: 2 } as const;

export class SequenceCheck {
  readonly #buckets: { numbers: Float64Array; length: number }[];
  readonly #scratch = new Scratch();
  #folder: string | undefined;

  constructor(entries: number) {
    const count = Math.ceil((entries + 1) / ENTRIES_IN_BUCKET);
    const length = WIDTH * Math.ceil(BUFFERED_NUMBERS / WIDTH / count);
    this.#buckets = Array.from({ length: count }, () => ({ numbers: new Float64Array(length), length: 0 }));
  }

  add({ id, record }: Heading, place: number): void {
    if (!isNumbered(record)) return;
    const [session, { sequence }, start] = [sessionNumber(record.session_id), record, idNumber(id)];
    const role = beginsRun(record) ? ROLE.startup : ROLE.plain;
    const run = Math.floor(sequence / RUN);
    this.#put(run, session, sequence, start, place * 4 + role);
    if (sequence % RUN === RUN - 1) this.#put(run + 1, session, sequence, start, place * 4 + ROLE.lastOfEarlierRun);
  }

  /** `wasDeleted` says whether entries were deleted between two places, which explains a jump. */
  findings(wasDeleted: (from: number, to: number) => boolean): Findings {
    const none = (): Findings[FindingKind] => ({ count: 0, places: [] });
    const findings = { duplicates: none(), gaps: none(), conflicts: none() };
    const note = (kind: FindingKind, place: number): void => {
      if (findings[kind].count++ < NAMED_FINDINGS) findings[kind].places.push(place);
    };
    for (const index of this.#buckets.keys()) judge(this.#numbersOf(index), note, wasDeleted);
    return findings;
  }

  close(): void {
    if (this.#folder) rmSync(this.#folder, { recursive: true });
  }

  #put(run: number, session: number, sequence: number, id: number, placeAndRole: number): void {
    const index = ((session % 2 ** 32) + run) % this.#buckets.length;
    const bucket = this.#buckets[index] as { numbers: Float64Array; length: number };
    const { numbers } = bucket;
    numbers[bucket.length++] = session;
    numbers[bucket.length++] = sequence;
    numbers[bucket.length++] = id;
    numbers[bucket.length++] = placeAndRole;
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
  note: (kind: FindingKind, place: number) => void,
  wasDeleted: (from: number, to: number) => boolean,
): void {
  const at = (row: number, column: number): number => numbers[row * WIDTH + column] as number;
  const order = Uint32Array.from({ length: numbers.length / WIDTH }, (_, row) => row).sort(
    (a, b) => at(a, 0) - at(b, 0) || at(a, 1) - at(b, 1) || at(a, 2) - at(b, 2) || at(a, 3) - at(b, 3),
  );
  let last = { session: -1, sequence: -1, id: -1, place: -1, isOwn: false };
  for (const row of order) {
    const [session, sequence, id] = [at(row, 0), at(row, 1), at(row, 2)];
    const [place, role] = [Math.floor(at(row, 3) / 4), at(row, 3) % 4];
    const isOwn = role !== ROLE.lastOfEarlierRun;
    if (session !== last.session) last = { session, sequence: -1, id: -1, place: -1, isOwn: false };
    if (sequence === last.sequence) {
      if (!isOwn) continue;
      if (last.isOwn) note(id === last.id ? 'duplicates' : 'conflicts', place);
    } else if (isOwn && isGap(last.sequence, sequence, role === ROLE.startup)) {
      if (!wasDeleted(Math.min(last.place, place), Math.max(last.place, place))) note('gaps', place);
    }
    last = { session, sequence, id, place, isOwn };
  }
}
