/**
 * With Object Lock, each segment is locked for its period. The pages, summaries and latest notes are needed for as long
 * as any segment is, so their locks are renewed. A store without Object Lock needs none of this.
 */
import { forEachAtOnce } from '../../support/look-ahead.js';
import { sha256 } from '../format/checkpoint.js';
import type { Group, Policy, Segment } from '../format/events.js';
import {
  dataFile,
  indexFile,
  LEDGER,
  leavesFile,
  noteFile,
  paddedNote,
  pageFile,
  SUMMARIES,
  shortHash,
} from '../format/layout.js';
import { endOf, lastEndOf } from '../format/period.js';
import type { Archive } from '../reader/archive.js';
import { pagesOf, segmentsOf } from '../reader/catalog.js';
import { DAY_MS, HOUR_MS } from '../state/clock.js';
import { storedTime } from '../state/state.js';
import { PROBE_FILE } from '../storage/s3-probe.js';
import type { ObjectLock, Storage } from '../storage/storage.js';
import { heldSegments, holdsOn } from './holds.js';
import { allPeriods, lengthOf, periodsOf } from './periods.js';

/** Whoever may write can lift a legal hold, so a held segment also stays locked for this long ahead. */
const HELD_AHEAD_MS = 30 * DAY_MS;

/** Until when segments of these periods are locked. What is kept for ever is locked for the minimum. */
export const segmentLock = (policy: Policy, periods: Iterable<string>, storedAt: number): number =>
  lastEndOf([policy.minimum, ...[...periods].flatMap((period) => lengthOf(policy, period) ?? [])], storedAt);

/** A ledger's files are locked a quarter longer than they need be, so that they seldom need a renewal. */
export function ledgerLock(policy: Policy, now: number): { needed: number; given: number } {
  const longest = lastEndOf(allPeriods(policy), now);
  const spare = Math.max(HOUR_MS, (longest - now) / 4);
  return { needed: longest + spare / 2, given: longest + spare };
}

/** The lock for a new file of the ledger. It is no shorter than that of note 0, by which renewals are timed. */
export async function lockForLedger(storage: Storage, policy: Policy, firstNoteLock = 0): Promise<number | undefined> {
  return storage.lock && Math.max(firstNoteLock, ledgerLock(policy, await storage.now()).given);
}

/** What a reader needs to open the archive, but for note 0. */
async function* ledgerFiles(archive: Archive): AsyncGenerator<string> {
  const { storage, tail } = archive;
  for await (const page of pagesOf(archive)) yield pageFile(page);
  for await (const { name } of storage.list(SUMMARIES)) yield name;
  const firstUnpaged = Math.max(1, tail[0]?.ledger ?? 0);
  for await (const { name } of storage.list(LEDGER, LEDGER + paddedNote(firstUnpaged))) yield name;
  yield PROBE_FILE;
}

/** Note 0 comes last, so its lock tells how far the others go. */
async function forLedgerFiles(archive: Archive, work: (name: string) => Promise<void>): Promise<void> {
  await forEachAtOnce(ledgerFiles(archive), archive.storage.concurrency, work);
  await work(noteFile(0));
}

export const filesOfSegment = (group: Group, segment: Segment): string[] => [
  dataFile(segment),
  indexFile(segment),
  ...(group.leaves ? [leavesFile(group.leaves)] : []),
];

/** Locks the segments before a place for the periods that they now have. */
async function lockSegments(archive: Archive, lock: ObjectLock, before: number): Promise<void> {
  const { storage, state } = archive;
  const earlier = segmentsOf(archive, ({ first }) => first < before);
  await forEachAtOnce(earlier, storage.concurrency, async ({ group, segment }) => {
    if (group.first >= before) return;
    const periods = await periodsOf(archive, group, segment);
    const until = segmentLock(state.policy, periods, storedTime(state, group.first, segment));
    for (const name of filesOfSegment(group, segment)) await lock.extend(name, until);
  });
}

/** After a change of the periods, it locks the earlier segments for the new ones. An empty object says that it has. */
async function followPolicy(archive: Archive, lock: ObjectLock, ledgerUntil: number): Promise<void> {
  const { storage, state } = archive;
  const mark = `locked/${shortHash(sha256(state.policyNote))}`;
  if (state.periodsFrom === 0 || (await storage.get(mark))) return;
  await lockSegments(archive, lock, state.periodsFrom);
  await storage.put(mark, Buffer.alloc(0), ledgerUntil);
}

/** Puts a legal hold on the segments from the place `from` on that a hold covers, and keeps them locked. */
export async function protectHeld(archive: Archive, from = 0): Promise<void> {
  const { storage, state } = archive;
  const { lock } = storage;
  if (!lock || state.holds.length === 0) return;
  const now = await storage.now();
  const until = Math.min(now + HELD_AHEAD_MS, endOf(state.policy.minimum, now));
  await forEachAtOnce(heldSegments(archive, state.holds, from), storage.concurrency, async ({ group, segment }) => {
    for (const name of filesOfSegment(group, segment)) {
      await lock.setHold(name, true);
      await lock.extend(name, until);
    }
  });
}

/** For a hold that was just placed. The ledger gets a legal hold too, so that it outlasts the last writer. */
export async function protectForNewHold(archive: Archive): Promise<void> {
  const { lock } = archive.storage;
  if (!lock) return;
  await protectHeld(archive);
  await forLedgerFiles(archive, (name) => lock.setHold(name, true));
}

/** Takes the legal hold off what only these released holds covered. `archive` has them no more. */
export async function liftHolds(archive: Archive, released: Archive['state']['holds']): Promise<void> {
  const { storage, state } = archive;
  const { lock } = storage;
  if (!lock) return;
  await forEachAtOnce(heldSegments(archive, released), storage.concurrency, async ({ group, segment }) => {
    const isStillHeld = async (it: Segment): Promise<boolean> =>
      (await holdsOn(archive, group, it, state.holds)).size > 0;
    if (await isStillHeld(segment)) return;
    for (const name of [dataFile(segment), indexFile(segment)]) await lock.setHold(name, false);
    // The leaves serve every segment of the group.
    const stillHeld = await Promise.all(group.segments.map(isStillHeld));
    if (group.leaves && !stillHeld.includes(true)) await lock.setHold(leavesFile(group.leaves), false);
  });
  if (state.holds.length === 0) await forLedgerFiles(archive, (name) => lock.setHold(name, false));
}

/** Extends every lock that would otherwise end too soon. Run it at least weekly, since a held segment is locked only 30 days ahead. */
export async function renewLocks(archive: Archive): Promise<void> {
  const { storage, state } = archive;
  const { lock } = storage;
  if (!lock) return;
  const { needed, given } = ledgerLock(state.policy, await storage.now());
  const lockedUntil = await lock.lockedUntil(noteFile(0));
  // The archive was begun with no locks.
  if (lockedUntil === undefined) await lockSegments(archive, lock, archive.size);
  if ((lockedUntil ?? 0) < needed) await forLedgerFiles(archive, (name) => lock.extend(name, given));
  await followPolicy(archive, lock, given);
  await protectHeld(archive);
}
