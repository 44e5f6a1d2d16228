/** Holds an archive against the checkpoints that were published of it, without reading its entries. */
import { type Checkpoint, isSignedBy, keysJoinedTo, notesWith, parseCheckpoint } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Archive } from '../reader/archive.js';
import { noteAt } from '../reader/catalog.js';
import { generationOf, type State } from '../state/state.js';
import { compareCheckpoints, type Place, type Published } from './place.js';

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

/** The latest checkpoints of these places, and every note of a hold, a policy or a key, if the archive's keys have signed them. */
export async function readSigned(archive: Archive, places: readonly Place[]): Promise<Named[]> {
  const inOrder = (all: Named[]): Named[] => all.sort((a, b) => compareCheckpoints(a.checkpoint, b.checkpoint));
  const rules = new Map<string, Named>();
  // Signatures are checked afterwards, since a later note may bring the key. A few forged ones must not hide the latest.
  let advanced: Named[] = [];
  for (const place of places) {
    await place.readAll((published) => {
      const named = parsePublished(published);
      if (!named || !isOfArchive(archive.state, named.checkpoint)) return;
      if (['hold', 'policy', 'key'].includes(named.checkpoint.event.type)) rules.set(named.checkpoint.note, named);
      else if (advanced.push(named) >= 1000) advanced = inOrder(advanced).slice(-100);
    });
  }
  const keys = keysJoinedTo(
    archive.keys,
    [...rules.values()].map(({ checkpoint }) => checkpoint),
  );
  return inOrder(
    [...rules.values(), ...advanced].filter(({ checkpoint }) => keys.some((key) => isSignedBy(checkpoint, key))),
  );
}

/** The latest signed checkpoint of this archive, given what `place.latest()` gave. */
export async function latestSigned(
  archive: Archive,
  place: Place,
  published: readonly Published[],
): Promise<Named | undefined> {
  const latest = latestOf(published, (checkpoint) => isOfArchive(archive.state, checkpoint));
  if (latest ? archive.keys.some((key) => isSignedBy(latest.checkpoint, key)) : published.length === 0) return latest;
  // It is forged, or a key that the archive has not heard of has signed it, or other archives have published since.
  return (await readSigned(archive, [place])).at(-1);
}

/** What a restored archive would need to learn, and then the latest checkpoint. */
export function toPublish({ state, checkpoint }: Archive): Checkpoint[] {
  const rules = [...state.handovers, state.policyNote, ...state.holds.map(({ note }) => note)];
  return [
    ...rules.filter((note) => note !== checkpoint.note).map((note) => parseCheckpoint(note, 'a note')),
    checkpoint,
  ];
}
