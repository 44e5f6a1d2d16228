import { entryReader } from '../../formats/avro.js';
import { Duplicates } from '../../query/duplicates.js';
import { type Criteria, filterFor } from '../../query/filter.js';
import type { Entry } from '../../record/types.js';
import { begun, lookAhead } from '../../support/look-ahead.js';
import { type Heading, headingReaderFor } from '../format/block-index.js';
import { Damage } from '../format/damage.js';
import type { Group, Segment } from '../format/events.js';
import { packFile } from '../format/layout.js';
import { groupsIn, type PageReference, type PeriodOnPage } from '../format/pages.js';
import { overlaps } from '../state/ranges.js';
import { deletedIn, isDeleted, type State } from '../state/state.js';
import type { Archive } from './archive.js';
import { type Block, blocksOf, forEachEntry, inStoredOrder, readIndex, WINDOW_BYTES } from './blocks.js';
import { hasKeptSegments, keptSegments, latestGroups, notesOn, pagesOfNotes } from './catalog.js';
import { IndexFilter } from './index-filter.js';

const ENTRIES_AT_ONCE = 200;

export interface Found {
  place: number;
  /** Absent members are null, as Avro has them. */
  entry: Entry;
  leaf: Buffer;
  group: Group;
  segment: Segment;
}

/** The segments of one group that may have a match, each with its index if a pack had that. */
interface Candidates {
  group: Group;
  segments: { segment: Segment; index?: Buffer | undefined }[];
}

/** A pack has the keys of all its segments, so it is deleted with the first of them. */
export const isPackKept = (state: State, page: PageReference, { period, pack }: PeriodOnPage): boolean =>
  pack !== undefined && !overlaps(deletedIn(state, period), page.first, page.first + page.count);

/** A pack only saves reads, so the indexes themselves serve if it is missing or damaged. */
async function readPack(archive: Archive, page: PageReference, member: PeriodOnPage): Promise<Buffer | undefined> {
  if (!isPackKept(archive.state, page, member)) return undefined;
  return archive.files.readHashed(packFile(page.first, member.period), member.pack as string).catch((error) => {
    if (!(error instanceof Damage)) throw error;
    return undefined;
  });
}

async function candidatesOn(archive: Archive, page: PageReference, filter: IndexFilter): Promise<Candidates[]> {
  // By period, the part of the pack that is left, or `undefined` where there is no pack.
  const packs = new Map<string, Buffer | undefined>();
  for (const member of page.periods.filter((it) => !isDeleted(archive.state, page, it))) {
    const pack = await readPack(archive, page, member);
    if (!pack || filter.allowsKeys(pack, page.format)) packs.set(member.period, pack);
  }
  if (packs.size === 0) return [];
  return groupsIn(await notesOn(archive, page)).map((group) => {
    const segments: Candidates['segments'] = [];
    for (const segment of keptSegments(archive, group).filter(({ period }) => packs.has(period))) {
      const pack = packs.get(segment.period);
      const index = pack?.subarray(0, segment.indexBytes);
      packs.set(segment.period, pack?.subarray(segment.indexBytes));
      if (!index || filter.allowsKeys(index, group.format)) segments.push({ segment, index });
    }
    return { group, segments };
  });
}

async function* candidatesIn(archive: Archive, filter: IndexFilter): AsyncGenerator<Candidates> {
  const whole = (group: Group): Candidates => ({
    group,
    segments: keptSegments(archive, group).map((segment) => ({ segment })),
  });
  const read = async (page: PageReference): Promise<Candidates[]> =>
    filter.hasKeysFor(page.format)
      ? candidatesOn(archive, page, filter)
      : groupsIn(await notesOn(archive, page)).map(whole);
  const isWorthReading = ({ group, segments }: Candidates): boolean => segments.length > 0 && filter.allowsTimes(group);
  const pages = pagesOfNotes(archive, (page) => hasKeptSegments(archive, page) && filter.allowsTimes(page));
  for await (const candidates of lookAhead(pages, archive.storage.concurrency / 2, read))
    yield* candidates.filter(isWorthReading);
  yield* latestGroups(archive).map(whole).filter(isWorthReading);
}

