/** Walks an archive's pages, notes and groups in order. It holds one page of each level at a time. */
import { parseJson } from '../../record/json.js';
import { lookAhead } from '../../support/look-ahead.js';
import { type Checkpoint, parseCheckpoint } from '../format/checkpoint.js';
import type { Group, Segment } from '../format/events.js';
import { pageFile } from '../format/layout.js';
import { groupsIn, noteCountOf, type PageReference } from '../format/pages.js';
import { isDeleted } from '../state/state.js';
import type { Archive } from './archive.js';

type PageTest = (page: PageReference) => boolean;

async function readPage<Item>(archive: Archive, page: PageReference): Promise<Item[]> {
  return parseJson((await archive.files.readHashed(pageFile(page), page.hash)).toString()) as Item[];
}

export const pagesOn = (archive: Archive, page: PageReference): Promise<PageReference[]> => readPage(archive, page);

export async function notesOn(archive: Archive, page: PageReference): Promise<Checkpoint[]> {
  return (await readPage<string>(archive, page)).map((note) => parseCheckpoint(note, pageFile(page)));
}

/** The pages of every level that are `wanted`, each before those that it lists. It opens no page that is not. */
export async function* pagesOf(
  archive: Archive,
  wanted: PageTest = () => true,
  pages = archive.pages,
): AsyncGenerator<PageReference> {
  for (const page of pages) {
    if (!wanted(page)) continue;
    yield page;
    if (page.level > 1) yield* pagesOf(archive, wanted, await pagesOn(archive, page));
  }
}

export async function* pagesOfNotes(archive: Archive, wanted?: PageTest): AsyncGenerator<PageReference> {
  for await (const page of pagesOf(archive, wanted)) if (page.level === 1) yield page;
}

/** The notes from a number on. */
export async function* notesOf(archive: Archive, from = 0): AsyncGenerator<Checkpoint> {
  const pages = pagesOfNotes(archive, (page) => page.fromNote + noteCountOf(page) > from);
  for await (const notes of lookAhead(pages, 2, (page) => notesOn(archive, page)))
    yield* notes.filter(({ ledger }) => ledger >= from);
  yield* archive.tail.filter(({ ledger }) => ledger >= from);
}

export async function noteAt(archive: Archive, number: number): Promise<Checkpoint | undefined> {
  const inTail = archive.tail.find(({ ledger }) => ledger === number);
  if (inTail) return inTail;
  for await (const page of pagesOfNotes(
    archive,
    (it) => it.fromNote <= number && number < it.fromNote + noteCountOf(it),
  ))
    return (await notesOn(archive, page))[number - page.fromNote];
  return undefined;
}

/** The groups that are on no page yet, with the open one. */
export const latestGroups = ({ tail, state }: Archive): Group[] => [
  ...groupsIn(tail),
  ...(state.open ? [state.open] : []),
];

/** The groups on the pages that are `wanted`, and then the latest. Some may be deleted, whole or in part. */
export async function* groupsOf(archive: Archive, wanted?: PageTest): AsyncGenerator<Group> {
  for await (const page of pagesOfNotes(archive, wanted)) yield* groupsIn(await notesOn(archive, page));
  yield* latestGroups(archive);
}

export const keptSegments = ({ state }: Archive, group: Group): Segment[] =>
  group.segments.filter((segment) => !isDeleted(state, group, segment));

export const hasKeptSegments = ({ state }: Archive, page: PageReference): boolean =>
  page.periods.some((period) => !isDeleted(state, page, period));

/** Each segment that has no receipt, on the pages that are `wanted`. */
export async function* segmentsOf(
  archive: Archive,
  wanted: PageTest = () => true,
): AsyncGenerator<{ group: Group; segment: Segment }> {
  for await (const group of groupsOf(archive, (page) => hasKeptSegments(archive, page) && wanted(page)))
    for (const segment of keptSegments(archive, group)) yield { group, segment };
}
