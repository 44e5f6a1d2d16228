import fs from 'node:fs';
import { join } from 'node:path';
import type { EncodedBatch } from '../../formats/encoded-batch.js';
import { messageOf } from '../../support/errors.js';
import {
  allEnded,
  isDiskFull,
  parentsOfMade,
  syncData,
  syncDirectory,
  syncFile,
  writeFully,
} from '../../support/files.js';
import type { Log } from '../../support/log.js';
import { encodeFrames } from './frame.js';
import {
  type Manifest,
  manifestPath,
  newSpoolName,
  type Segment,
  segmentPath,
  VERSION,
  writeManifest,
} from './layout.js';
import { type Chunk, segmentBytesFor, type WaitUntilSafe } from './spool.js';
import { SpoolFolder } from './spool-folder.js';

const BACKGROUND_SYNC_MS = 100;

export function logDiskFull(log: Log, error: unknown): void {
  const message = `the disk is full, so the spool takes nothing until there is room: ${messageOf(error)}`;
  log.write('warn', 'disk_full', message);
}

/** The folder that this pipeline appends to. Nobody appends to it after the pipeline has ended. */
export class OwnFolder extends SpoolFolder {
  #segmentBytes: number;
  #isMade = false;
  #isReleased = false;
  #lastAppendFailed = false;
  #active: { segment: Segment; fd: number } | undefined;
  /** What the next sync must cover beside the active segment: full segments, new names, and a new manifest. */
  #unsynced = { retiredFds: [] as number[], directories: new Set<string>(), hasManifest: false };
  #syncedTo = 0;
  /** After a failed fsync the kernel may have dropped any earlier write, and the next fsync would not say so. */
  #doubt: { to: number; error: unknown } | undefined;
  #lastSync: Promise<void> = Promise.resolve();
  #nextSync: Promise<void> | undefined;
  #syncTimer: NodeJS.Timeout | undefined;

  /** It touches no file yet. */
  constructor(parent: string, manifest: Omit<Manifest, 'version'>, maxBytes: number, log: Log) {
    super(join(parent, newSpoolName()), { version: VERSION, ...manifest }, log);
    this.#segmentBytes = segmentBytesFor(maxBytes);
    for (const exporter of manifest.exporters) this.cursors.set(exporter, { next: 0 });
  }

  /** Makes the folder. The manifest comes last, so nobody looks at the spool before its cursors are locked. */
  make(): void {
    this.#isMade = false;
    try {
      const firstMade = fs.mkdirSync(this.path, { recursive: true, mode: 0o700 });
      for (const path of [this.path, ...parentsOfMade(this.path, firstMade)]) this.#unsynced.directories.add(path);
      this.releaseCursors();
      for (const [exporter, cursor] of this.cursors) {
        cursor.file = this.takeCursorFile(exporter);
        cursor.file?.save(cursor.next);
      }
      writeManifest(this.path, this.manifest);
    } catch (error) {
      this.releaseCursors();
      if (this.end === 0 && fs.existsSync(this.path)) fs.rmSync(this.path, { recursive: true, force: true });
      throw error;
    }
    this.#unsynced.hasManifest = true;
    this.#isMade = true;
  }

  /** On a small volume, delivered items in the last segment would otherwise take much of the room. */
  fitVolume(volumeBytes: number): void {
    this.#segmentBytes = Math.min(this.#segmentBytes, segmentBytesFor(volumeBytes / 2));
  }

