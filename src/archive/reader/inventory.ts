/** Holds the files that lie among the segments against those that the ledger names. */
import type { Group } from '../format/events.js';
import { dataFile, indexFile, leavesFile, packFile, padded, parseSegmentFile, SEGMENTS } from '../format/layout.js';
import { endOfExtent, groupsIn, PAGE_LENGTH } from '../format/pages.js';
import { isDeleted } from '../state/state.js';
import type { Listed } from '../storage/storage.js';
import type { Archive } from './archive.js';
import { keptSegments, latestGroups, notesOn, pagesOfNotes } from './catalog.js';
import { isPackKept } from './search.js';

/** A writer gives an upload up once this many notes have come after it, so a name's place is near its group's. */
export const MOST_NOTES_DURING_UPLOAD = PAGE_LENGTH;

export interface Inventoried extends Listed {
  place: number;
  period: string;
  status: 'kept' | 'deleted' | 'unsigned';
}

interface Named {
  first: number;
  isGroup: boolean;
  /** Each file, and whether it is kept. */
  files: [name: string, isKept: boolean][];
}

export function filesOfGroup(archive: Archive, group: Group): Named['files'] {
  const files = group.segments.flatMap((segment): Named['files'] => {
    const isKept = !isDeleted(archive.state, group, segment);
    return [
      [dataFile(segment), isKept],
      [indexFile(segment), isKept],
    ];
  });
  if (group.leaves) files.push([leavesFile(group.leaves), keptSegments(archive, group).length > 0]);
  return files;
}

async function* namedFrom(archive: Archive, place: () => number): AsyncGenerator<Named> {
  const named = (group: Group): Named => ({ first: group.first, isGroup: true, files: filesOfGroup(archive, group) });
  for await (const page of pagesOfNotes(archive, (it) => endOfExtent(it) > place())) {
    const files = page.periods
      .filter(({ pack }) => pack !== undefined)
      .map((member): [string, boolean] => [
        packFile(page.first, member.period),
        isPackKept(archive.state, page, member),
      ]);
    yield { first: page.first, isGroup: false, files };
    yield* groupsIn(await notesOn(archive, page)).map(named);
  }
  yield* latestGroups(archive).map(named);
}

/** The files whose names have a place from `from` on, in order. Its memory does not grow with their number. */
export async function* inventory(archive: Archive, from = 0): AsyncGenerator<Inventoried> {
  let place = from;
  const upcoming = namedFrom(archive, () => place);
  const near: Named[] = [];
  const isKept = new Map<string, boolean>();
  let groups = 0;
  for await (const listed of archive.storage.list(SEGMENTS, from > 0 ? SEGMENTS + padded(from) : undefined)) {
    const parsed = parseSegmentFile(listed.name);
    if (!parsed) continue;
    if (Number.isFinite(parsed.place)) place = parsed.place;
    for (;;) {
      while (near[0] && near[0].first < place) {
        const passed = near.shift() as Named;
        for (const [name] of passed.files) isKept.delete(name);
        if (passed.isGroup) groups--;
      }
      const next = groups > MOST_NOTES_DURING_UPLOAD ? undefined : (await upcoming.next()).value;
      if (!next) break;
      near.push(next);
      for (const [name, kept] of next.files) isKept.set(name, kept);
      if (next.isGroup) groups++;
    }
    const kept = isKept.get(listed.name);
    yield { ...listed, ...parsed, status: kept === undefined ? 'unsigned' : kept ? 'kept' : 'deleted' };
  }
}
