/** Copies the notes of the ledger's tail into pages, and commits a summary, so that readers can start from there. */
import { lookAhead } from '../../support/look-ahead.js';
import { type Checkpoint, sha256 } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import { packFile, pageFile, summaryFile } from '../format/layout.js';
import {
  endOfExtent,
  groupsIn,
  PAGE_LENGTH,
  type Page,
  type PageReference,
  type PeriodOnPage,
  pageOfNotes,
  pageOfPages,
} from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { readIndex } from '../reader/blocks.js';
import { isDeleted, ledgerStateOf } from '../state/state.js';
import type { Summary } from '../state/summary.js';
import type { LedgerWriter } from './ledger-writer.js';
import { segmentLock } from './object-locks.js';

/** Larger indexes are few enough to be read one by one. */
const LARGEST_PACK_BYTES = 8 * 2 ** 20;

/** Gives the hash of the pack, or `undefined` if there is to be none. */
async function writePack(
  archive: Archive,
  notes: Checkpoint[],
  first: number,
  member: PeriodOnPage,
): Promise<string | undefined> {
  const { state, storage } = archive;
  const segments = groupsIn(notes).flatMap((group) =>
    group.segments.filter(({ period }) => period === member.period).map((segment) => ({ group, segment })),
  );
  const bytes = segments.reduce((sum, { segment }) => sum + segment.indexBytes, 0);
  if (bytes > LARGEST_PACK_BYTES || segments.some(({ group, segment }) => isDeleted(state, group, segment)))
    return undefined;
  const indexes: Buffer[] = [];
  try {
    for await (const index of lookAhead(segments, storage.concurrency, (it) =>
      readIndex(archive, it.group, it.segment),
    ))
      indexes.push(index);
  } catch (error) {
    // It is for `verify` to tell of damage. The ledger must go on being summarised.
    if (error instanceof Damage) return undefined;
    throw error;
  }
  const pack = Buffer.concat(indexes);
  await storage.put(
    packFile(first, member.period),
    pack,
    segmentLock(state.policy, [member.period], Date.parse(member.storedAt)),
  );
  return sha256(pack);
}

/** Gives the archive's pages with those that its tail fills, once they are stored. */
async function writePages(writer: LedgerWriter, archive: Archive): Promise<PageReference[]> {
  const pages = [...archive.pages];
  const add = async ({ bytes, reference }: Page): Promise<void> => {
    await archive.storage.put(pageFile(reference), bytes, await writer.ledgerLock());
    pages.push(reference);
    const sameLevel = pages.filter(({ level }) => level === reference.level);
    if (sameLevel.length === PAGE_LENGTH) await add(pageOfPages(pages.splice(-PAGE_LENGTH)));
  };
  for (let at = 0; at + PAGE_LENGTH <= archive.tail.length; at += PAGE_LENGTH) {
    const notes = archive.tail.slice(at, at + PAGE_LENGTH);
    const last = pages.at(-1);
    const page = pageOfNotes(notes, last ? endOfExtent(last) : 0);
    const { first, periods } = page.reference;
    for (const member of periods) member.pack = await writePack(archive, notes, first, member);
    await add(page);
  }
  return pages;
}

export const needsSummary = ({ tail }: Archive): boolean => tail.length >= PAGE_LENGTH;

export async function summarize(writer: LedgerWriter): Promise<void> {
  // The pages stay right whatever other writers add, so only the summary is made again for each attempt.
  let pages: PageReference[] | undefined;
  const firstUnpaged = writer.archive.tail[0]?.ledger;
  await writer.change(async () => {
    if (writer.archive.tail[0]?.ledger !== firstUnpaged || !needsSummary(writer.archive)) return;
    await writer.seal();
    pages ??= await writePages(writer, writer.archive);
    const { state, tail } = writer.archive.withPages(pages);
    const summary: Summary = { state: ledgerStateOf(state), pages, tail: tail.map(({ note }) => note) };
    const bytes = Buffer.from(JSON.stringify(summary));
    const hash = sha256(bytes);
    await writer.storage.put(summaryFile(state.notes, hash), bytes, await writer.ledgerLock());
    await writer.record({ type: 'summary', hash });
    if (writer.archive.tail[0]?.ledger === firstUnpaged) writer.adoptPages(pages);
  });
}
