import { ConfigError } from '../support/config.js';
import { Archive } from './archive.js';
import { format1Time } from './block-index.js';
import { search } from './blocks.js';
import type { Scope, Segment } from './checkpoint.js';
import { endOf } from './period.js';
import type { Store } from './store.js';

export interface Due {
  segment: Segment;
  /** The first hold that covers one of its entries, and so keeps all of it. */
  heldBy: number | undefined;
}

/** Months differ in length, so it tries each of a leap cycle, and its answer is the same on every day. */
export function checkPeriod(period: string, minimum: string): void {
  const starts = Array.from({ length: 48 }, (_, month) => Date.UTC(2024, month));
  if (starts.some((start) => endOf(period, start) < endOf(minimum, start)))
    throw new ConfigError(`a retention of ${period} is under the archive's minimum of ${minimum}`);
}

export async function matchesAny(archive: Archive, scope: Scope, segments = archive.kept): Promise<boolean> {
  for await (const _ of search(archive, scope, segments)) return true;
  if (scope.since === undefined && scope.until === undefined) return false;
  // A hold that was placed under format 1 goes on keeping what it kept by that format's times.
  const earlier = segments.filter(({ format }) => format === 1);
  for await (const _ of search(archive, scope, earlier, format1Time)) return true;
  return false;
}

async function holdOn(archive: Archive, segment: Segment): Promise<number | undefined> {
  for (const { id, scope } of archive.holds.values()) if (await matchesAny(archive, scope, [segment])) return id;
  return undefined;
}

/** The segments whose last entry was stored longer ago than the period, and than the minimum. */
export async function dueSegments(archive: Archive, period: string): Promise<Due[]> {
  const due: Due[] = [];
  for (const segment of archive.kept) {
    const ends = [period, archive.policy.minimum].map((length) => endOf(length, Date.parse(segment.storedAt)));
    if (Math.max(...ends) <= Date.now()) due.push({ segment, heldBy: await holdOn(archive, segment) });
  }
  return due;
}

/**
 * Deletes what is due and not held, each segment after its receipt is durable, and gives all that was due.
 * The search for held entries takes no lock, so it starts again if a hold or a policy has come meanwhile.
 */
export async function deleteDue(store: Store, period: string): Promise<Due[]> {
  const seen = Archive.load(store.directory);
  const due = await dueSegments(seen, period);
  const isStillTrue = await store.change(async (archive) => {
    if (archive.notes.slice(seen.notes.length).some(({ event }) => event.type !== 'seal')) return false;
    const doomed = due.filter(({ heldBy }) => heldBy === undefined).map(({ segment }) => segment);
    const current = new Map(archive.segments.map(({ first, count }) => [first, count]));
    if (doomed.some(({ first, count }) => current.get(first) !== count)) return false;
    for (const { first, count } of doomed) {
      if (archive.open?.first === first) await store.seal(archive);
      await store.record(archive, { type: 'delete', first, count, period });
    }
    await store.sweep(archive);
    return true;
  });
  return isStillTrue ? due : deleteDue(store, period);
}
