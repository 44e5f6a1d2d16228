import type { Criteria } from '../../query/filter.js';
import { sessionOwnerOf } from '../../record/sequence.js';
import { cutId } from '../../record/text.js';
import type { InterceptionRecord } from '../../record/types.js';
import { headingReaderFor } from '../format/block-index.js';
import { VERSION } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Group } from '../format/events.js';
import { cover, forEachHash, type Hash, LeafRange, leafHash, pathOf, rootOf, toBase64 } from '../format/merkle.js';
import { type Extent, endOfExtent, type PageReference } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { blocksOf, forEachEntry, readLeaves } from '../reader/blocks.js';
import { groupsOf } from '../reader/catalog.js';
import { searchDistinct } from '../reader/search.js';
import { overlaps, type Range } from '../state/ranges.js';
import { scopeText } from '../wording.js';
import { type Completeness, completenessOf } from './completeness.js';
import { type Bundle, FORMAT } from './schema.js';

const MOST_ENTRIES = 100_000;

/** These facts say whose session is meant. Any other filter takes a part of it. */
const isOwnerFact = (pair: string): boolean => /^(tenant|sender)=/.test(pair);

function asksForWholeSession({ session, fact = [], ...others }: Criteria): boolean {
  return session !== undefined && fact.every(isOwnerFact) && scopeText(others) === '';
}

async function addLeaves(archive: Archive, group: Group, tree: LeafRange): Promise<void> {
  if (group.leaves) return forEachHash(await readLeaves(archive, group), (leaf) => tree.add(leaf));
  for (const segment of group.segments) {
    for await (const block of blocksOf(archive, group, segment))
      forEachEntry(block, headingReaderFor, (_, __, start, end) => tree.add(leafHash(block.entries, start, end)));
  }
}

/** The inclusion proof of each of these places, which are in order. It reads only the groups that they are in. */
async function proofsOf(archive: Archive, places: number[]): Promise<string[][]> {
  // Twice its start plus its size is a subtree's middle, which no other has.
  const keyOf = ({ start, size }: { start: number; size: number }): number => 2 * start + size;
  const pathKeys = (place: number): number[][] =>
    pathOf(place, archive.size).map((range) => cover(...range).map(keyOf));
  const needed = new Map<number, Hash>();
  for (const place of places) for (const key of pathKeys(place).flat()) needed.set(key, '');
  const tree = new LeafRange(0, (subtree) => needed.has(keyOf(subtree)) && needed.set(keyOf(subtree), subtree.hash));
  const ranges = places.map((place): Range => [place, place + 1]);
  const hasChosen = (extent: Extent): boolean => overlaps(ranges, extent.first, endOfExtent(extent));
  const opensPage = (page: PageReference): boolean => {
    if (!hasChosen(page)) tree.addCover(page);
    return hasChosen(page);
  };
  for await (const group of groupsOf(archive, opensPage)) {
    if (hasChosen(group)) await addLeaves(archive, group, tree);
    else tree.addCover(group);
  }
  if (toBase64(rootOf(tree.hashes)) !== archive.checkpoint.root)
    throw new Damage('the entries do not give the signed root, or were deleted meanwhile: run verify');
  return places.map((place) =>
    pathKeys(place).map((keys) => toBase64(rootOf(keys.map((key) => needed.get(key) as Hash)))),
  );
}

export async function makeBundle(
  archive: Archive,
  criteria: Criteria,
): Promise<{ bundle: Bundle; completeness: Completeness | undefined }> {
  const chosen: { index: number; avro: string; schema: string | undefined }[] = [];
  const steps: Pick<InterceptionRecord, 'sequence' | 'interception_point'>[] = [];
  const tenants = new Set<string | undefined>();
  let hasOwner = false;
  for await (const found of searchDistinct(archive, criteria)) {
    for (const { place, leaf, group, entry } of found) {
      chosen.push({ index: place, avro: leaf.toString('base64'), schema: group.schema });
      steps.push({ sequence: entry.record.sequence, interception_point: entry.record.interception_point });
      tenants.add(entry.facts.tenant);
      hasOwner ||= sessionOwnerOf(entry) !== undefined;
    }
    if (chosen.length > MOST_ENTRIES)
      throw new Error(`a bundle takes ${MOST_ENTRIES} entries: use --since and --until`);
  }
  if (chosen.length === 0) throw new Error('no entry of the archive matches');
  // A bundle is handed to outsiders, and a tenant's must not hold what another has sent under the same id.
  if (hasOwner && tenants.size > 1 && criteria.session !== undefined)
    throw new Error(
      `${tenants.size} tenants have a session of this id: choose one with --fact tenant=NAME or --fact sender=NAME`,
    );

  const proofs = await proofsOf(
    archive,
    chosen.map(({ index }) => index),
  );
  const completeness = asksForWholeSession(criteria) ? completenessOf(steps) : undefined;
  const { missing = [] } = completeness ?? {};
  const bundle: Bundle = {
    format: FORMAT,
    version: VERSION,
    selection: { filters: scopeText(criteria), count: chosen.length },
    session: completeness && { id: cutId(criteria.session as string), complete: missing.length === 0, missing },
    checkpoint: archive.checkpoint.note,
    handovers: archive.state.handovers,
    entries: chosen.map((entry, at) => ({ ...entry, proof: proofs[at] as string[] })),
  };
  return { bundle, completeness };
}
