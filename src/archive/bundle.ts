/** A bundle proves that some entries are in an archive, to someone who has only its public key. */
import { z } from 'zod';
import { ENTRY, FIRST_ENTRY_SCHEMA } from '../formats/avro.js';
import type { Criteria } from '../query/filter.js';
import { sessionOwnerOf } from '../record/sequence.js';
import type { Archive } from './archive.js';
import { headingReaderFor } from './block-index.js';
import { blocksOf, forEachEntry, search } from './blocks.js';
import { type Checkpoint, Damage, parseCheckpoint, refuseNewerFormat, successorOf, VERSION } from './checkpoint.js';
import type { PublicKey } from './keys.js';
import { cover, fromBase64, type Hash, isIncluded, LeafRange, leafHash, pathOf, rootOf, toBase64 } from './merkle.js';

const FORMAT = 'verdictlog-proof';
const MOST_ENTRIES = 100_000;

const bundleSchema = z.strictObject({
  format: z.literal(FORMAT),
  version: z.int().min(1).max(VERSION),
  checkpoint: z.string(),
  /** The notes by which the key was replaced, so that an earlier public key serves too. */
  handovers: z.array(z.string()),
  entries: z
    .array(
      z.strictObject({
        index: z.int().nonnegative(),
        avro: z.base64(),
        /** The fingerprint of the schema that wrote it. An entry of format 1 has none. */
        schema: z.string().optional(),
        proof: z.array(z.base64()),
      }),
    )
    .min(1),
});

export type Bundle = z.output<typeof bundleSchema>;

export async function makeBundle(archive: Archive, criteria: Criteria): Promise<Bundle> {
  const chosen: { index: number; avro: string; schema: string | undefined }[] = [];
  const tenants = new Set<string | undefined>();
  let hasOwner = false;
  for await (const found of search(archive, criteria)) {
    for (const { index, leaf, segment, entry } of found) {
      chosen.push({ index, avro: leaf.toString('base64'), schema: segment.schema });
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

  // Twice its start plus its size is a subtree's middle, which no other has.
  const keyOf = ({ start, size }: { start: number; size: number }): number => 2 * start + size;
  const pathKeys = (index: number): number[][] =>
    pathOf(index, archive.size).map((range) => cover(...range).map(keyOf));
  const needed = new Map<number, Hash>();
  for (const { index } of chosen) for (const key of pathKeys(index).flat()) needed.set(key, '');
  const tree = new LeafRange(0, (subtree) => needed.has(keyOf(subtree)) && needed.set(keyOf(subtree), subtree.hash));
  for (const segment of archive.segments) {
    if (!chosen.some(({ index }) => segment.first <= index && index < segment.first + segment.count))
      tree.addCover(segment);
    else {
      for await (const block of blocksOf(archive, segment))
        forEachEntry(block, headingReaderFor, (_, __, start, end) => tree.add(leafHash(block.entries, start, end)));
    }
  }
  if (toBase64(rootOf(tree.hashes)) !== archive.head.root)
    throw new Damage('the entries do not give the signed root, or were deleted meanwhile: run verify');
  const proofOf = (index: number): string[] =>
    pathKeys(index).map((keys) => toBase64(rootOf(keys.map((key) => needed.get(key) as Hash))));
  return {
    format: FORMAT,
    version: VERSION,
    checkpoint: archive.head.note,
    handovers: archive.notes.filter(({ event }) => event.type === 'key').map(({ note }) => note),
    entries: chosen.map((entry) => ({ ...entry, proof: proofOf(entry.index) })),
  };
}

/** Nothing signs a bundle's choice of schema, and a made-up one could read a deny as an allow. So only our own serve. */
function decodeLeaf(leaf: Buffer, index: number, fingerprint: string | undefined): unknown {
  const schema = fingerprint === undefined ? FIRST_ENTRY_SCHEMA : ENTRY.versionWith(fingerprint);
  if (!schema) throw new Damage(`entry ${index} names a schema that this release does not know: upgrade it`);
  try {
    return ENTRY.decode(leaf, schema);
  } catch {
    throw new Damage(`entry ${index} does not fit the schema that the bundle names for it`);
  }
}

/** Gives the checkpoint and the entries, as Avro has them, that the bundle proves. Throws `Damage`. */
export function verifyBundle(given: unknown, key: PublicKey): { checkpoint: Checkpoint; entries: unknown[] } {
  refuseNewerFormat(given, 'the bundle has format');
  const bundle = bundleSchema.safeParse(given).data;
  if (!bundle) throw new Damage('the file is cut, or is no bundle that "verdictlog prove" wrote');
  const checkpoint = parseCheckpoint(bundle.checkpoint, "the bundle's checkpoint");
  const signer = bundle.handovers
    .map((note) => parseCheckpoint(note, 'a handover of the bundle'))
    .filter(({ origin }) => origin === checkpoint.origin)
    .reduce((current, handover) => successorOf(current, handover) ?? current, key);
  if (!checkpoint.isSignedBy(signer))
    throw new Damage(`the bundle's checkpoint is changed, or another key than ${key.label} has signed it`);
  const entries = bundle.entries.map(({ index, avro, schema, proof }, at) => {
    const leaf = Buffer.from(avro, 'base64');
    if (index <= (bundle.entries[at - 1]?.index ?? -1)) throw new Damage(`entry ${index} is repeated or out of order`);
    if (!isIncluded(leafHash(leaf), index, proof.map(fromBase64), checkpoint.size, fromBase64(checkpoint.root)))
      throw new Damage(`entry ${index} or its proof was changed: it is not in the signed tree`);
    return decodeLeaf(leaf, index, schema);
  });
  return { checkpoint, entries };
}
