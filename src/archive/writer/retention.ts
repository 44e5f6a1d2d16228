/** Deletes what is due. A segment's files are removed only after its receipt is committed. */
import { isDiskFull } from '../../support/files.js';
import { forEachAtOnce } from '../../support/look-ahead.js';
import { endOfExtent } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { pagesOfNotes } from '../reader/catalog.js';
import { type Inventoried, inventory } from '../reader/inventory.js';
import { DAY_MS } from '../state/clock.js';
import { type Range, withRanges } from '../state/ranges.js';
import { isDeleted } from '../state/state.js';
import { type Due, dueSegments } from './due.js';
import type { LedgerWriter } from './ledger-writer.js';
import { segmentLock } from './object-locks.js';
import { lengthOf, withRetention } from './periods.js';
import { agreedTime } from './time.js';

const SEGMENTS_ON_RECEIPT = 256;

/** Lets `work` write notes on a volume that is full. */
export async function withReservedSpace<Result>(writer: LedgerWriter, work: () => Promise<Result>): Promise<Result> {
  const { folder } = writer.storage;
  try {
    return await work();
  } catch (error) {
    if (!folder || !isDiskFull(error)) throw error;
    await folder.releaseSpace();
    return await work();
  } finally {
    await folder?.reserveSpace();
  }
}

/**
 * Removes the files from a place on that have a receipt, and any upload that was never committed and whose period
 * has ended. Gives how many files Object Lock still keeps; a later sweep removes those.
 */
export async function sweep(archive: Archive, from = 0, olderThan?: string): Promise<number> {
  const { storage, state } = archive;
  const end = Math.max(0, ...Object.values(state.deleted).map((ranges) => ranges.at(-1)?.[1] ?? 0));
  if (end === 0) return 0;
  const now = storage.folder ? 0 : await storage.now();
  const policy = withRetention(state.policy, olderThan);
  const isAbandoned = ({ status, period, versions }: Inventoried): boolean => {
    const writtenAt = versions.at(-1)?.writtenAt ?? Infinity;
    if (status !== 'unsigned' || now - writtenAt < DAY_MS || lengthOf(policy, period) === null) return false;
    return segmentLock(policy, [period], writtenAt) <= now;
  };
  async function* unwanted(): AsyncGenerator<Inventoried> {
    for await (const file of inventory(archive, from)) {
      if (file.place >= end && Number.isFinite(file.place)) return;
      if (file.status === 'deleted' || isAbandoned(file)) yield file;
    }
  }
  let locked = 0;
  await forEachAtOnce(unwanted(), storage.concurrency, async ({ name, status }) => {
    if (await storage.remove(name)) return;
    // The command that released a hold may have been interrupted before it had lifted it.
    if (status === 'deleted') await storage.lock?.setHold(name, false);
    if (!(await storage.remove(name))) locked++;
  });
  return locked;
}

/** Gives false if a hold or a policy has come since `seen`. */
function signReceipt(writer: LedgerWriter, seen: Archive, all: Due[], olderThan: string | undefined): Promise<boolean> {
  return writer.change(async () => {
    const { state } = writer.archive;
    if (state.lastRule !== seen.state.lastRule) return false;
    const doomed = all.filter(({ holds, group, segment }) => holds.size === 0 && !isDeleted(state, group, segment));
    const period = doomed[0]?.segment.period;
    if (period === undefined) return true;
    await writer.record({
      type: 'delete',
      period,
      ranges: withRanges(
        [],
        doomed.map(({ clearFrom, group }): Range => [clearFrom, endOfExtent(group)]),
      ),
      count: doomed.reduce((sum, { segment }) => sum + segment.count, 0),
      olderThan: lengthOf(withRetention(state.policy, olderThan), period) as string,
    });
    return true;
  });
}

/** Seals the open group if some of it is due, and gives the time to judge by. */
async function prepare(writer: LedgerWriter, olderThan: string | undefined): Promise<number> {
  const { state } = writer.archive;
  const clock = await writer.clock();
  const now = await agreedTime(writer.archive, await writer.storage.now());
  const policy = withRetention(state.policy, olderThan);
  const isOpenDue = state.open?.segments.some(
    ({ period, storedAt }) =>
      lengthOf(policy, period) !== null && segmentLock(policy, [period], Date.parse(storedAt)) <= now,
  );
  // A jump of the clock is believed in time only if it is on record, and only a note corrects a date in the future.
  const isAhead = (time: string): boolean => !clock.doubt && Date.parse(time) > Date.parse(clock.time) + DAY_MS;
  const hasDateAhead = [state.lastStoredAt, ...(state.open?.segments.map(({ storedAt }) => storedAt) ?? [])].some(
    isAhead,
  );
  if (clock.doubt?.since !== state.clock.doubt?.since || hasDateAhead) await writer.record({ type: 'tick' });
  else if (isOpenDue) await writer.seal();
  return hasDateAhead ? agreedTime(writer.archive, await writer.storage.now()) : now;
}

/**
 * Deletes what is due and not held, and tells `report` of all that was due. Gives how many files a lock still keeps.
 * The search for held entries holds up no writer, so it starts again if a hold or a policy has come meanwhile.
 */
export async function deleteDue(
  writer: LedgerWriter,
  olderThan: string | undefined,
  report: (due: Due[]) => unknown,
): Promise<number> {
  const now = await writer.change(() => prepare(writer, olderThan));
  const seen = writer.archive;
  let waiting: Due[] = [];
  let firstDeleted = Infinity;
  const deleteWaiting = async (): Promise<boolean> => {
    if (waiting.length > 0 && !(await signReceipt(writer, seen, waiting, olderThan))) return false;
    for (const { holds, segment } of waiting)
      if (holds.size === 0) firstDeleted = Math.min(firstDeleted, Number.parseInt(segment.name, 10));
    await report(waiting);
    waiting = [];
    return true;
  };
  let isStillTrue = true;
  for await (const due of dueSegments(seen, { now, olderThan })) {
    if (due.group === seen.state.open) continue;
    const isFull =
      waiting.length === SEGMENTS_ON_RECEIPT || waiting.some(({ segment }) => segment.period !== due.segment.period);
    if (isFull) isStillTrue = await deleteWaiting();
    if (!isStillTrue) break;
    waiting.push(due);
  }
  isStillTrue &&= await deleteWaiting();
  const locked =
    firstDeleted === Infinity ? 0 : await sweep(writer.archive, await startOfPage(writer.archive, firstDeleted));
  return isStillTrue ? locked : locked + (await deleteDue(writer, olderThan, report));
}

/** A page's pack has the name of its first place. */
async function startOfPage(archive: Archive, place: number): Promise<number> {
  for await (const page of pagesOfNotes(archive, (it) => it.first <= place && place < endOfExtent(it)))
    return page.first;
  return place;
}
