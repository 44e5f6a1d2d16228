import { hash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isSignedBy } from '../../src/archive/format/checkpoint.js';
import type { SigningKey } from '../../src/archive/format/keys.js';
import { extendsCheckpoint, latestOf, latestSigned, toPublish } from '../../src/archive/published/compare.js';
import { FolderPlace } from '../../src/archive/published/folder.js';
import { KafkaPlace } from '../../src/archive/published/kafka.js';
import type { Place, Published } from '../../src/archive/published/place.js';
import type { Archive } from '../../src/archive/reader/archive.js';
import { ConfigError } from '../../src/support/config.js';
import { allEnded, makeDirectory, replaceFile } from '../../src/support/files.js';
import type { ArchiveConfig } from './config.js';

/** The latest checkpoints of one place. */
export interface Evidence {
  place: Place;
  published: Published[];
}

/**
 * Publishes a writer's checkpoints, and holds the archive against those that were published before. It also keeps the
 * last one in the pipeline's directory, so that a rollback shows at the next start even if nothing is published.
 */
export class Publisher {
  readonly places: Place[];
  readonly #ownFile: string | undefined;
  /** By place, the hashes of the notes that it got last. */
  readonly #sent = new Map<string, Set<string>>();

  constructor(
    { directory, kafka }: NonNullable<ArchiveConfig['publish']>,
    private readonly location: string,
    pipelineDirectory: string | undefined,
  ) {
    this.places = [
      ...(directory ? [new FolderPlace(directory)] : []),
      ...(kafka ? [new KafkaPlace(kafka, kafka.topic)] : []),
    ];
    this.#ownFile =
      pipelineDirectory && join(pipelineDirectory, 'archives', `${hash('sha256', location).slice(0, 16)}.checkpoint`);
  }

  /** The places, and the pipeline's own file if it has one. */
  get witnesses(): Place[] {
    return [...this.places, ...(this.#ownFile && existsSync(this.#ownFile) ? [new FolderPlace(this.#ownFile)] : [])];
  }

  /**
   * A writer that went on from an older state would contradict what was published, so this throws `ConfigError` if the
   * archive is older. It gives the places that have a checkpoint of the archive.
   */
  async checkNotBehind(archive: Archive, evidence: readonly Evidence[]): Promise<Place[]> {
    const confirming: Place[] = [];
    for (const { place, published } of evidence) {
      const latest = await latestSigned(archive, place, published);
      if (latest && this.places.includes(place)) confirming.push(place);
      if (!latest || (await extendsCheckpoint(archive, latest.checkpoint))) continue;
      throw new ConfigError(
        `the archive is older than ${latest.name}, or differs from it: it was restored, rolled back or changed. Restore its latest state, or record the loss with "verdictlog settle ${this.location} --checkpoints ${place.name}"`,
      );
    }
    return confirming;
  }

  /** Throws `ConfigError` if an archive has been at this place before. A topic may have the checkpoints of others too. */
  checkNoneWasHere({ publicKey }: SigningKey, evidence: readonly Evidence[]): void {
    for (const { place, published } of evidence) {
      const earlier = latestOf(published, (it) => place instanceof FolderPlace || isSignedBy(it, publicKey));
      if (!earlier) continue;
      const fix = place.name === this.#ownFile ? 'remove that file' : 'give it a new place to publish';
      throw new ConfigError(
        `${this.location} is empty, and so is older than ${earlier.name}. Restore the archive or, to begin a new one, ${fix}`,
      );
    }
  }

  async remember({ checkpoint }: Archive): Promise<void> {
    const path = this.#ownFile;
    if (!path || this.#sent.get(path)?.has(checkpoint.hash)) return;
    await makeDirectory(dirname(path), 0o700);
    await replaceFile(path, checkpoint.note, `${path}.${randomUUID()}`);
    this.#sent.set(path, new Set([checkpoint.hash]));
  }

  /** Gives each place what it lacks. */
  async publish(archive: Archive): Promise<void> {
    const all = toPublish(archive);
    const publishTo = async (place: Place): Promise<void> => {
      const sent = this.#sent.get(place.name);
      if (all.every((checkpoint) => sent?.has(checkpoint.hash))) return;
      await place.publish(all.filter((checkpoint) => !sent?.has(checkpoint.hash)));
      this.#sent.set(place.name, new Set(all.map((checkpoint) => checkpoint.hash)));
    };
    await allEnded(this.places.map(publishTo));
  }
}
