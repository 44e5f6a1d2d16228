/** What the commands on an archive share. */

import { existsSync } from 'node:fs';
import { readSigningKey } from '../archive/format/keys.js';
import { extendsCheckpoint, latestSigned, toPublish } from '../archive/published/compare.js';
import { FolderPlace } from '../archive/published/folder.js';
import { KafkaPlace } from '../archive/published/kafka.js';
import type { Place } from '../archive/published/place.js';
import type { Archive } from '../archive/reader/archive.js';
import { checkLeftovers } from '../archive/reader/leftovers.js';
import { catchUp, loadArchive } from '../archive/reader/load.js';
import { Cache } from '../archive/storage/cache.js';
import { markOf, refuseUnfinishedCopy } from '../archive/storage/mark.js';
import { openStorage } from '../archive/storage/open.js';
import { LedgerWriter } from '../archive/writer/ledger-writer.js';
import { ConfigError } from '../support/config.js';
import { messageOf } from '../support/errors.js';
import { say } from './output.js';

export interface PlaceOptions {
  checkpoints?: string | undefined;
  config?: string | undefined;
}

/** A command that must judge what the store has now takes no cache. */
export async function openArchive(location: string, { cached }: { cached: boolean }): Promise<Archive> {
  const storage = await openStorage(location);
  await refuseUnfinishedCopy(storage);
  const archive = await loadArchive(storage, cached && !storage.folder ? new Cache() : undefined);
  // A copy may have begun meanwhile.
  if (storage.folder) await refuseUnfinishedCopy(storage);
  return archive;
}

export async function writerFor(archive: Archive, key: string | undefined): Promise<LedgerWriter> {
  if (!key) throw new ConfigError("give the archive's private key with --key, since the change is signed");
  const writer = new LedgerWriter(archive, [readSigningKey(key)]);
  writer.signingKey();
  if ((await markOf(archive.storage)) !== 'copying') await checkLeftovers(archive);
  return writer;
}

export async function placeAt(name: string, configPath: string | undefined): Promise<Place> {
  if (!name.startsWith('kafka:')) {
    if (!existsSync(name))
      throw new ConfigError(`the checkpoints are not at ${name}: give their place with --checkpoints`);
    return new FolderPlace(name);
  }
  const { connection, topic } = await (await import('./kafka-source.js')).topicAt(name, configPath);
  return new KafkaPlace(connection, topic);
}

/** The place that was given, or else those to which the archive's writers publish. */
export function placesOf({ state }: Archive, { checkpoints, config }: PlaceOptions): Promise<Place[]> {
  return Promise.all((checkpoints ? [checkpoints] : state.policy.published).map((name) => placeAt(name, config)));
}

/** Throws unless it is certain that the archive has every hold that was published. */
export async function checkSettled(writer: LedgerWriter, options: PlaceOptions): Promise<void> {
  const { location } = writer.storage;
  if (await markOf(writer.storage))
    throw new Error(
      `${location} may lack holds: it is a copy, or a writer has found none of its published checkpoints. Nothing is deleted from it until "verdictlog settle" has run`,
    );
  for (const place of await placesOf(writer.archive, options)) {
    const published = await place.latest().catch((error) => {
      throw new Error(`nothing is deleted while ${place.name} cannot show that no hold is lost: ${messageOf(error)}`);
    });
    await writer.change(async () => undefined);
    const latest = await latestSigned(writer.archive, place, published);
    if (!latest)
      throw new Error(
        `nothing is deleted, since ${place.name} has no checkpoint of this archive: give the right place with --checkpoints`,
      );
    if (!(await extendsCheckpoint(writer.archive, latest.checkpoint)))
      throw new Error(
        `${location} is older than ${latest.name}, and may lack holds. Nothing is deleted until "verdictlog settle" has run`,
      );
  }
}

/** A change that a backup lacks survives a restore only if it was published. A running writer would do that later. */
export async function publishChange(archive: Archive, options: PlaceOptions): Promise<void> {
  if (!options.checkpoints && archive.state.policy.published.length === 0) return;
  try {
    if (await markOf(archive.storage)) throw new Error('the archive is not settled');
    for (const place of await placesOf(archive, options)) {
      const latest = await latestSigned(archive, place, await place.latest());
      if (!latest) throw new Error(`${place.name} has no checkpoint of this archive`);
      if (!(await extendsCheckpoint(await catchUp(archive), latest.checkpoint)))
        throw new Error(`the archive is older than ${latest.name}`);
      await place.publish(toPublish(archive));
    }
  } catch (error) {
    say(`the change is not published until a writer runs: ${messageOf(error)}`);
  }
}
