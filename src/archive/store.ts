import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigError } from '../support/config.js';
import { makeDirectory, replaceFile, syncDirectory } from '../support/files.js';
import { tryLock, waitForLock } from '../support/locks.js';
import { Archive } from './archive.js';
import { Damage, type Event, type HeadEvent, type Policy, type Segment, signCheckpoint } from './checkpoint.js';
import type { SigningKey } from './keys.js';
import { dataFile, HEAD, indexFile, LEDGER, noteFile, SEGMENTS } from './layout.js';
import { checkLeftovers } from './leftovers.js';

/**
 * Changes an archive. Replacing the head is the one commit: whatever it does not name yet counts for nothing.
 * The exporter, `hold` and `retain` each take the archive's lock for one change at a time.
 */
export class Store {
  #archive: Archive | undefined;

  /** `keys` has the archive's key, and then any that replaces it. With a `firstPolicy`, it makes the archive if there is none. */
  constructor(
    readonly directory: string,
    private readonly keys: SigningKey[],
    private readonly firstPolicy?: Policy,
  ) {}

  async change<Result>(work: (archive: Archive) => Promise<Result>): Promise<Result> {
    const unlock = await waitForLock(() => tryLock(join(this.directory, 'commit.lock')));
    try {
      if (!this.#archive?.isCurrent) this.#archive = await this.#load();
      return await work(this.#archive);
    } catch (error) {
      this.#archive = undefined;
      throw error;
    } finally {
      unlock();
    }
  }

  /** Within `change`: adds a signed note to the ledger. */
  async record(archive: Archive, event: Exclude<Event, HeadEvent>): Promise<void> {
    const [name, keys] = [noteFile(archive.notes.length), event.type === 'key' ? this.keys : [this.#keyOf(archive)]];
    const note = signCheckpoint(archive.claim(event), keys);
    archive.apply(note);
    await this.#replace(name, note);
    await this.commit(archive, archive.open, archive.positions);
  }

  /** Within `change`: signs a new head. It takes its place once `written` has resolved. */
  async commit(
    archive: Archive,
    open: Segment | null,
    positions: HeadEvent['positions'],
    written?: Promise<unknown>,
  ): Promise<void> {
    const note = signCheckpoint(archive.claim({ type: 'head', open, positions }, open), [this.#keyOf(archive)]);
    await this.#replace(HEAD, note, written);
    archive.apply(note, HEAD);
  }

  /** Within `change`. */
  async seal(archive: Archive): Promise<void> {
    const { open: segment } = archive;
    if (!segment) return;
    this.trim(archive);
    await this.record(archive, { type: 'seal', segment });
    for (const name of [dataFile(segment), indexFile(segment)]) chmodSync(join(this.directory, name), 0o440);
  }

  /** Within `change`: removes what an interrupted append left. */
  trim({ open }: Archive): void {
    if (!open) return;
    for (const [name, signed] of Object.entries({ [dataFile(open)]: open.bytes, [indexFile(open)]: open.indexBytes })) {
      const found = statSync(join(this.directory, name), { throwIfNoEntry: false })?.size ?? 0;
      if (found < signed) throw new Damage(`${name} is cut or missing: restore it, or start a new archive`);
      if (found > signed) truncateSync(join(this.directory, name), signed);
    }
  }

  /** Within `change`: removes the segments that have a receipt, and one whose first append was interrupted. */
  async sweep(archive: Archive): Promise<void> {
    const paths = [...archive.deleted, archive.size]
      .flatMap((first) => [dataFile({ first }), indexFile({ first })].map((name) => join(this.directory, name)))
      .filter(existsSync);
    for (const path of paths) rmSync(path);
    if (paths.length > 0) await syncDirectory(join(this.directory, SEGMENTS));
  }

  #keyOf({ keys, directory }: Archive): SigningKey {
    const current = keys.at(-1);
    const key = this.keys.find(({ publicKey }) => !current || publicKey.text === current.text);
    if (key) return key;
    throw new ConfigError(
      `${directory} is signed by the key ${current?.label}, not by ${this.keys[0]?.publicKey.label}`,
    );
  }

  async #load(): Promise<Archive> {
    if (this.firstPolicy && !Archive.exists(this.directory)) return this.#create(this.firstPolicy);
    const archive = Archive.load(this.directory);
    this.#keyOf(archive);
    checkLeftovers(archive);
    await this.sweep(archive);
    return archive;
  }

  async #create(policy: Policy): Promise<Archive> {
    for (const folder of [LEDGER, SEGMENTS]) await makeDirectory(join(this.directory, folder));
    const archive = new Archive(this.directory);
    archive.origin = `verdictlog/${randomUUID()}`;
    await this.record(archive, { type: 'create', key: this.#keyOf(archive).publicKey.text, policy });
    return archive;
  }

  #replace(name: string, text: string, ready?: Promise<unknown>): Promise<void> {
    return replaceFile(join(this.directory, name), text, join(this.directory, 'draft'), ready);
  }
}
