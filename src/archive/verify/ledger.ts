/** The checks on a ledger that a reader, which starts from the latest summary, does not make. */
import { isDeepStrictEqual } from 'node:util';
import { type Checkpoint, sha256 } from '../format/checkpoint.js';
import { Damage, Missing } from '../format/damage.js';
import type { EventOf } from '../format/events.js';
import { noteFile, packFile, pageFile, summaryFile } from '../format/layout.js';
import { type Extent, endOfExtent, groupsIn, type PageReference, pageOfNotes, pageOfPages } from '../format/pages.js';
import { endOf } from '../format/period.js';
import type { Archive } from '../reader/archive.js';
import { groupsOf, notesOn, pagesOf, pagesOn } from '../reader/catalog.js';
import { readSummary } from '../reader/load.js';
import { isPackKept } from '../reader/search.js';
import { DAY_MS } from '../state/clock.js';
import { overlaps, withRanges } from '../state/ranges.js';
import { isDeleted, type LedgerState, ledgerStateOf, type State, storedTime } from '../state/state.js';

const asJson = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

/** It compares them as a summary stores them. */
export const hasLedgerState = (state: State, stated: LedgerState): boolean =>
  isDeepStrictEqual(asJson(ledgerStateOf(state)), asJson(stated));

/** Gives false if its own file has gone, as Object Lock allows once a page has the note. Throws `Damage`. */
export async function checkNoteFile(archive: Archive, { ledger, note }: Checkpoint): Promise<boolean> {
  try {
    await archive.files.read(noteFile(ledger), ({ bytes }) =>
      bytes.toString() === note ? undefined : 'is changed or forged',
    );
    return true;
  } catch (error) {
    const isOnPage = ledger < (archive.tail[0]?.ledger ?? 0);
    if (error instanceof Missing && archive.storage.lock && isOnPage) return false;
    throw error;
  }
}

/** `before` is what the notes before the summary add up to. Throws `Damage`. */
export async function checkSummary(archive: Archive, before: State, { hash }: EventOf<'summary'>): Promise<void> {
  const { state } = await readSummary(archive.files, before.notes, hash);
  if (!hasLedgerState(before, state))
    throw new Damage(`${summaryFile(before.notes, hash)} misleads about the notes before it`);
}

/** `before` is the state before the receipt. Throws `Damage`. */
export async function checkReceipt(
  archive: Archive,
  before: State,
  event: EventOf<'delete'>,
  time: string,
): Promise<void> {
  const name = noteFile(before.notes);
  if (Date.parse(time) > Date.now() + DAY_MS)
    throw new Damage(`${name} is a receipt dated ${time}, which is in the future`);
  const ranges = withRanges([], event.ranges);
  const isNamed = (extent: Extent): boolean =>
    overlaps(ranges, extent.first, endOfExtent(extent)) && !isDeleted(before, extent, event);
  const { minimum } = before.policy;
  for await (const group of groupsOf(archive, isNamed)) {
    const segment = isNamed(group) && group.segments.find(({ period }) => period === event.period);
    if (segment && Date.parse(time) < endOf(minimum, storedTime(before, group.first, segment)))
      throw new Damage(`${name} is a receipt for a deletion before the minimum of ${minimum}`);
  }
}

async function checkPacks(archive: Archive, page: PageReference, notes: Checkpoint[]): Promise<void> {
  for (const member of page.periods.filter((it) => isPackKept(archive.state, page, it))) {
    const name = packFile(page.first, member.period);
    let rest = await archive.files.readHashed(name, member.pack as string).catch((error) => {
      // It only saves reads, and its lock ends with that of its oldest segment.
      if (error instanceof Missing) return undefined;
      throw error;
    });
    for (const segment of groupsIn(notes).flatMap(({ segments }) => segments)) {
      if (!rest || segment.period !== member.period) continue;
      if (sha256(rest.subarray(0, segment.indexBytes)) !== segment.indexHash)
        throw new Damage(`${name} misleads about the index of ${segment.name}`);
      rest = rest.subarray(segment.indexBytes);
    }
  }
}

/** A query passes over a page by its reference, so each must say what its page holds. `report` gets each `Damage`. */
export async function checkPages(archive: Archive, report: (error: unknown) => void): Promise<void> {
  let first = 0;
  for await (const page of pagesOf(archive)) {
    const notes = page.level === 1 ? await notesOn(archive, page) : undefined;
    const { reference } = notes ? pageOfNotes(notes, first) : pageOfPages(await pagesOn(archive, page));
    const periods = page.periods.map(({ period, storedAt }) => ({ period, storedAt }));
    if (!isDeepStrictEqual({ ...page, periods }, asJson(reference)))
      report(new Damage(`the latest summary misleads about ${pageFile(page)}`));
    if (!notes) continue;
    await checkPacks(archive, page, notes).catch(report);
    first = endOfExtent(reference);
  }
}
