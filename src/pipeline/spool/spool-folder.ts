import { rmSync, truncateSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { ENTRY } from '../../formats/avro.js';
import { codeOf, ignore, messageOf } from '../../support/errors.js';
import { syncFile } from '../../support/files.js';
import type { Log } from '../../support/log.js';
import { type CursorFile, readCursor, takeCursor } from './cursor-file.js';
import {
  cursorPath,
  listSegments,
  lockPath,
  type Manifest,
  manifestPath,
  readManifest,
  type Segment,
  segmentPath,
  VERSION,
} from './layout.js';
import { findEnd, type Place, readRun, type Segments } from './segments.js';
import type { Chunk } from './spool.js';

interface Cursor {
  /** The first item that the exporter has not acknowledged. */
  next: number;
  place?: Place | undefined;
  file?: CursorFile | undefined;
}

/** What one pipeline has appended, and the cursors in it that this process holds. It removes what all have passed. */
export class SpoolFolder implements Segments {
  readonly id: string;
  segments: Segment[] = [];
  end = 0;
  bytes = 0;
  protected readonly cursors = new Map<string, Cursor>();
  #removals: Promise<void> = Promise.resolve();

  protected constructor(
    readonly path: string,
    protected readonly manifest: Manifest,
    protected readonly log: Log,
  ) {
    this.id = basename(path);
  }

  /**
   * Takes the cursors of an ended pipeline: that of one exporter, or all that are free. It gives `undefined` if live
   * processes have them.
   */
  static adopt(path: string, log: Log, exporter?: string): SpoolFolder | undefined {
    const folder = new SpoolFolder(path, readManifest(path), log);
    try {
      for (const id of exporter === undefined ? folder.manifest.exporters : [exporter]) {
        const file = folder.takeCursorFile(id);
        if (file) folder.cursors.set(id, { next: 0, file });
      }
      if (folder.cursors.size === 0) return undefined;
      folder.#load();
      return folder;
    } catch (error) {
      folder.releaseCursors();
      throw error;
    }
  }

  /** The exporters whose cursors this process holds. */
  get exporters(): string[] {
    return [...this.cursors.keys()];
  }

  nextFor(exporter: string): number {
    return this.cursors.get(exporter)?.next ?? readCursor(this.#cursorPath(exporter)) ?? 0;
  }

  backlogOf(exporter: string): number {
    return Math.max(0, this.end - this.nextFor(exporter));
  }

  /** The exporter must have a backlog. */
  async read(exporter: string, aboutBytes: number): Promise<Chunk> {
    const cursor = this.cursors.get(exporter) as Cursor;
    const from = cursor.next;
    const { to, bodies, place } = await readRun(this, from, cursor.place, aboutBytes);
    const acknowledge = (): void => {
      cursor.next = to;
      cursor.place = place;
      this.#save(cursor);
      this.removePassed();
    };
    const batch = { bytes: Buffer.concat(bodies), count: bodies.length > 0 ? to - from : 0 };
    const { version, schema } = this.manifest;
    const isCurrent = version === VERSION && (schema === undefined || schema === ENTRY.canonical);
    return { spoolId: this.id, from, to, batch, schema, isCurrent, acknowledge };
  }

  /** Resolves when nothing is left to remove. */
  idle(): Promise<void> {
    return this.#removals;
  }

  /** Lets go of the cursors at once, and then deletes a folder that every exporter has finished. Never rejects. */
  async release(): Promise<void> {
    try {
      for (const path of this.#releaseAndList()) {
        await this.#removals;
        await rm(path, { recursive: true, force: true });
      }
    } catch (error) {
      this.#cannotRemove(error);
    }
  }

  /** The same, as the process exits. */
  releaseNow(): void {
    try {
      for (const path of this.#releaseAndList()) rmSync(path, { recursive: true, force: true });
    } catch (error) {
      this.#cannotRemove(error);
    }
  }

  protected takeCursorFile(exporter: string): CursorFile | undefined {
    const { exporters, version } = this.manifest;
    return takeCursor(this.#cursorPath(exporter), lockPath(this.path, exporters.indexOf(exporter), version));
  }

  protected releaseCursors(): void {
    for (const cursor of this.cursors.values()) {
      cursor.file?.release();
      cursor.file = undefined;
    }
  }

  /** The lowest cursor of all, those that other processes hold included. */
  protected get lowestCursor(): number {
    return Math.min(...this.manifest.exporters.map((exporter) => this.nextFor(exporter)));
  }

  /** Removes the segments that every cursor has passed, but for the last. */
  protected removePassed(): void {
    if (this.segments.length < 2) return;
    const lowest = this.lowestCursor;
    this.removeFirst(this.segments.findLastIndex(({ first }) => first <= lowest));
  }

  protected removeFirst(count: number): void {
    if (count <= 0) return;
    const passed = this.segments.splice(0, count);
    for (const segment of passed) this.bytes -= segment.bytes;
    const remove = async (): Promise<void> => {
      // After a power cut, a cursor that pointed before the first segment would be taken for a loss.
      await Promise.all(this.manifest.exporters.map((id) => syncFile(this.#cursorPath(id)).catch(ignore)));
      for (const { first } of passed) await rm(segmentPath(this.path, first), { force: true });
    };
    this.#removals = this.#removals.then(remove).catch((error) => this.#cannotRemove(error));
  }

  #load(): void {
    this.segments = listSegments(this.path);
    const last = this.segments.at(-1);
    if (last) {
      const { end, soundBytes } = findEnd(this.path, last);
      this.end = end;
      if (soundBytes < last.bytes) this.#cutTornTail(last, soundBytes);
    }
    this.bytes = this.segments.reduce((sum, { bytes }) => sum + bytes, 0);
    for (const [exporter, cursor] of this.cursors) {
      const saved = readCursor(this.#cursorPath(exporter));
      cursor.next = saved ?? this.segments[0]?.first ?? 0;
      if (saved !== undefined || cursor.next >= this.end) continue;
      this.#save(cursor);
      this.log.write(
        'warn',
        'spool_repaired',
        `a cursor in ${this.path} is damaged: "${exporter}" may get duplicates`,
        { exporter, path: this.path },
      );
    }
  }

  #cutTornTail(last: Segment, soundBytes: number): void {
    const path = segmentPath(this.path, last.first);
    truncateSync(path, soundBytes);
    this.log.write(
      'warn',
      'spool_repaired',
      `cut an unfinished append of ${last.bytes - soundBytes} bytes off ${path}`,
      { path },
    );
    last.bytes = soundBytes;
  }

  /** A full disk that copies on write refuses even this. Delivery must go on, since only that makes room. */
  #save({ file, next }: Cursor): void {
    try {
      file?.save(next);
    } catch (error) {
      const cause = `cannot save a cursor, so a restart may give duplicates: ${messageOf(error)}`;
      this.log.write('warn', 'spool_upkeep_failed', cause, { cause });
    }
  }

  /** Gives what is to be deleted. In this order, what a crash leaves behind is an empty spool, or no spool. */
  #releaseAndList(): string[] {
    this.releaseCursors();
    if (this.lowestCursor < this.end) return [];
    return [...this.segments.map(({ first }) => segmentPath(this.path, first)), manifestPath(this.path), this.path];
  }

  #cursorPath(exporter: string): string {
    return cursorPath(this.path, this.manifest.exporters.indexOf(exporter));
  }

  #cannotRemove(error: unknown): void {
    // Another process that delivered from this spool has been quicker.
    if (codeOf(error) === 'ENOENT') return;
    const cause = `cannot remove delivered parts of a spool: ${messageOf(error)}`;
    this.log.write('warn', 'spool_upkeep_failed', cause, { cause });
  }
}
