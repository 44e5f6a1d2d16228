/** A restored archive learns from the published checkpoints what it has lost, and records that. */

import { type Checkpoint, isSignedBy, keysJoinedTo } from '../format/checkpoint.js';
import type { Policy, Scope } from '../format/events.js';
import { extendsCheckpoint, isOfArchive, notesWith, parsePublished } from '../published/compare.js';
import { compareCheckpoints, type Place } from '../published/place.js';
import type { Archive } from '../reader/archive.js';
import { noteAt } from '../reader/catalog.js';
import { catchUp } from '../reader/load.js';
import { generationOf } from '../state/state.js';
import { unmarkCopy } from '../storage/copy-mark.js';
import type { LedgerWriter } from './ledger-writer.js';

export interface Loss {
  /** The most advanced checkpoint that was published. */
  latest: Checkpoint;
  /** The holds that were in force with it, and that the archive lacks. */
  holds: { scope: Scope; reason: string }[];
  /** The policy that was in force with it, if the archive has an earlier one. */
  policy: Policy | undefined;
}

/** The latest checkpoint, and the notes of holds and policies, as far as the archive's keys have signed them. */
async function readPlaces(archive: Archive, places: readonly Place[]): Promise<Checkpoint[]> {
  const rules = new Map<string, Checkpoint>();
  // Signatures are checked afterwards, since a later note may bring the key. A few forged ones must not hide the latest.
  let advanced: Checkpoint[] = [];
  for (const place of places) {
    await place.readAll((published) => {
      const { checkpoint } = parsePublished(published) ?? {};
      if (!checkpoint || !isOfArchive(archive.state, checkpoint)) return;
      if (['hold', 'policy', 'key'].includes(checkpoint.event.type)) rules.set(checkpoint.note, checkpoint);
      else if (advanced.push(checkpoint) >= 1000) advanced = advanced.sort(compareCheckpoints).slice(-100);
    });
  }
  const keys = keysJoinedTo(archive.keys, [...rules.values()]);
  return [...rules.values(), ...advanced]
    .filter((it) => keys.some((key) => isSignedBy(it, key)))
    .sort(compareCheckpoints);
}

/** It covers every entry, so that nothing is deleted until a person has found out what the lost one covered. */
const holdOnAll = (what: string): Loss['holds'][number] => ({
  scope: {},
  reason: `stands in for ${what}, which a restore has lost. Place that again, and then release this`,
});

/** What the archive lacks of what these places have. Throws if they have no checkpoint of it. */
export async function findLoss(loaded: Archive, places: readonly Place[]): Promise<Loss | undefined> {
  const known = await readPlaces(loaded, places);
  // A writer may have gone on, and published that, since the archive was loaded.
  const archive = await catchUp(loaded);
  const { state } = archive;
  const latest = known.at(-1);
  if (!latest)
    throw new Error(`${places.map(({ name }) => name).join(' and ')}: no checkpoint of this archive is there`);
  if (await extendsCheckpoint(archive, latest)) return undefined;

  const holds: Loss['holds'] = [];
  for (const id of latest.holds ?? []) {
    const { event } =
      known.findLast((it) => it.ledger === id && it.event.type === 'hold') ?? (await noteAt(archive, id)) ?? {};
    holds.push(event?.type === 'hold' ? { scope: event.scope, reason: event.reason } : holdOnAll(`hold ${id}`));
  }
  // The earlier formats do not say which holds are in force.
  if (latest.version < 3 && notesWith(latest) > state.notes)
    holds.push(holdOnAll(`any hold among the notes ${state.notes} to ${notesWith(latest) - 1}`));
  const lostPolicy = known.findLast(({ event }) => event.type === 'policy');
  const isNewer = lostPolicy && !(await extendsCheckpoint(archive, lostPolicy));
  const policy = isNewer && lostPolicy.event.type === 'policy' ? lostPolicy.event.policy : undefined;
  return { latest, holds: holds.filter((hold) => !hasHold(archive, hold)), policy };
}

const hasHold = ({ state }: Archive, { scope, reason }: Loss['holds'][number]): boolean =>
  state.holds.some((hold) => hold.reason === reason && JSON.stringify(hold.scope) === JSON.stringify(scope));

/** The note of the restore comes last, so an archive counts as settled only once it has the holds. */
export async function recordLoss(writer: LedgerWriter, loss: Loss | undefined): Promise<void> {
  const kept = { notes: writer.archive.state.notes, size: writer.archive.size };
  await writer.change(async () => {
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
  await unmarkCopy(writer.storage);
}
