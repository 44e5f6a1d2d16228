/** A restored archive learns from the published checkpoints what it has lost, and records that. */

import { type Checkpoint, notesWith } from '../format/checkpoint.js';
import type { Policy, Scope } from '../format/events.js';
import { extendsCheckpoint, readSigned } from '../published/compare.js';
import type { Place } from '../published/place.js';
import type { Archive } from '../reader/archive.js';
import { noteAt } from '../reader/catalog.js';
import { inventory } from '../reader/inventory.js';
import { catchUp } from '../reader/load.js';
import { generationOf } from '../state/state.js';
import { markOf, setMark } from '../storage/mark.js';
import type { LedgerWriter } from './ledger-writer.js';

export interface Loss {
  /** The most advanced checkpoint that was published, and that the archive lacks. */
  latest: Checkpoint;
  /** How many of the archive's notes no published checkpoint contradicts. */
  agreedNotes: number;
  /** The holds that were in force with it, and that the archive lacks. */
  holds: { scope: Scope; reason: string }[];
  /** The policy that was in force with it, if the archive has an earlier one. */
  policy: Policy | undefined;
}

/** It covers every entry, so that nothing is deleted until a person has found out what the lost one covered. */
const holdOnAll = (what: string): Loss['holds'][number] => ({
  scope: {},
  reason: `stands in for ${what}, which a restore has lost. Place that again, and then release this`,
});

/** What the archive lacks of what these places have. Throws if they have no checkpoint of it. */
export async function findLoss(loaded: Archive, places: readonly Place[]): Promise<Loss | undefined> {
  const known = (await readSigned(loaded, places)).map(({ checkpoint }) => checkpoint);
  // A writer may have gone on, and published that, since the archive was loaded.
  const archive = await catchUp(loaded);
  const { state } = archive;
  if (known.length === 0)
    throw new Error(`${places.map(({ name }) => name).join(' and ')}: no checkpoint of this archive is there`);
  // A writer may have gone on from the restored state, so the latest of all may be its own.
  const lacked: Checkpoint[] = [];
  for (const checkpoint of known) if (!(await extendsCheckpoint(archive, checkpoint))) lacked.push(checkpoint);
  const latest = lacked.at(-1);
  if (!latest) return undefined;

  const holds: Loss['holds'] = [];
  for (const id of latest.holds ?? []) {
    const { event } =
      lacked.findLast((it) => it.ledger === id && it.event.type === 'hold') ?? (await noteAt(archive, id)) ?? {};
    holds.push(event?.type === 'hold' ? { scope: event.scope, reason: event.reason } : holdOnAll(`hold ${id}`));
  }
  // The earlier formats do not say which holds are in force.
  if (latest.version < 3 && notesWith(latest) > state.notes)
    holds.push(holdOnAll(`any hold among the notes ${state.notes} to ${notesWith(latest) - 1}`));
  const { event: lostRule } = lacked.findLast(({ event }) => event.type === 'policy') ?? {};
  const agreedNotes = Math.min(
    state.notes,
    ...lacked.filter(({ event }) => event.type !== 'head').map(({ ledger }) => ledger),
  );
  const policy = lostRule?.type === 'policy' ? lostRule.policy : undefined;
  return { latest, agreedNotes, holds: holds.filter((hold) => !hasHold(archive, hold)), policy };
}

const hasHold = ({ state }: Archive, { scope, reason }: Loss['holds'][number]): boolean =>
  state.holds.some((hold) => hold.reason === reason && JSON.stringify(hold.scope) === JSON.stringify(scope));

/** Within `change`: ends a copy at the last note that it has got, and removes the files of the notes that never came. */
async function endCopy(writer: LedgerWriter): Promise<void> {
  await writer.seal();
  await writer.renewHead();
  for await (const { name, status } of inventory(writer.archive, writer.archive.size))
    if (status === 'unsigned') await writer.storage.remove(name);
}

/** The note of the restore comes last, so an archive counts as settled only once it has the holds. */
export async function recordLoss(writer: LedgerWriter, loss: Loss | undefined): Promise<void> {
  const kept = { notes: loss?.agreedNotes ?? 0, size: writer.archive.size };
  await writer.change(async () => {
    if ((await markOf(writer.storage)) === 'copying') await endCopy(writer);
    if (!loss) return;
    const { latest, holds, policy } = loss;
    for (const hold of holds) if (!hasHold(writer.archive, hold)) await writer.record({ type: 'hold', ...hold });
    if (policy && JSON.stringify(policy) !== JSON.stringify(writer.archive.state.policy))
      await writer.record({ type: 'policy', policy });
    const generation = 1 + Math.max(latest.generation ?? 0, generationOf(writer.archive.state));
    await writer.record({
      type: 'restore',
      kept,
      published: { notes: notesWith(latest), size: latest.size },
      generation,
    });
  });
  await setMark(writer.storage, undefined);
}
