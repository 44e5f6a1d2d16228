/** Holds an archive against the checkpoints that were published of it, without reading its entries. */
import { type Checkpoint, parseCheckpoint } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Archive } from '../reader/archive.js';
import { noteAt } from '../reader/catalog.js';
import { generationOf, type State } from '../state/state.js';
import { compareCheckpoints, type Published } from './place.js';

export interface Named {
  name: string;
  checkpoint: Checkpoint;
}

/** Gives `undefined` for what is no checkpoint. It is for `verify` to tell of that. */
export function parsePublished({ name, note }: Published): Named | undefined {
  try {
    return { name, checkpoint: parseCheckpoint(note, name) };
  } catch (error) {
    if (error instanceof Damage) return undefined;
    throw error;
  }
}

export function isOfArchive({ id, origin }: State, checkpoint: Checkpoint): boolean {
  const archiveId = checkpoint.event.type === 'create' ? checkpoint.hash : (checkpoint.archive ?? id);
  return checkpoint.origin === origin && archiveId === id;
}

export function latestOf(published: readonly Published[], isWanted: (it: Checkpoint) => boolean): Named | undefined {
  const all = published.flatMap((one) => parsePublished(one) ?? []).filter(({ checkpoint }) => isWanted(checkpoint));
  return all.sort((a, b) => compareCheckpoints(a.checkpoint, b.checkpoint)).at(-1);
}

/** How many notes the ledger had with this checkpoint. */
export const notesWith = ({ ledger, event }: Checkpoint): number => (event.type === 'head' ? ledger : ledger + 1);

/** Whether the archive has all that the checkpoint covers, or has recorded the loss. Load it after reading that. */
export async function extendsCheckpoint(archive: Archive, checkpoint: Checkpoint): Promise<boolean> {
  const { state, size } = archive;
  const generation = checkpoint.generation ?? 0;
  if (generation !== generationOf(state)) return generation < generationOf(state);
  if (checkpoint.size > size || notesWith(checkpoint) > state.notes) return false;
  if (checkpoint.size === size && checkpoint.root !== archive.checkpoint.root) return false;
  const lastNote = checkpoint.event.type === 'head' ? checkpoint.previous : checkpoint.hash;
  return (await noteAt(archive, notesWith(checkpoint) - 1))?.hash === lastNote;
}

/** The latest of these checkpoints, if it is of this archive and the archive lacks something of it. */
export async function lackedCheckpoint(archive: Archive, published: readonly Published[]): Promise<Named | undefined> {
  const latest = latestOf(published, (checkpoint) => isOfArchive(archive.state, checkpoint));
  return latest && !(await extendsCheckpoint(archive, latest.checkpoint)) ? latest : undefined;
}

/** What a restored archive would need to learn, and then the latest checkpoint. */
export function toPublish({ state, checkpoint }: Archive): Checkpoint[] {
  const rules = [...state.handovers, state.policyNote, ...state.holds.map(({ note }) => note)];
  return [
    ...rules.filter((note) => note !== checkpoint.note).map((note) => parseCheckpoint(note, 'a note')),
    checkpoint,
  ];
}
