/** Where checkpoints are published: somewhere that the archive's writers cannot take them back from. */
import type { Checkpoint } from '../format/checkpoint.js';

export interface Published {
  /** Names it in a message. */
  name: string;
  note: string;
}

export interface Place {
  /** In the form of `--checkpoints`. */
  readonly name: string;
  /** Safe to repeat. */
  publish(checkpoints: readonly Checkpoint[]): Promise<void>;
  /** Visits all that it has, in no particular order, and holds few at a time. */
  readAll(visit: (published: Published) => void): Promise<void>;
  /** A few, with the most advanced among them. */
  latest(): Promise<Published[]>;
}

/** Sorts checkpoints as they follow each other. A head with the same numbers comes before the next note. */
export function compareCheckpoints(a: Checkpoint, b: Checkpoint): number {
  const isNote = ({ event }: Checkpoint): number => Number(event.type !== 'head');
  return (a.generation ?? 0) - (b.generation ?? 0) || a.ledger - b.ledger || a.size - b.size || isNote(a) - isNote(b);
}
