/**
 * Which files the receiver knows, and what became of those that are gone.
 *
 * A file is known by its inode, so a rename changes nothing. It is opened as soon as it is seen, so that it can still be
 * read after rotation has deleted it.
 */
import { closeSync, fstatSync, openSync, type Stats, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { unlessMissing } from '../../src/support/files.js';
import type { Bookmark } from './bookmarks.js';
import type { ListedFile } from './file-set.js';
import { START } from './position.js';

const MOST_OPEN_FILES = 256;
/** A rename can hide a file from one listing, and its compressed copy may come a moment after it has gone. */
const GRACE_MS = 1000;
/** How long after its last change a file stays open for a writer that still has it, and is remembered once it is gone. */
const LINGER_MS = 30_000;
/** For the estimate of lost lines, in a file of which none was read. */
const USUAL_LINE_BYTES = 600;

export interface KnownFile {
  bookmark: Bookmark;
  fd: number | undefined;
  /** Its size and time of change, as last seen. */
  state: string | null;
  modifiedAt: number;
  /** When this process last saw it change. */
  changedAt: number;
  missingSince: number | undefined;
}

export interface Loss {
  count: number;
  cause: string;
}

const keyOf = ({ dev, ino }: Stats): string => `${dev}:${ino}`;

export const isLive = ({ bookmark, missingSince }: KnownFile): boolean =>
  bookmark.path === bookmark.livePath && missingSince === undefined;

function known(bookmark: Bookmark): KnownFile {
  const unseen = { state: null, modifiedAt: 0, changedAt: performance.now() };
  return { bookmark, fd: undefined, ...unseen, missingSince: undefined };
}

function newBookmark({ path, livePath, stats }: ListedFile): Bookmark {
  const unread = { position: START, seenBytes: stats.size, readWhen: null, mayHaveMore: true, hasCopy: false };
  return { key: keyOf(stats), bornAt: stats.birthtimeMs, path, livePath, ...unread, mayHideOthers: false };
}

function noteState(file: KnownFile, { size, mtimeMs }: Stats): void {
  const state = `${size} ${mtimeMs}`;
  if (state !== file.state) file.changedAt = performance.now();
  file.state = state;
  file.modifiedAt = mtimeMs;
}

/** Whether a later file has been given its inode. For a file that was empty, the text cannot tell. */
function isReborn({ bookmark, fd }: KnownFile, { path, stats }: ListedFile): boolean {
  if (fd !== undefined || stats.birthtimeMs === bookmark.bornAt) return false;
  // Where a file system keeps no births, Node gives the time of the last change in their place.
  const folder = statSync(dirname(path));
  return folder.birthtimeMs !== folder.ctimeMs;
}

function lossOf({ path, position, seenBytes, mayHaveMore, mayHideOthers, hasCopy }: Bookmark): Loss | undefined {
  const unreadBytes = seenBytes - position.offset;
  if (hasCopy || (unreadBytes <= 0 && !mayHaveMore && !mayHideOthers)) return undefined;
  const lineBytes = position.lines > 0 ? position.offset / position.lines : USUAL_LINE_BYTES;
  const what = `${path} was removed or replaced, and no file of the set has its text after line ${position.lines}`;
  return {
    count: Math.max(1, Math.round(unreadBytes / lineBytes)),
    cause: `${what}. How much it had is not known, so the count is an estimate: keep more rotated files`,
  };
}

export class KnownFiles {
  /** Whether a bookmark has changed since the last save. */
  isChanged = false;
  readonly #all = new Set<KnownFile>();
  readonly #byKey = new Map<string, KnownFile>();
  readonly #open = new Set<KnownFile>();

  constructor(
    bookmarks: readonly Bookmark[],
    private readonly warn: (message: string) => void,
  ) {
    for (const bookmark of bookmarks) this.#add(known(bookmark));
  }

  get all(): KnownFile[] {
    return [...this.#all];
  }

  /** Those that may have something to read, oldest first. */
  get due(): KnownFile[] {
    const due = this.all.filter((file) => this.#isDue(file));
    return due.sort((a, b) => Number(isLive(a)) - Number(isLive(b)) || a.modifiedAt - b.modifiedAt);
  }

  /** Brings what it knows in line with a listing. */
  update(listing: readonly ListedFile[]): void {
    const unlisted = new Set(this.#all);
    const newlyRotated: ListedFile[] = [];
    for (const listed of this.#withoutStrangers(listing)) {
      const { path, livePath, stats } = listed;
      let file = this.#byKey.get(keyOf(stats));
      if (file && isReborn(file, listed)) unlisted.add(this.detachText(file));
      file ??= this.#add(known(newBookmark(listed)));
      unlisted.delete(file);
      this.isChanged ||= file.bookmark.path !== path;
      Object.assign(file.bookmark, { path, livePath, bornAt: stats.birthtimeMs, mayHideOthers: false });
      file.missingSince = undefined;
      noteState(file, stats);
      if (path !== livePath && file.state !== file.bookmark.readWhen) newlyRotated.push(listed);
      if (!this.#isDue(file) && !isLive(file)) continue;
      try {
        if (file.fd === undefined && this.#hasRoom()) this.open(file);
      } catch {
        // Reading it tries again, and reports the error.
      }
    }
    for (const file of unlisted) this.#noteMissing(file, newlyRotated);
  }

  /** Gives `undefined` if the file is no longer under its last name. */
  open(file: KnownFile): number | undefined {
    if (file.fd !== undefined || file.missingSince !== undefined) return file.fd;
    let fd: number;
    try {
      fd = openSync(file.bookmark.path, 'r');
    } catch (error) {
      return unlessMissing(error);
    }
    if (keyOf(fstatSync(fd)) !== file.bookmark.key) {
      closeSync(fd);
      return undefined;
    }
    this.#open.add(file);
    file.fd = fd;
    return fd;
  }

  /** Call it after reading a file, which may have been opened past the limit for that. */
  release(file: KnownFile): void {
    if (this.#open.size > MOST_OPEN_FILES) this.#close(file);
  }

  /** The file now has another text, and is read anew. The old text is remembered, since a copy of it may turn up. */
  detachText(file: KnownFile): KnownFile {
    const old = this.#add(known({ ...file.bookmark, key: null }));
    old.missingSince = performance.now();
    Object.assign(file.bookmark, { position: START, seenBytes: 0, readWhen: null, mayHaveMore: true, hasCopy: false });
    return old;
  }

  /** Call it when every file of the listing of that time has been read. Each loss is given once. */
  takeLosses(listedAt: number): Loss[] {
    const losses: Loss[] = [];
    for (const file of this.#all) {
      const { bookmark, missingSince } = file;
      const isIdle = !this.#isDue(file) && performance.now() - file.changedAt > LINGER_MS;
      if (isIdle && !isLive(file)) this.#close(file);
      if (missingSince === undefined || listedAt - missingSince < GRACE_MS || this.#isDue(file)) continue;
      const loss = lossOf(bookmark);
      if (loss) {
        losses.push(loss);
        Object.assign(bookmark, { seenBytes: 0, mayHaveMore: false, mayHideOthers: false });
        this.isChanged = true;
      }
      if (isIdle && listedAt - missingSince > LINGER_MS) this.#forget(file);
    }
    return losses;
  }

  close(): void {
    for (const file of this.#open) this.#close(file);
  }

  /** Files with doubtful names are rotated ones if a known file has been renamed to such a name. */
  #withoutStrangers(listing: readonly ListedFile[]): ListedFile[] {
    const isKnown = (listed: ListedFile): boolean => {
      const file = this.#byKey.get(keyOf(listed.stats));
      return file?.bookmark.livePath === listed.livePath && !isReborn(file, listed);
    };
    const proven = new Set(
      listing.filter((listed) => listed.isDoubtful && isKnown(listed)).map(({ livePath }) => livePath),
    );
    return listing.filter(({ isDoubtful, livePath }) => !isDoubtful || proven.has(livePath));
  }

  #isDue(file: KnownFile): boolean {
    const { bookmark, fd, state, missingSince } = file;
    if (missingSince !== undefined && fd === undefined) return false;
    return state !== bookmark.readWhen || (bookmark.mayHaveMore && !isLive(file));
  }

  #noteMissing(file: KnownFile, newlyRotated: readonly ListedFile[]): void {
    const { bookmark, fd } = file;
    const successors = newlyRotated.filter(({ livePath }) => livePath === bookmark.livePath);
    const stats = fd === undefined ? undefined : fstatSync(fd);
    if (stats) noteState(file, stats);
    // With none of its text in hand, nothing tells which of the compressed files it became.
    const isUnknown = bookmark.position.offset === 0 && !stats?.size;
    if (isUnknown && successors.some(({ path }) => path.endsWith('.gz'))) {
      if (!stats && bookmark.mayHaveMore) {
        const doubt = 'It reads the compressed files that are there, and cannot tell whether older ones were deleted';
        this.warn(`${bookmark.path} was rotated and compressed before any of it was read. ${doubt}`);
      }
      Object.assign(bookmark, { seenBytes: 0, mayHaveMore: false, mayHideOthers: false });
    }
    bookmark.mayHideOthers ||= isLive(file) && bookmark.mayHaveMore && successors.length > 0;
    this.isChanged ||= file.missingSince === undefined;
    file.missingSince ??= performance.now();
  }

  /** Makes room by closing a file that has nothing to read and no writer. */
  #hasRoom(): boolean {
    if (this.#open.size < MOST_OPEN_FILES) return true;
    const choice = [...this.#open].find((file) => !this.#isDue(file) && !isLive(file));
    if (choice) this.#close(choice);
    return choice !== undefined;
  }

  #add(file: KnownFile): KnownFile {
    this.#all.add(file);
    if (file.bookmark.key !== null) this.#byKey.set(file.bookmark.key, file);
    this.isChanged = true;
    return file;
  }

  #forget(file: KnownFile): void {
    this.#close(file);
    this.#all.delete(file);
    if (file.bookmark.key !== null) this.#byKey.delete(file.bookmark.key);
    this.isChanged = true;
  }

  #close(file: KnownFile): void {
    if (file.fd !== undefined) closeSync(file.fd);
    file.fd = undefined;
    this.#open.delete(file);
  }
}
