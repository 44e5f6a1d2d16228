/**
 * Copies an archive as it stood at one checkpoint. Each note is written after all that it names, so after an
 * interruption the next run goes on where this one ended. It needs no key.
 */

import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigError } from '../../support/config.js';
import { forEachAtOnce } from '../../support/look-ahead.js';
import { rowsIn } from '../format/block-index.js';
import { type Checkpoint, sha256 } from '../format/checkpoint.js';
import { Damage, Missing } from '../format/damage.js';
import type { Group } from '../format/events.js';
import {
  dataFile,
  headFile,
  indexFile,
  leavesFile,
  noteFile,
  packFile,
  pageFile,
  summaryFile,
} from '../format/layout.js';
import { groupsIn, noteCountOf, PAGE_LENGTH, type PageReference } from '../format/pages.js';
import type { Archive } from '../reader/archive.js';
import { isDeletedMeanwhile, readIndex, readLeaves, readRows } from '../reader/blocks.js';
import { keptSegments, noteAt, notesOf, pagesOf } from '../reader/catalog.js';
import { findArchive, loadArchive, readSummary } from '../reader/load.js';
import { isPackKept } from '../reader/search.js';
import { storedTime } from '../state/state.js';
import { markOf, refuseUnfinishedCopy, setMark } from '../storage/mark.js';
import type { Storage } from '../storage/storage.js';
import { liftHolds, lockForLedger, protectForNewHold, renewLocks, segmentLock } from './object-locks.js';
import { periodsOf } from './periods.js';
import { sweep } from './retention.js';

export interface Copied {
  files: number;
  bytes: number;
}

const HEAD_WAIT = { attempts: 50, pauseMs: 40 } as const;

/** A segment was deleted from the source while it was copied, so the copy must go on to the receipt. */
class Outdated extends Error {}

/** Throws `ConfigError` unless the target is an earlier state of the source. */
async function checkIsEarlier(source: Archive, target: Archive): Promise<void> {
  const { notes, previous, id, open } = target.state;
  const [from, to] = [source.storage.location, target.storage.location];
  if (id !== source.state.id) throw new ConfigError(`${to} has another archive than ${from}: copy to an empty place`);
  let isEarlier = (await noteAt(source, notes - 1))?.hash === previous && target.size <= source.size;
  if (isEarlier && open) {
    let grown = source.state.open;
    for await (const note of notesOf(source, notes)) {
      if (note.event.type !== 'seal') continue;
      grown = note.event.group;
      break;
    }
    for (const { name, indexBytes, indexHash } of open.segments) {
      const segment = grown?.segments.find((it) => it.name === name);
      if (!grown || !segment) isEarlier = false;
      else if (keptSegments(source, grown).includes(segment))
        isEarlier &&= sha256((await readIndex(source, grown, segment)).subarray(0, indexBytes)) === indexHash;
    }
  }
  if (!isEarlier)
    throw new ConfigError(
      `${to} has entries or notes that ${from} lacks, and they would be lost: copy to an empty place`,
    );
}

class Copy {
  /** The pages of the notes before this number are in the target. */
  #paged: number;

  constructor(
    private readonly source: Archive,
    private readonly storage: Storage,
    private readonly target: Archive | undefined,
    private readonly ledgerLock: number | undefined,
    private readonly copied: Copied,
  ) {
    this.#paged = target?.tail[0]?.ledger ?? 0;
  }

  async run(): Promise<void> {
    const { source, storage, target } = this;
    const waiting: Checkpoint[] = [];
    for await (const note of notesOf(source, target?.state.notes ?? 0)) {
      // A reader starts from a summary, so that comes after every note before it. Note 0 makes the place an archive.
      const standsAlone = note.event.type === 'summary' || note.ledger === 0;
      if (standsAlone || waiting.length === PAGE_LENGTH) await this.#copyNotes(waiting.splice(0));
      if (note.event.type === 'summary') await this.#copySummary(note.ledger, note.event.hash);
      waiting.push(note);
      if (standsAlone) await this.#copyNotes(waiting.splice(0));
    }
    await this.#copyNotes(waiting);

    const { checkpoint, state } = source;
    if (state.open) await this.#copyGroup(state.open);
    if (storage.folder) {
      await storage.folder.replaceHead(checkpoint.note);
      await storage.folder.dateHead(new Date(checkpoint.time));
    } else if (checkpoint.event.type === 'head' && checkpoint.note !== target?.checkpoint.note)
      await this.#put(headFile(checkpoint), Buffer.from(checkpoint.note), this.ledgerLock);
  }

