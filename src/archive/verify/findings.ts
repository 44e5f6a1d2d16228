/** What the sessions' sequences show. That is about what reached the archive, and not about the archive. */
import { projectRecord } from '../../../processors/projection/record.js';
import { hashNumber, type Likeness, likenessOf, sessionOwnerOf } from '../../record/sequence.js';
import type { Entry } from '../../record/types.js';
import { type Heading, headingReaderFor } from '../format/block-index.js';
import type { Extent } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { blocksOf, forEachEntry } from '../reader/blocks.js';
import { segmentsOf } from '../reader/catalog.js';
import { search } from '../reader/search.js';
import { overlaps } from '../state/ranges.js';
import { deletedIn } from '../state/state.js';
import { type DeletionTest, type FindingKind, type Findings, SequenceCheck } from './sequences.js';

export type NamedFindings = Record<FindingKind, { count: number; examples: Heading[] }>;

export const FINDING_KINDS: readonly FindingKind[] = ['gaps', 'conflicts', 'duplicates'];

export function deletionsIn({ state }: Archive): DeletionTest {
  return (period, from, to) => overlaps(deletedIn(state, period), from, to);
}

/** A record that projection refuses is like no other but itself. */
function storedLikeness({ id, record }: Entry): Likeness {
  try {
    return likenessOf({ id, record: projectRecord(record) });
  } catch {
    return { id: hashNumber(id), content: hashNumber(id), key: 0 };
  }
}

type Session = { session: string; owner: string | undefined };

/**
 * Reads the entries of these sessions, or all, and tells true conflicts from records that pipelines have keyed with
 * different keys.
 */
export async function compareRecords(archive: Archive, sessions?: readonly Session[]): Promise<Findings> {
  const sequences = new SequenceCheck(archive.size, 'records');
  try {
    for (const chosen of sessions ?? [undefined]) {
      for await (const found of search(archive, { session: chosen?.session })) {
        for (const { entry, place, segment } of found) {
          if (chosen && sessionOwnerOf(entry) !== chosen.owner) continue;
          sequences.add(entry, place, segment.period, storedLikeness(entry));
        }
      }
    }
    return sequences.findings(deletionsIn(archive));
  } finally {
    sequences.close();
  }
}

async function headingsAt(archive: Archive, places: number[]): Promise<Heading[]> {
  const headings: Heading[] = [];
  const covers = ({ first, count }: Pick<Extent, 'first' | 'count'>): boolean =>
    places.some((place) => first <= place && place < first + count);
  for await (const { group, segment } of segmentsOf(archive, covers)) {
    if (!covers(group)) continue;
    const wanted = ({ place, count }: { place: number; count: number }): boolean =>
      covers({ first: group.first + place, count });
    for await (const block of blocksOf(archive, group, segment, { wanted }))
      forEachEntry(block, headingReaderFor, (heading, place) => places.includes(place) && headings.push(heading));
  }
  return headings;
}

/** The counts of `counted`, with the entries at the places of `shown` as examples. */
export async function withExamples(
  archive: Archive,
  counted: Findings | NamedFindings,
  shown: Findings | undefined,
): Promise<NamedFindings> {
  const findings = {} as NamedFindings;
  for (const kind of FINDING_KINDS)
    findings[kind] = { count: counted[kind].count, examples: await headingsAt(archive, shown?.[kind].places ?? []) };
  return findings;
}
