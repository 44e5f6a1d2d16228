import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { ConfigError } from '../../support/config.js';
import { parseCheckpoint, signCheckpoint, VERSION } from '../format/checkpoint.js';
import {
  DEFAULT_PERIOD,
  type Event,
  type EventOf,
  type Group,
  NO_PROGRESS,
  type Policy,
  type Progress,
} from '../format/events.js';
import { originFor, type SigningKey } from '../format/keys.js';
import { dataFile, HEAD, indexFile, leavesFile, noteFile, padded, segmentName } from '../format/layout.js';
import { HASH_BYTES, rootOfCovers } from '../format/merkle.js';
import type { Archive } from '../reader/archive.js';
import { noteAt } from '../reader/catalog.js';
import { catchUp, findArchive, loadArchive, RolledBack } from '../reader/load.js';
import { firstState } from '../state/apply.js';
import { type Clock, isoTime } from '../state/clock.js';
import { claimOf } from '../state/state.js';
import { type Storage, versionsOf } from '../storage/storage.js';
import { lockForLedger } from './object-locks.js';
import { clockAt, timeFor } from './time.js';

const MOST_ATTEMPTS = 50;
const BACKOFF_STEP_MS = 10;

/** Another writer's note has taken the number. */
class Overtaken extends Error {
  constructor() {
    super('other writers keep committing first');
  }
}

/** Begins an archive with note 0, unless another writer is quicker, and gives whichever is there then. */
export function createArchive(storage: Storage, key: SigningKey, policy: Policy): Promise<Archive> {
  return storage.exclusively(async () => {
    const found = await findArchive(storage);
    if (found) return found;
    const event: Event = { type: 'create', key: key.publicKey.text, policy, nonce: randomUUID() };
    const time = isoTime(storage.folder ? Math.min(Date.now(), await storage.now()) : await storage.now());
    const tree = { origin: originFor(key.publicKey), size: 0, root: rootOfCovers([]) };
    const headless = storage.folder ? undefined : true;
    const note = signCheckpoint({ ...tree, version: VERSION, time, ledger: 0, previous: '', headless, event }, [key]);
    if (storage.folder) {
      await storage.put(noteFile(0), Buffer.from(note));
      const state = firstState(parseCheckpoint(note, noteFile(0)), noteFile(0));
      const head = claimOf(state, { type: 'head', open: null, progress: NO_PROGRESS }, state.clock);
      await storage.folder.replaceHead(signCheckpoint(head, [key]));
    } else await storage.create(noteFile(0), Buffer.from(note), await lockForLedger(storage, policy));
    return loadArchive(storage);
  });
}

/**
 * Changes an archive, beside any number of other writers. The one commit is the conditional write of the ledger's next
 * note or, for an append in a folder, the replacement of the head. Whatever neither names counts for nothing.
 */
export class LedgerWriter {
  #archive: Archive;
  readonly #oneAtATime = pLimit(1);
  #firstNoteLock: number | undefined;

  /** `keys` has the archive's key, and may have one that replaces it. */
  constructor(
    archive: Archive,
    private readonly keys: readonly SigningKey[],
  ) {
    this.#archive = archive;
  }

  /** As this writer last saw it. */
  get archive(): Archive {
    return this.#archive;
  }

  get storage(): Storage {
    return this.#archive.storage;
  }