  /** One synchronous write. If it throws, nothing was appended. */
  append(batch: EncodedBatch): WaitUntilSafe {
    const from = this.end;
    try {
      this.#write(encodeFrames(from, batch));
    } catch (error) {
      if (isDiskFull(error) && !this.#lastAppendFailed) logDiskFull(this.log, error);
      this.#lastAppendFailed = true;
      this.removePassed();
      throw error;
    }
    this.#lastAppendFailed = false;
    this.end += batch.count;
    const to = this.end;
    this.#syncTimer ??= setTimeout(() => this.#syncSoon(), BACKGROUND_SYNC_MS).unref();
    // All who wait at one time share one fsync.
    return async () => {
      if (to > this.#syncedTo) await this.#syncSoon();
      if (this.#doubt && from < this.#doubt.to) throw this.#doubt.error;
      return [];
    };
  }

  override read(exporter: string, aboutBytes: number): Promise<Chunk> {
    this.#restoreIfRemoved();
    return super.read(exporter, aboutBytes);
  }

  override async idle(): Promise<void> {
    await (this.end > this.#syncedTo ? this.#syncSoon() : (this.#nextSync ?? this.#lastSync));
    await super.idle();
  }

  /** Call it when `idle`. */
  override release(): Promise<void> {
    this.#closeFiles();
    return super.release();
  }

  override releaseNow(): void {
    this.#closeFiles();
    super.releaseNow();
  }

  /** When the disk is full, the last segment goes too, since it may be all that fills the disk. */
  protected override removePassed(): void {
    const isAllDelivered = this.#lastAppendFailed && this.bytes > 0 && this.lowestCursor >= this.end;
    if (!isAllDelivered) {
      super.removePassed();
      return;
    }
    this.#retireActive();
    this.removeFirst(this.segments.length);
    // Its space is free only once the sync has closed it.
    void this.#syncSoon();
  }

  #write(frames: Buffer): void {
    if (!this.#isMade) this.make();
    let active = this.#active;
    if (!active || (active.segment.bytes > 0 && active.segment.bytes + frames.length > this.#segmentBytes)) {
      this.#restoreIfRemoved();
      active = this.#activate({ first: this.end, bytes: 0 });
      this.segments.push(active.segment);
    }
    const { segment, fd } = active;
    try {
      writeFully(fd, frames, segment.bytes);
    } catch (error) {
      fs.ftruncateSync(fd, segment.bytes);
      throw error;
    }
    segment.bytes += frames.length;
    this.bytes += frames.length;
  }

  #activate(segment: Segment): { segment: Segment; fd: number } {
    const fd = fs.openSync(segmentPath(this.path, segment.first), 'w+', 0o600);
    this.#retireActive();
    this.#active = { segment, fd };
    this.#unsynced.directories.add(this.path);
    return this.#active;
  }

  #retireActive(): void {
    if (this.#active) this.#unsynced.retiredFds.push(this.#active.fd);
    this.#active = undefined;
  }

  /** A cleaner may remove the folder under a live process. Its open segment is still there to be copied back. */
  #restoreIfRemoved(): void {
    const active = this.#active;
    if (this.#isReleased) return;
    if (active ? fs.fstatSync(active.fd).nlink > 0 : fs.existsSync(manifestPath(this.path))) return;
    this.make();
    if (active) writeFully(this.#activate(active.segment).fd, fs.readFileSync(active.fd), 0);
  }

  #closeFiles(): void {
    this.#isReleased = true;
    clearTimeout(this.#syncTimer);
    this.#retireActive();
    for (const fd of this.#unsynced.retiredFds.splice(0)) fs.closeSync(fd);
  }

  #syncSoon(): Promise<void> {
    this.#nextSync ??= this.#lastSync.then(() => {
      this.#nextSync = undefined;
      this.#lastSync = this.#syncNow();
      return this.#lastSync;
    });
    return this.#nextSync;
  }

  /** Never rejects. */
  async #syncNow(): Promise<void> {
    clearTimeout(this.#syncTimer);
    this.#syncTimer = undefined;
    const to = this.end;
    if (to === this.#syncedTo && this.#unsynced.retiredFds.length === 0) return;
    try {
      await this.#syncFiles();
    } catch (error) {
      this.#doubt = { to: this.end, error };
      const message = `fsync of the spool failed, so a power cut could lose records: ${messageOf(error)}`;
      this.log.write('error', 'fsync_failed', message, { cause: messageOf(error) });
    }
    this.#syncedTo = to;
  }

  async #syncFiles(): Promise<void> {
    this.#restoreIfRemoved();
    const { retiredFds, directories, hasManifest } = this.#unsynced;
    this.#unsynced = { retiredFds: [], directories: new Set(), hasManifest: false };
    const syncs = [...retiredFds, ...(this.#active ? [this.#active.fd] : [])].map(syncData);
    if (hasManifest) syncs.push(syncFile(manifestPath(this.path)));
    for (const path of directories) syncs.push(syncDirectory(path));
    try {
      await allEnded(syncs);
    } catch (error) {
      this.#unsynced.hasManifest ||= hasManifest;
      for (const path of directories) this.#unsynced.directories.add(path);
      throw error;
    } finally {
      for (const fd of retiredFds) fs.closeSync(fd);
    }
  }
}
