import { statfsSync } from 'node:fs';
import type { EncodedBatch } from '../../formats/encoded-batch.js';
import { isDiskFull } from '../../support/files.js';
import type { Log } from '../../support/log.js';
import { OrphanedSpools } from './orphaned-spools.js';
import { logDiskFull, OwnFolder } from './own-folder.js';
import type { Backlog, Chunk, Spool, WaitUntilSafe } from './spool.js';

/** How long a folder for items that come after the shutdown stays open for more. */
const LATE_FOLDER_MS = 100;

export interface DiskSpoolOptions {
  /** Holds the folders of every pipeline that has used the directory. */
  parent: string;
  exporters: readonly string[];
  /** The Avro schema of the items, if they are entries. */
  schema: string | undefined;
  maxBytes: number;
  log: Log;
  /** Is called after each search for orphans. */
  onSearched(): void;
}

/** The spool of a pipeline with a directory: its own folder, and before that the folders that ended processes left. */
export class DiskSpool implements Spool {
  readonly orphans: OrphanedSpools;
  readonly #own: OwnFolder;
  readonly #firstSearch: Promise<void>;
  #appendedBytes = 0;
  readonly #passedBytes = new Map<string, number>();
  #late: OwnFolder | undefined;
  #isClosed = false;

  /** Throws if the folder cannot be made, unless the disk is full: then delivery may be what makes room. */
  constructor(private readonly options: DiskSpoolOptions) {
    const { parent, exporters, log, onSearched } = options;
    this.#own = this.#newFolder();
    try {
      this.#own.make();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      logDiskFull(log, error);
    }
    this.#fitVolume();
    this.orphans = new OrphanedSpools(parent, this.#own.id, exporters, log, onSearched);
    this.#firstSearch = this.orphans.search();
  }

  get id(): string {
    return this.#own.id;
  }

  get end(): number {
    return this.#own.end;
  }

  get bytes(): number {
    return this.#own.bytes + this.orphans.bytes;
  }

  append(batch: EncodedBatch): WaitUntilSafe {
    if (this.#isClosed) return this.#lateFolder().append(batch);
    const waitUntilSafe = this.#own.append(batch);
    this.#appendedBytes += batch.bytes.length;
    return waitUntilSafe;
  }

  backlog(exporter: string): Backlog {
    const orphanedItems = this.orphans.itemsFor(exporter);
    const next = this.#own.nextFor(exporter);
    const bytes = this.#appendedBytes - (this.#passedBytes.get(exporter) ?? 0);
    return { items: orphanedItems + this.end - next, orphanedItems, bytes, next };
  }

  /** Orphans go first, so that a session's older records do. */
  async read(exporter: string, aboutBytes: number): Promise<Chunk | undefined> {
    await this.#firstSearch;
    if (this.#isClosed) return undefined;
    if (this.orphans.itemsFor(exporter) > 0) return this.orphans.read(exporter, aboutBytes);
    if (this.#own.backlogOf(exporter) === 0) return undefined;
    const chunk = await this.#own.read(exporter, aboutBytes);
    const acknowledge: Chunk['acknowledge'] = (lost) => {
      chunk.acknowledge(lost);
      const passed = (this.#passedBytes.get(exporter) ?? 0) + chunk.batch.bytes.length;
      this.#passedBytes.set(exporter, chunk.to === this.end ? this.#appendedBytes : passed);
    };
    return { ...chunk, acknowledge };
  }

  ready(): Promise<void> {
    return this.#firstSearch;
  }

  async idle(): Promise<void> {
    await Promise.all([this.#own.idle(), this.orphans.idle()]);
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    const releases = this.orphans.stop().map((folder) => folder.release());
    await this.idle();
    await Promise.all([...releases, this.#own.release()]);
  }

  closeNow(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const folder of [...this.orphans.stop(), this.#own]) folder.releaseNow();
  }

  #newFolder(): OwnFolder {
    const { parent, exporters, schema, maxBytes, log } = this.options;
    return new OwnFolder(parent, { exporters, schema }, maxBytes, log);
  }

  #fitVolume(): void {
    try {
      const { blocks, bsize } = statfsSync(this.options.parent);
      if (blocks > 0) this.#own.fitVolume(blocks * bsize);
    } catch {
      // Not every file system tells its size, and the usual segments serve there.
    }
  }

  #lateFolder(): OwnFolder {
    if (this.#late) {
      if (this.#late.bytes >= this.options.maxBytes) throw new Error('the pipeline has shut down, and it is full');
      return this.#late;
    }
    const late = this.#newFolder();
    this.#late = late;
    setTimeout(() => this.#releaseWhenQuiet(late), LATE_FOLDER_MS);
    this.options.log.write(
      'warn',
      'records_left',
      `items arrived after shutdown: the next start delivers them from ${late.path}`,
      { path: late.path },
    );
    return late;
  }

  async #releaseWhenQuiet(late: OwnFolder): Promise<void> {
    let syncedEnd = -1;
    while (syncedEnd !== late.end) {
      syncedEnd = late.end;
      await late.idle();
    }
    this.#late = undefined;
    await late.release();
  }
}