  /**
   * Runs `work` on the latest state. If another writer commits first, it runs `work` again on the state after that, so
   * `work` must decide from `archive` what is left to do. Rejects with `RolledBack` if the archive has lost anything.
   */
  change<Result>(work: () => Promise<Result>): Promise<Result> {
    const attempt = async (): Promise<Result> => {
      this.#archive = await catchUp(this.#archive);
      return work();
    };
    return this.#oneAtATime(async () => {
      for (let attempts = 1; ; attempts++) {
        if (this.storage.folder && !existsSync(this.storage.location)) throw new RolledBack(this.#archive);
        try {
          return await this.storage.exclusively(attempt);
        } catch (error) {
          if (!(error instanceof Overtaken) || attempts === MOST_ATTEMPTS) throw error;
        }
        await sleep(Math.random() * BACKOFF_STEP_MS * attempts);
      }
    });
  }

  /** Within `change`: the clock that a note would have now. */
  async clock(): Promise<Clock> {
    return clockAt(this.#archive, await timeFor(this.#archive));
  }

  /** Until when a new file of the ledger is locked. */
  async ledgerLock(): Promise<number | undefined> {
    this.#firstNoteLock ??= await this.storage.lock?.lockedUntil(noteFile(0));
    return lockForLedger(this.storage, this.#archive.state.policy, this.#firstNoteLock);
  }

  /** Within `change`: seals the open group, and adds a note. So every note covers sealed groups alone. */
  async record(event: Exclude<Event, EventOf<'head' | 'create'>>, clock?: Clock): Promise<void> {
    await this.seal();
    await this.#commitNote(event, clock ?? (await this.clock()));
  }

  /** Within `change`. */
  async seal(): Promise<void> {
    const { open: group, openProgress: progress } = this.#archive.state;
    await this.#finishFiles(group ?? { first: this.#archive.size, segments: [], count: 0 });
    if (!group) return;
    await this.#commitNote({ type: 'seal', group, progress }, await this.clock());
  }

  /** Within `change`, in a folder: signs a new head. It takes its place once `written` has resolved. */
  async commitHead(open: Group | null, progress: Progress, clock: Clock, written?: Promise<unknown>): Promise<void> {
    const note = this.#sign({ type: 'head', open, progress }, clock);
    const next = this.#archive.with(note, HEAD);
    await this.storage.folder?.replaceHead(note, written);
    this.#archive = next;
  }

  /** Within `change`: signs the head that an interrupted change has not. A head may be only one note behind. */
  async renewHead(): Promise<void> {
    const { checkpoint, state } = this.#archive;
    if (this.storage.folder && checkpoint.event.type !== 'head')
      await this.commitHead(state.open, state.openProgress, state.clock);
  }

  /** Within `change`, after the note of a summary. */
  adoptPages(pages: Archive['pages']): void {
    this.#archive = this.#archive.withPages(pages);
  }

  /** Throws `ConfigError` unless this writer has the archive's key. */
  signingKey(): SigningKey {
    const current = this.#archive.keys.at(-1);
    const key = this.keys.find(({ publicKey }) => publicKey.text === current?.text);
    if (key) return key;
    throw new ConfigError(
      `${this.storage.location} is signed by the key ${current?.label}, not by ${this.keys[0]?.publicKey.label}`,
    );
  }

  #sign(event: Event, clock: Clock): string {
    const keys = event.type === 'key' ? this.keys : [this.signingKey()];
    const headless = this.storage.folder ? undefined : true;
    return signCheckpoint({ ...claimOf(this.#archive.state, event, clock), headless }, keys);
  }

  /** Removes what interrupted appends have left in a folder. */
  async #finishFiles(group: Pick<Group, 'first' | 'count' | 'segments' | 'leaves'>): Promise<void> {
    const { folder } = this.storage;
    if (!folder) return;
    this.signingKey();
    for (const segment of group.segments) {
      await folder.finish(dataFile(segment), segment.bytes);
      await folder.finish(indexFile(segment), segment.indexBytes);
    }
    if (group.leaves) await folder.finish(leavesFile(group.leaves), group.count * HASH_BYTES);
    else await this.storage.remove(leavesFile(padded(group.first)));
    const { tenants } = this.#archive.state.policy;
    for (const period of new Set([DEFAULT_PERIOD, ...tenants.map(([, own]) => own)])) {
      if (group.segments.some((segment) => segment.period === period)) continue;
      const name = segmentName(group.first, period);
      for (const file of [dataFile({ name }), indexFile({ name })]) await this.storage.remove(file);
    }
  }

  async #commitNote(event: Event, clock: Clock): Promise<void> {
    await this.renewHead();
    const known = this.#archive;
    const name = noteFile(known.state.notes);
    const note = this.#sign(event, clock);
    const next = known.with(note);
    const bytes = Buffer.from(note);
    const lockedUntil = await this.ledgerLock();
    const isCreated = await this.storage.create(name, bytes, lockedUntil);
    if (this.storage.folder) {
      if (!isCreated) throw new Overtaken();
      this.#archive = next;
      return this.commitHead(null, NO_PROGRESS, clock);
    }
    // A delete marker lets a second conditional write through, and the answer to the first may have been lost.
    // So it is the oldest sound version that counts.
    const versions = await versionsOf(this.storage, name);
    this.#archive = isCreated && versions.length === 1 ? next : await catchUp(known);
    if (this.#archive.state.notes === known.state.notes && versions.length > 0) {
      // All its versions are foreign, and a lock keeps them there.
      await this.storage.create(name, bytes, lockedUntil, versions.at(-1));
      this.#archive = await catchUp(known);
    }
    if ((await noteAt(this.#archive, known.state.notes))?.note !== note) throw new Overtaken();
  }
}
