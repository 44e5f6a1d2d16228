/**
 * A spool holds the undelivered items of one kind, in order, with a cursor for each exporter.
 *
 * Invariants:
 * - Items are numbered as they are appended, and a number names one item for ever.
 * - Items can be read as soon as they are appended. Only an acknowledgement waits until they are safe.
 * - An item is removed only when every cursor has passed it.
 */
import type { EncodedBatch } from '../../formats/encoded-batch.js';
import type { Refusal } from '../contracts.js';

/** The spool could not take a batch, and took none of it. Sending it again later may succeed. */
export class SpoolUnavailable extends Error {
  override readonly name = 'SpoolUnavailable';
}

/**
 * Waits until an appended batch is safe: after fsync or, in memory, after every destination has answered.
 * It gives the items that are lost for good, and rejects if they are not known to be safe.
 */
export type WaitUntilSafe = () => Promise<readonly Refusal[]>;

/** What one exporter has not acknowledged. */
export interface Backlog {
  /** With those that ended processes left. */
  items: number;
  orphanedItems: number;
  /** Of the items that this process appended: about how many bytes they have, and the number of the first. */
  bytes: number;
  next: number;
}

/** The next items for one exporter, numbered from `from` up to but without `to`. */
export interface Chunk {
  spoolId: string;
  from: number;
  to: number;
  /** If it is empty, the items are lost to damage. */
  batch: EncodedBatch;
  /** For entries, the Avro schema that wrote them. */
  schema: string | undefined;
  /** Whether it has this release's format and schema. Otherwise its items must be checked, and encoded anew. */
  isCurrent: boolean;
  /** Moves the exporter's cursor past the chunk. `lost` are the items that it refused and that are kept nowhere. */
  acknowledge(lost: readonly Refusal[]): void;
}

export interface Spool {
  /** The `spoolId` of the items that this process appends. */
  readonly id: string;
  /** The number that the next item gets. */
  readonly end: number;
  readonly bytes: number;
  /** What ended processes left. A spool in memory has none. */
  readonly orphans?: {
    readonly stranded: ReadonlyMap<string, number>;
    readonly unreadable: ReadonlySet<string>;
    search(): Promise<void>;
  };
  /** Synchronous. If it throws, nothing was appended. */
  append(batch: EncodedBatch): WaitUntilSafe;
  backlog(exporter: string): Backlog;
  /** Gives the same items again, and perhaps more, until they are acknowledged. `undefined` means: ask again. */
  read(exporter: string, aboutBytes: number): Promise<Chunk | undefined>;
  /** Resolves when it has found what ended processes had left at its start. */
  ready(): Promise<void>;
  /** Resolves when nothing is left to sync or to remove. */
  idle(): Promise<void>;
  /** Call it once the deliveries have stopped. Later appends are for the next process, if there is a disk. */
  close(): Promise<void>;
  /** The same, as the process exits. */
  closeNow(): void;
}

const LARGEST_SEGMENT_BYTES = 8 * 1024 * 1024;

/** Space is freed a segment at a time, so a small spool needs small segments. */
export const segmentBytesFor = (roomBytes: number): number => Math.min(LARGEST_SEGMENT_BYTES, Math.ceil(roomBytes / 8));