  async #put(name: string, bytes: Buffer, lockedUntil: number | undefined): Promise<void> {
    await this.storage.put(name, bytes, lockedUntil);
    this.copied.files++;
    this.copied.bytes += bytes.length;
  }

  async #copyNotes(notes: Checkpoint[]): Promise<void> {
    const { storage, copied } = this;
    const bytesOf = ({ segments }: Group): number => segments.reduce((sum, { bytes }) => sum + bytes, 0);
    await forEachAtOnce(groupsIn(notes), storage.concurrency, (group) => this.#copyGroup(group), bytesOf);
    await forEachAtOnce(notes, storage.folder ? 1 : storage.concurrency, async ({ ledger, note }) => {
      const name = noteFile(ledger);
      const isNew = await storage.create(name, Buffer.from(note), this.ledgerLock);
      if (!isNew && (await storage.get(name))?.bytes.toString() !== note)
        throw new ConfigError(
          `${storage.location} has another ${name}: stop whatever writes to it, and copy to an empty place`,
        );
      copied.files++;
      copied.bytes += Buffer.byteLength(note);
    });
  }

  /** What it reads is held to the signed hashes, so that damage does not spread to the copy. */
  async #copyGroup(group: Group): Promise<void> {
    const { source, storage, target } = this;
    const there = target?.state.open?.first === group.first ? target.state.open : undefined;
    const kept = keptSegments(source, group);
    const locks: number[] = [];
    for (const segment of kept) {
      try {
        const periods = storage.lock ? await periodsOf(source, group, segment) : [];
        const lockedUntil = segmentLock(source.state.policy, periods, storedTime(source.state, group.first, segment));
        locks.push(lockedUntil);
        if (there?.segments.some(({ indexHash }) => indexHash === segment.indexHash)) continue;
        const index = await readIndex(source, group, segment);
        await this.#put(
          dataFile(segment),
          await readRows(source, group, segment, [...rowsIn(index, group.format)]),
          lockedUntil,
        );
        await this.#put(indexFile(segment), index, lockedUntil);
      } catch (error) {
        throw error instanceof Missing && (await isDeletedMeanwhile(source, group, [segment])) ? new Outdated() : error;
      }
    }
    if (group.leaves && kept.length > 0 && there?.count !== group.count)
      await this.#put(leavesFile(group.leaves), await readLeaves(source, group), Math.max(...locks));
  }

  async #copySummary(number: number, hash: string): Promise<void> {
    const { source } = this;
    const { pages } = await readSummary(source.files, number, hash);
    const isNew = (page: PageReference): boolean => page.fromNote + noteCountOf(page) > this.#paged;
    for await (const page of pagesOf(source, isNew, pages)) {
      await this.#put(pageFile(page), await source.files.readHashed(pageFile(page), page.hash), this.ledgerLock);
      await this.#copyPacks(page);
    }
    this.#paged = pages.reduce((sum, page) => sum + noteCountOf(page), 0);
    const name = summaryFile(number, hash);
    await this.#put(name, await source.files.readHashed(name, hash), this.ledgerLock);
  }

  async #copyPacks(page: PageReference): Promise<void> {
    const { state, files } = this.source;
    for (const member of page.periods.filter((it) => isPackKept(state, page, it))) {
      const name = packFile(page.first, member.period);
      try {
        const pack = await files.readHashed(name, member.pack as string);
        await this.#put(name, pack, segmentLock(state.policy, [member.period], storedTime(state, page.first, member)));
      } catch (error) {
        // A pack only saves reads.
        if (!(error instanceof Damage)) throw error;
      }
    }
  }
}

/** A copy has no key to sign a head, so it needs the source's. A writer signs that just after each note. */
async function loadAtHead(storage: Storage): Promise<Archive> {
  await refuseUnfinishedCopy(storage);
  for (let attempts = 0; attempts < HEAD_WAIT.attempts; attempts++) {
    const archive = await loadArchive(storage);
    if (archive.checkpoint.event.type === 'head' || archive.checkpoint.headless) return archive;
    await sleep(HEAD_WAIT.pauseMs);
  }
  throw new Error(
    `an interrupted change has left ${storage.location} with no head for its last note: start a writer on it, and copy again`,
  );
}

/** Brings the target up to the source's latest checkpoint, and gives the copy. Rejects with `ConfigError` or `Damage`. */
export function copyArchive(from: Storage, to: Storage, copied: Copied): Promise<Archive> {
  return to.exclusively(async () => {
    const before = await findArchive(to);
    for (let target = before; ; target = await findArchive(to)) {
      const source = await loadAtHead(from);
      if (target) await checkIsEarlier(source, target);
      await setMark(to, 'copying');
      const ledgerLock = await lockForLedger(to, source.state.policy, await to.lock?.lockedUntil(noteFile(0)));
      try {
        await new Copy(source, to, target, ledgerLock, copied).run();
        break;
      } catch (error) {
        if (!(error instanceof Outdated)) throw error;
      }
    }
    await setMark(to, (await markOf(from)) === 'unproven' ? 'unproven' : 'copied');
    const copy = await loadArchive(to);
    const isInForce = (id: number, archive?: Archive): boolean =>
      archive?.state.holds.some((hold) => hold.id === id) ?? false;
    const released = before?.state.holds.filter(({ id }) => !isInForce(id, copy)) ?? [];
    if (released.length > 0) await liftHolds(copy, released);
    if (copy.state.holds.some(({ id }) => !isInForce(id, before))) await protectForNewHold(copy);
    await renewLocks(copy);
    await sweep(copy);
    await to.folder?.reserveSpace();
    return copy;
  });
}
