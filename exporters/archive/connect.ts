/** What a writer does once, before its first batch: it checks the store and the archive, and applies its config. */

import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../src/archive/format/events.js';
import type { SigningKey } from '../../src/archive/format/keys.js';
import type { Place } from '../../src/archive/published/place.js';
import type { Archive } from '../../src/archive/reader/archive.js';
import { checkLeftovers } from '../../src/archive/reader/leftovers.js';
import { findArchive } from '../../src/archive/reader/load.js';
import { DEFAULT_POLICY } from '../../src/archive/state/state.js';
import { markOf, refuseUnfinishedCopy, setMark } from '../../src/archive/storage/mark.js';
import { S3Storage } from '../../src/archive/storage/s3.js';
import { checkStore } from '../../src/archive/storage/s3-probe.js';
import type { Storage } from '../../src/archive/storage/storage.js';
import { createArchive, LedgerWriter } from '../../src/archive/writer/ledger-writer.js';
import { ledgerLock } from '../../src/archive/writer/object-locks.js';
import { checkPeriods } from '../../src/archive/writer/periods.js';
import type { ExporterHost } from '../../src/pipeline/contracts.js';
import { cutId } from '../../src/record/text.js';
import { within } from '../../src/support/deadline.js';
import { messageOf } from '../../src/support/errors.js';
import type { ArchiveConfig } from './config.js';
import type { Evidence, Publisher } from './publisher.js';
import { keysFor } from './signer.js';

/** A topic that does not answer must not keep entries from the archive for long. */
const PLACE_TIMEOUT_MS = 8000;

export interface Surroundings {
  id: string;
  config: ArchiveConfig;
  host: ExporterHost;
  storage: Storage;
  publisher: Publisher;
}

export interface Connection {
  writer: LedgerWriter;
  policy: Policy;
  /** The archive's key, and then any that replaces it. */
  keys: SigningKey[];
  /** The places that could not be read. Nothing is deleted until they have been. */
  unread: Place[];
}

function policyFor({ config, publisher }: Surroundings, stored: Policy): Policy {
  const tenants = Object.entries(config.tenantRetention ?? {}).map(([name, period]): [string, string] => [
    cutId(name),
    period,
  ]);
  return {
    minimum: config.minimumRetention ?? stored.minimum,
    retention: config.retention ?? null,
    tenants: tenants.sort(([a], [b]) => (a < b ? -1 : 1)),
    published: publisher.places.map(({ name }) => name),
  };
}

async function readWitnesses({
  publisher,
}: Surroundings): Promise<{ evidence: Evidence[]; failures: Map<Place, unknown> }> {
  const evidence: Evidence[] = [];
  const failures = new Map<Place, unknown>();
  for (const place of publisher.witnesses) {
    const reading = place.name.startsWith('kafka:') ? within(place.latest(), PLACE_TIMEOUT_MS) : place.latest();
    await reading.then(
      (published) => evidence.push({ place, published }),
      (error) => failures.set(place, error),
    );
  }
  return { evidence, failures };
}

/**
 * Holds the archive against what was published, before this writer publishes anything itself. A copy that lacks nothing
 * is the archive from now on. If the checkpoints that should be there are not, only `settle` can let it delete again.
 */
export async function judgeByPublished(
  { host, publisher }: Surroundings,
  archive: Archive,
  evidence: Evidence[],
): Promise<void> {
  const { storage, state, size } = archive;
  const isConfirmed = (await publisher.checkNotBehind(archive, evidence)).length > 0;
  const hasPublished = size > 0 && evidence.some(({ place }) => state.policy.published.includes(place.name));
  const found = await markOf(storage);
  const isUnproven = found === 'unproven' || (!isConfirmed && (found === 'copied' || hasPublished));
  const mark = isUnproven ? 'unproven' : undefined;
  if (mark !== found) await storage.exclusively(() => setMark(storage, mark));
  if (!isUnproven) return;
  const fix = `It deletes nothing until "verdictlog settle ${storage.location}" has run`;
  host.log('warn', `has found no published checkpoint to show that its archive has all its holds. ${fix}`);
}

/** Rejects with `ConfigError` or `Damage` on what only an operator can mend. */
export async function connect(surroundings: Surroundings): Promise<Connection> {
  const { id, config, host, storage, publisher } = surroundings;
  const { evidence, failures } = await readWitnesses(surroundings);
  await refuseUnfinishedCopy(storage);
  let archive: Archive | undefined = await findArchive(storage);
  const keys = await keysFor(id, config, host, archive?.keys.at(-1));
  const policy = policyFor(surroundings, archive?.state.policy ?? DEFAULT_POLICY);
  checkPeriods(policy);
  if (!archive) publisher.checkNoneWasHere(keys[0] as SigningKey, evidence);
  if (storage instanceof S3Storage) await checkStore(storage, ledgerLock(policy, await storage.now()).given);
  const unread = [...failures.keys()];
  if (unread[0] && (await markOf(storage)) === 'copied')
    throw new Error(
      `${storage.location} is a copy, and takes no entries until ${unread[0].name} has shown what it lacks`,
    );
  if (archive) await judgeByPublished(surroundings, archive, evidence);
  for (const [place, error] of failures)
    host.log('warn', `cannot read ${place.name}, and deletes nothing until it can: ${messageOf(error)}`);

  if (archive) {
    const unsigned = await checkLeftovers(archive);
    if (unsigned.length > 0) host.log('warn', `passes over what an unfinished change has left: ${unsigned.join(', ')}`);
  } else {
    archive = await createArchive(storage, keys[0] as SigningKey, policy);
    host.log('info', `begins a new archive in ${storage.location}`);
  }
  const writer = new LedgerWriter(archive, keys);
  writer.signingKey();
  return { writer, policy, keys, unread };
}

/** Brings the archive in line with the config. Of several writers, the one that started last decides. */
export function applyConfig({ writer, policy, keys }: Connection): Promise<void> {
  return writer.change(async () => {
    await writer.renewHead();
    const from = writer.archive.state.keys.at(-1) as string;
    const to = keys[1]?.publicKey.text;
    if (to && to !== from) await writer.record({ type: 'key', from, to });
    if (!isDeepStrictEqual(policy, writer.archive.state.policy)) await writer.record({ type: 'policy', policy });
  });
}
