import { ENTRY, FIRST_ENTRY_SCHEMA } from '../../formats/avro.js';
import { sessionNumber } from '../../record/sequence.js';
import type { Entry } from '../../record/types.js';
import { type Checkpoint, isSignedBy, keysJoinedTo, parseCheckpoint, refuseNewerFormat } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { PublicKey } from '../format/keys.js';
import { fromBase64, isIncluded, leafHash } from '../format/merkle.js';
import { type Completeness, completenessOf } from './completeness.js';
import { type Bundle, bundleSchema } from './schema.js';

export interface CheckedBundle {
  checkpoint: Checkpoint;
  /** Absent members are null, as Avro has them. */
  entries: Entry[];
  /** Whether it says that it has all that the archive had of one session. Nothing signs that. */
  isOfSession: boolean;
  /** If all its entries are of one session. It is worked out from them, and not taken from the bundle's word. */
  completeness: Completeness | undefined;
}

/** Nothing signs a bundle's choice of schema, and a made-up one could read a deny as an allow. So only our own serve. */
function decodeLeaf(leaf: Buffer, index: number, fingerprint: string | undefined): Entry {
  const schema = fingerprint === undefined ? FIRST_ENTRY_SCHEMA : ENTRY.versionWith(fingerprint);
  if (!schema) throw new Damage(`entry ${index} names a schema that this release does not know: upgrade it`);
  try {
    return ENTRY.decode(leaf, schema) as Entry;
  } catch {
    throw new Damage(`entry ${index} does not fit the schema that the bundle names for it`);
  }
}

function checkClaims(bundle: Bundle, { checkpoint, entries, completeness }: CheckedBundle): void {
  const { selection, session, version } = bundle;
  if (Math.max(version, checkpoint.version) >= 3 && selection?.count !== entries.length)
    throw new Damage(
      `the bundle was changed: it has ${entries.length} entries, and was made with ${selection?.count ?? 'another number'}`,
    );
  if (!session) return;
  const missing = entries[0]?.record.session_id === session.id ? completeness?.missing : undefined;
  if (String(missing) !== String(session.missing) || session.complete !== (missing?.length === 0))
    throw new Damage('the bundle was changed: its entries are not the session that it says');
}

/** `handovers` are notes from elsewhere, by which a later key leads back to the bundle's. Throws `Damage`. */
export function checkBundle(given: unknown, key: PublicKey, handovers: readonly Checkpoint[] = []): CheckedBundle {
  refuseNewerFormat(given, 'the bundle has format');
  const bundle = bundleSchema.safeParse(given).data;
  if (!bundle) throw new Damage('the file is cut, or is no bundle that "verdictlog prove" wrote');
  const checkpoint = parseCheckpoint(bundle.checkpoint, "the bundle's checkpoint");
  const isOfOrigin = ({ origin }: Checkpoint): boolean => origin === checkpoint.origin;
  const own = bundle.handovers.map((note) => parseCheckpoint(note, 'a handover of the bundle')).filter(isOfOrigin);
  // The bundle's own handovers lead only forward. Otherwise whoever has stolen a key could bring the note that replaced it.
  const trusted = keysJoinedTo([key], handovers.filter(isOfOrigin), 'earlier or later');
  if (!keysJoinedTo(trusted, own).some((signer) => isSignedBy(checkpoint, signer)))
    throw new Damage(
      `the bundle's checkpoint is changed, or another key than ${key.label} has signed it. If that key has replaced an earlier one, give the earlier one, or the published checkpoints with --checkpoints`,
    );
  const entries = bundle.entries.map(({ index, avro, schema, proof }, at) => {
    const leaf = Buffer.from(avro, 'base64');
    if (index <= (bundle.entries[at - 1]?.index ?? -1)) throw new Damage(`entry ${index} is repeated or out of order`);
    if (!isIncluded(leafHash(leaf), index, proof.map(fromBase64), checkpoint.size, fromBase64(checkpoint.root)))
      throw new Damage(`entry ${index} or its proof was changed: it is not in the signed tree`);
    return decodeLeaf(leaf, index, schema);
  });
  const isOneSession =
    new Set(entries.map(sessionNumber)).size === 1 ||
    (bundle.session && entries.every(({ record }) => record.session_id === bundle.session?.id));
  const completeness = isOneSession ? completenessOf(entries.map(({ record }) => record)) : undefined;
  const checked = { checkpoint, entries, isOfSession: bundle.session !== undefined, completeness };
  checkClaims(bundle, checked);
  return checked;
}
