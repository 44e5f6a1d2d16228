import { existsSync, statSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { codeOf, messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { isSpoolName, listSegments, manifestPath } from './layout.js';
import type { Chunk } from './spool.js';
import { SpoolFolder } from './spool-folder.js';

const SEARCH_EVERY_MS = 2000;
/** With very many folders, searches come less often, so that they take at most this share of the time. */
const SHARE_OF_TIME = 0.02;
/** The event loop gets a turn after this much work. */
const TURN_MS = 1;
/** A folder that still has no manifest after this long was left by a crash while it was being made or removed. */
const ABANDONED_MS = 3_600_000;

/** What one exporter has left to deliver: by the name of each folder, oldest first, how many items. */
interface ExporterWork {
  folders: Map<string, number>;
  items: number;
  /** The one folder that it has open and locked. */
  current: SpoolFolder | undefined;
}

/**
 * The spool folders that ended processes left. A folder's process has ended when its cursors can be locked.
 * However many there are, each exporter has one open at a time, and a search looks at one at a time.
 */
export class OrphanedSpools {
  /** The size of the folders that this pipeline's exporters have yet to deliver. */
  bytes = 0;
  /** By exporter id, the items that wait for an exporter that this pipeline does not have. */
  stranded: ReadonlyMap<string, number> = new Map();
  readonly unreadable = new Set<string>();
  readonly #work = new Map<string, ExporterWork>();
  readonly #bytesByFolder = new Map<string, number>();
  readonly #releases = new Set<Promise<void>>();
  #search: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(
    private readonly parent: string,
    private readonly ownName: string,
    exporters: readonly string[],
    private readonly log: Log,
    /** Is called after each search. */
    private readonly onSearched: () => void,
  ) {
    for (const exporter of exporters) this.#work.set(exporter, { folders: new Map(), items: 0, current: undefined });
  }

  itemsFor(exporter: string): number {
    return this.#workOf(exporter).items;
  }

  /** Searches now, unless a search is under way, and then again from time to time. Never rejects. */
  search(): Promise<void> {
    clearTimeout(this.#timer);
    this.#search ??= this.#searchAll().then((busyMs) => {
      this.#search = undefined;
      if (this.#isStopped) return;
      this.#timer = setTimeout(() => this.search(), Math.max(SEARCH_EVERY_MS, busyMs / SHARE_OF_TIME)).unref();
      this.onSearched();
    });
    return this.#search;
  }

  /** It gives `undefined` if the exporter's next folder is gone, taken or unreadable. */
  async read(exporter: string, aboutBytes: number): Promise<Chunk | undefined> {
    // Deleting a folder takes descriptors too, so the next one waits for that.
    await this.idle();
    const work = this.#workOf(exporter);
    if (this.#isStopped || work.items === 0) return undefined;
    const name = work.current?.id ?? (work.folders.keys().next().value as string);
    try {
      work.current ??= SpoolFolder.adopt(join(this.parent, name), this.log, exporter);
      const folder = work.current;
      if (folder?.backlogOf(exporter)) return this.#counted(exporter, folder, await folder.read(exporter, aboutBytes));
    } catch (error) {
      this.#cannotRead(name, error);
    }
    this.#note(exporter, name, 0, 0);
    this.#releaseCurrent(work);
    return undefined;
  }

  /** Resolves when the finished folders are deleted. */
  async idle(): Promise<void> {
    await Promise.all(this.#releases);
  }

  /** Ends the searches, and gives the folders that are open. */
  stop(): SpoolFolder[] {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    const open = [...this.#work.values()].flatMap(({ current }) => current ?? []);
    for (const work of this.#work.values()) work.current = undefined;
    return open;
  }

  #counted(exporter: string, folder: SpoolFolder, chunk: Chunk): Chunk {
    const acknowledge: Chunk['acknowledge'] = (lost) => {
      chunk.acknowledge(lost);
      this.#note(exporter, folder.id, folder.backlogOf(exporter), folder.bytes);
      if (folder.backlogOf(exporter) === 0) this.#releaseCurrent(this.#workOf(exporter));
    };
    return { ...chunk, acknowledge };
  }

  #releaseCurrent(work: ExporterWork): void {
    const releasing = work.current?.release();
    work.current = undefined;
    if (!releasing) return;
    this.#releases.add(releasing);
    void releasing.then(() => this.#releases.delete(releasing));
  }

  #workOf(exporter: string): ExporterWork {
    return this.#work.get(exporter) as ExporterWork;
  }

  /** Notes how many items a folder has for an exporter. Its size counts as long as any exporter has items in it. */
  #note(exporter: string, name: string, items: number, folderBytes: number): void {
    const work = this.#workOf(exporter);
    work.items += items - (work.folders.get(name) ?? 0);
    if (items > 0) work.folders.set(name, items);
    else work.folders.delete(name);

    const before = this.#bytesByFolder.get(name) ?? 0;
    const isWanted = [...this.#work.values()].some(({ folders }) => folders.has(name));
    if (!isWanted) this.#bytesByFolder.delete(name);
    else if (items > 0) this.#bytesByFolder.set(name, folderBytes);
    this.bytes += (this.#bytesByFolder.get(name) ?? 0) - before;
  }

  /** Gives the time for which it kept the event loop busy. */
  async #searchAll(): Promise<number> {
    const names = await readdir(this.parent).catch((error) => this.#cannotRead('', error) ?? []);
    const present = new Set(['', ...names]);
    for (const name of this.unreadable) if (!present.has(name)) this.unreadable.delete(name);
    const stranded = new Map<string, number>();
    let busyMs = 0;
    let nextTurnAt = TURN_MS;
    for (const name of names.filter(isSpoolName).sort()) {
      if (this.#isStopped) break;
      if (name === this.ownName) continue;
      const began = performance.now();
      const looking = this.#lookAt(name, stranded).catch((error) => this.#cannotRead(name, error));
      busyMs += performance.now() - began;
      await looking;
      if (busyMs < nextTurnAt) continue;
      await nextTurn();
      nextTurnAt = busyMs + TURN_MS;
    }
    this.stranded = stranded;
    return busyMs;
  }

  /** It holds the folder's locks only until its first `await`, so pipelines of one process never meet. */
  async #lookAt(name: string, stranded: Map<string, number>): Promise<void> {
    const path = join(this.parent, name);
    if (!existsSync(manifestPath(path)) || statSync(manifestPath(path)).size === 0) return sweep(path);
    const folder = SpoolFolder.adopt(path, this.log);
    this.unreadable.delete(name);
    if (!folder) return;
    for (const exporter of folder.exporters) {
      const items = folder.backlogOf(exporter);
      if (this.#work.has(exporter)) this.#adopt(exporter, folder, items);
      else if (items > 0) stranded.set(exporter, (stranded.get(exporter) ?? 0) + items);
    }
    await folder.release();
  }

  #adopt(exporter: string, folder: SpoolFolder, items: number): void {
    if (items > 0 && !this.#workOf(exporter).folders.has(folder.id))
      this.log.write(
        'info',
        'spool_adopted',
        `exporter "${exporter}" takes over ${items} items that an ended process left in ${folder.path}`,
        { exporter, count: items },
      );
    this.#note(exporter, folder.id, items, folder.bytes);
  }

  /** The next search tries again. */
  #cannotRead(name: string, error: unknown): undefined {
    if (codeOf(error) === 'ENOENT' || this.unreadable.has(name)) return;
    this.unreadable.add(name);
    const path = join(this.parent, name);
    const cause = messageOf(error);
    this.log.write('error', 'spool_unreadable', `the spool ${path} is left as it is, undelivered: ${cause}`, {
      path,
      cause,
    });
  }
}

async function sweep(path: string): Promise<void> {
  if (listSegments(path).length > 0) throw new Error('its spool.json is missing or empty');
  if (Date.now() - statSync(path).mtimeMs > ABANDONED_MS) await rm(path, { recursive: true, force: true });
}
