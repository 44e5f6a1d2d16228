/** Finds what holds cover. */
import { entryReader } from '../../formats/avro.js';
import { filterFor } from '../../query/filter.js';
import type { Entry } from '../../record/types.js';
import { lookAhead } from '../../support/look-ahead.js';
import { format1Time, type Row } from '../format/block-index.js';
import type { Group, Scope, Segment } from '../format/events.js';
import { endOfExtent } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { type Block, blocksOf, forEachEntry } from '../reader/blocks.js';
import { segmentsOf } from '../reader/catalog.js';
import { IndexFilter } from '../reader/index-filter.js';
import { bytesOfReading, candidateBlocks, matchesIn } from '../reader/search.js';
import type { Hold } from '../state/state.js';

/** A hold that was placed under format 1 goes on keeping what it kept by that format's times. */
function coverTest(scope: Scope, { format }: Pick<Block['group'], 'format'>): (entry: Entry) => boolean {
  const tests = format === 1 ? [filterFor(scope), filterFor(scope, format1Time)] : [filterFor(scope)];
  return (entry) => tests.some((covers) => covers(entry));
}

export async function matchesAny(archive: Archive, scope: Scope): Promise<boolean> {
  for await (const block of candidateBlocks(archive, scope))
    if (matchesIn(block, coverTest(scope, block.group)).length > 0) return true;
  return false;
}

/** For each hold that covers entries of the segment, by its number, how many it covers. */
export async function holdsOn(
  archive: Archive,
  group: Group,
  segment: Segment,
  holds: readonly Hold[],
): Promise<Map<number, number>> {
  const covered = new Map<number, number>();
  const tests = holds
    .map(({ id, scope }) => ({ id, filter: new IndexFilter(scope), covers: coverTest(scope, group) }))
    .filter(({ filter }) => filter.allowsTimes(group));
  if (tests.length === 0) return covered;
  const testsFor = (row: Row): typeof tests => tests.filter(({ filter }) => filter.allowsRow(row, group.format));
  for await (const block of blocksOf(archive, group, segment, { wanted: (row) => testsFor(row).length > 0 })) {
    const ofBlock = testsFor(block.row);
    forEachEntry(block, entryReader, (entry) => {
      for (const { id, covers } of ofBlock) if (covers(entry)) covered.set(id, (covered.get(id) ?? 0) + 1);
    });
  }
  return covered;
}

type Place = { group: Group; segment: Segment };

/** The kept segments from the place `from` on that one of these holds covers. One may come once for each hold. */
export async function* heldSegments(archive: Archive, holds: readonly Hold[], from = 0): AsyncGenerator<Place> {
  if (from > 0) {
    const recent = segmentsOf(archive, (page) => endOfExtent(page) > from);
    const look = async ({ group, segment }: Place): Promise<Place[]> =>
      endOfExtent(group) > from && (await holdsOn(archive, group, segment, holds)).size > 0 ? [{ group, segment }] : [];
    for await (const held of lookAhead(recent, archive.storage.concurrency, look, ({ segment }) =>
      bytesOfReading([segment]),
    ))
      yield* held;
    return;
  }
  for (const { scope } of holds) {
    // A group's segments come in turns, and no longer once the next group has begun.
    let seen = { first: -1, names: new Set<string>() };
    for await (const block of candidateBlocks(archive, scope)) {
      const { group, segment } = block;
      if (seen.first !== group.first) seen = { first: group.first, names: new Set() };
      if (seen.names.has(segment.name) || matchesIn(block, coverTest(scope, group)).length === 0) continue;
      seen.names.add(segment.name);
      yield { group, segment };
    }
  }
}
