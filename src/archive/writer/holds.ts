/** Finds what holds cover. */
import { filterFor } from '../../query/filter.js';
import { lookAhead } from '../../support/look-ahead.js';
import { format1Time, type Heading, headingReaderFor, type Row } from '../format/block-index.js';
import type { Group, Scope, Segment } from '../format/events.js';
import { endOfExtent } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { type Block, blocksOf, forEachEntry } from '../reader/blocks.js';
import { segmentsOf } from '../reader/catalog.js';
import { IndexFilter } from '../reader/index-filter.js';
import { bytesOfReading, candidateBlocks } from '../reader/search.js';
import type { Hold } from '../state/state.js';

/** A hold that was placed under format 1 goes on keeping what it kept by that format's times. */
function coverTest(scope: Scope, { format }: Group): (heading: Heading) => boolean {
  const tests = format === 1 ? [filterFor(scope), filterFor(scope, format1Time)] : [filterFor(scope)];
  // A scope names nothing that a heading lacks.
  return (heading) => (tests as ((it: Heading) => boolean)[]).some((covers) => covers(heading));
}

function coversAny(scope: Scope, block: Block): boolean {
  const covers = coverTest(scope, block.group);
  let isCovered = false;
  forEachEntry(block, headingReaderFor, (heading) => {
    isCovered ||= covers(heading);
  });
  return isCovered;
}

export async function matchesAny(archive: Archive, scope: Scope): Promise<boolean> {
  for await (const block of candidateBlocks(archive, scope)) if (coversAny(scope, block)) return true;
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
    forEachEntry(block, headingReaderFor, (heading) => {
      for (const { id, covers } of ofBlock) if (covers(heading)) covered.set(id, (covered.get(id) ?? 0) + 1);
    });
  }
  return covered;
}

type SegmentInGroup = { group: Group; segment: Segment };

/** The kept segments from the place `from` on that one of these holds covers. One may come once for each hold. */
export async function* heldSegments(
  archive: Archive,
  holds: readonly Hold[],
  from = 0,
): AsyncGenerator<SegmentInGroup> {
  if (from > 0) {
    const recent = segmentsOf(archive, (page) => endOfExtent(page) > from);
    const look = async ({ group, segment }: SegmentInGroup): Promise<SegmentInGroup[]> =>
      endOfExtent(group) > from && (await holdsOn(archive, group, segment, holds)).size > 0 ? [{ group, segment }] : [];
    for await (const held of lookAhead(recent, archive.storage.concurrency, look, ({ segment }) =>
      bytesOfReading([segment]),
    ))
      yield* held;
    return;
  }
  for (const { scope } of holds) {
    // The blocks of a group's segments are interleaved, so it remembers which of the current group it has given.
    let seen = { first: -1, names: new Set<string>() };
    for await (const block of candidateBlocks(archive, scope)) {
      const { group, segment } = block;
      if (seen.first !== group.first) seen = { first: group.first, names: new Set() };
      if (seen.names.has(segment.name) || !coversAny(scope, block)) continue;
      seen.names.add(segment.name);
      yield { group, segment };
    }
  }
}