/**
 * The blocks that the index cannot rule out, in stored order. With `onDamage`, it tells of a damaged segment and goes
 * on with the others. Otherwise it throws `Damage`.
 */
export async function* candidateBlocks(
  archive: Archive,
  criteria: Criteria,
  onDamage?: (damage: Damage) => void,
): AsyncGenerator<Block> {
  const filter = new IndexFilter(criteria);
  async function* read(group: Group, { segment, index }: Candidates['segments'][number]): AsyncGenerator<Block> {
    try {
      // If the index is missing, `blocksOf` finds out why.
      index ??= await readIndex(archive, group, segment).catch(() => undefined);
      if (index && !filter.allowsKeys(index, group.format)) return;
      yield* blocksOf(archive, group, segment, { index, wanted: (row) => filter.allowsRow(row, group.format) });
    } catch (error) {
      if (!onDamage || !(error instanceof Damage)) throw error;
      onDamage(error);
    }
  }
  const start = ({ group, segments }: Candidates): AsyncIterable<Block>[] =>
    segments.map((it) => begun(read(group, it)));
  const bytesOf = ({ segments }: Candidates): number => bytesOfReading(segments.map(({ segment }) => segment));
  for await (const segments of lookAhead(candidatesIn(archive, filter), archive.storage.concurrency, start, bytesOf))
    yield* inStoredOrder(segments);
}

/** About the memory that it takes to have begun reading these segments. */
export const bytesOfReading = (segments: readonly Segment[]): number =>
  segments.reduce((sum, { bytes, indexBytes }) => sum + indexBytes + 8 * Math.min(bytes, WINDOW_BYTES), 0);

/** Whether an entry matches. It asks the heading first, which costs a fifth of the whole entry. */
export interface Matcher {
  heading(heading: Heading): boolean;
  entry(entry: Entry): boolean;
}

export function matcherFor(criteria: Criteria): Matcher {
  const { id, trace, session, fact, since, until } = criteria;
  const heading = filterFor({ id, trace, session, fact, since, until }) as Matcher['heading'];
  return { heading, entry: filterFor(criteria) };
}

/** The matches in a block, a few at a time, so that they are garbage before a collection has to move them. */
export function* matchesIn(block: Block, matcher: Matcher): Generator<Found[]> {
  const { group, segment, entries, schema } = block;
  const candidates: { place: number; start: number; end: number }[] = [];
  forEachEntry(block, headingReaderFor, (heading, place, start, end) => {
    if (matcher.heading(heading)) candidates.push({ place, start, end });
  });
  const read = entryReader(schema);
  const decode = ({ place, start, end }: (typeof candidates)[number]): Found => {
    try {
      return { place, entry: read(entries, start).value, leaf: entries.subarray(start, end), group, segment };
    } catch {
      throw new Damage(`entry ${place} does not fit the schema`);
    }
  };
  for (let at = 0; at < candidates.length; at += ENTRIES_AT_ONCE) {
    const found = candidates
      .slice(at, at + ENTRIES_AT_ONCE)
      .map(decode)
      .filter(({ entry }) => matcher.entry(entry));
    if (found.length > 0) yield found;
  }
}

/** The matching entries in stored order, duplicates included. `onDamage` is as for `candidateBlocks`. */
export async function* search(
  archive: Archive,
  criteria: Criteria,
  onDamage?: (damage: Damage) => void,
): AsyncGenerator<Found[]> {
  const matcher = matcherFor(criteria);
  for await (const block of candidateBlocks(archive, criteria, onDamage)) yield* matchesIn(block, matcher);
}

/** As `search`, with only the first of the entries that are one record. */
export async function* searchDistinct(archive: Archive, criteria: Criteria): AsyncGenerator<Found[]> {
  const duplicates = new Duplicates();
  try {
    for await (const found of search(archive, criteria)) yield found.filter(({ entry }) => !duplicates.isRepeat(entry));
  } finally {
    duplicates.close();
  }
}
