/** Rebuilds a group's leaves and indexes from its entries. */
import { begun } from '../../support/look-ahead.js';
import { encodeRow, headingReaderFor, RowBuilder } from '../format/block-index.js';
import { Damage, Missing } from '../format/damage.js';
import type { Group, Segment } from '../format/events.js';
import { dataFile, indexFile, leavesFile } from '../format/layout.js';
import { forEachHash, HASH_BYTES, type Hash, LeafRange, leafHash, toBase64 } from '../format/merkle.js';
import type { Archive } from '../reader/archive.js';
import { type Block, blocksOf, forEachEntry, inStoredOrder, isDeletedMeanwhile, readLeaves } from '../reader/blocks.js';
import { keptSegments } from '../reader/catalog.js';
import type { SequenceCheck } from './sequences.js';

export interface GroupReading {
  group: Group;
  kept: Segment[];
  blocks: AsyncIterable<Block>[];
}

/** Starts the reads that `checkGroup` needs. */
export function beginReading(archive: Archive, group: Group): GroupReading {
  const kept = keptSegments(archive, group);
  return { group, kept, blocks: kept.map((segment) => begun(blocksOf(archive, group, segment))) };
}

async function storedLeaves(archive: Archive, { group, kept }: GroupReading): Promise<Buffer | undefined> {
  if (!group.leaves) {
    if (group.segments.length > 1)
      throw new Damage(`the group of entry ${group.first} has several segments, and no leaves`);
    return undefined;
  }
  return readLeaves(archive, group).catch(async (error) => {
    if (error instanceof Missing && (await isDeletedMeanwhile(archive, group, kept))) return undefined;
    throw error;
  });
}

/**
 * Calls `onLeaf` with the group's leaves so far after each one, unless all of it is deleted. Gives how many entries it
 * has read. Throws `Damage`.
 */
export async function checkGroup(
  archive: Archive,
  reading: GroupReading,
  sequences: SequenceCheck,
  onLeaf: (leaves: LeafRange) => void,
): Promise<number> {
  const { group, kept, blocks } = reading;
  if (kept.length === 0) return 0;
  const stored = await storedLeaves(archive, reading);
  const leaves = new LeafRange(group.first);
  const add = (leaf: Hash): void => {
    leaves.add(leaf);
    onLeaf(leaves);
  };
  if (stored) forEachHash(stored, add);
  const isSigned = (leaf: Hash, place: number): boolean => {
    const at = (place - group.first) * HASH_BYTES;
    return stored?.toString('latin1', at, at + HASH_BYTES) === leaf;
  };

  let count = 0;
  let nextPlace = group.first;
  for await (const block of inStoredOrder(blocks)) {
    const { segment, row, first } = block;
    const built = new RowBuilder(group.format);
    const misleads = (): Damage => new Damage(`${indexFile(segment)} misleads about the block of entry ${first}`);
    // Only a deleted segment of the group leaves a hole.
    if (row.count > 0 && (group.leaves ? first < nextPlace : first !== nextPlace)) throw misleads();
    forEachEntry(block, headingReaderFor, (heading, place, start, end) => {
      const leaf = leafHash(block.entries, start, end);
      if (!group.leaves) add(leaf);
      else if (stored && !isSigned(leaf, place))
        throw new Damage(`${dataFile(segment)} has other entries than ${leavesFile(group.leaves)}`);
      built.add(heading);
      sequences.add(heading, place, segment.period);
    });
    const { earliest, latest } = built.content;
    const isWithinTimes = earliest >= (group.earliest ?? -Infinity) && latest <= (group.latest ?? Infinity);
    if (!isWithinTimes || !encodeRow(group.format, built.content, block.stored, row.place).equals(row.encoded))
      throw misleads();
    count += row.count;
    if (row.count > 0) nextPlace = first + row.count;
  }
  // It is short only if `retain` has deleted it meanwhile.
  const isRead = leaves.end === group.first + group.count;
  if (isRead && String(leaves.hashes.map(toBase64)) !== String(group.subtrees))
    throw new Damage(`${dataFile(kept[0] as Segment)} has other entries than the tree that was signed`);
  return count;
}
