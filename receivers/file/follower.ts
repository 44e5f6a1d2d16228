/**
 * Reads each line of a set of files once, whatever rotation does to them.
 *
 * A rename keeps a file's inode, and so its position. A copy, compressed or not, is known by its text: it takes over the
 * position of the file whose text it has. Where that cannot be told for sure, the lines are read again, and never skipped.
 */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Intake } from '../../src/pipeline/contracts.js';
import { messageOf } from '../../src/support/errors.js';
import { type Bookmark, hasFingerprint, type SingleBookmark } from './bookmarks.js';
import { type Content, contentOf, readAt } from './content.js';
import type { FileSet } from './file-set.js';
import { isLive, type KnownFile, KnownFiles } from './known-files.js';
import { hasTail, type Lines, positionAt, readHead, readLines } from './position.js';

/** A rotated file that has not changed for this long is reported if it ends in the middle of a line or of its gzip. */
const QUIET_MS = 5000;

/** Resolves when the pipelines have the lines. If it rejects, they come again. */
export type TakeLines = (lines: Lines, path: string) => Promise<void>;

export class Follower {
  readonly files: KnownFiles;
  /** How long the last listing took. */
  listingMs = 0;

  constructor(
    private readonly set: FileSet,
    bookmarks: readonly Bookmark[],
    private readonly intake: Pick<Intake, 'lose' | 'refuse' | 'warn'>,
  ) {
    this.files = new KnownFiles(bookmarks, (message) => intake.warn(message, 'source_unreadable'));
  }

  /** Looks for new, renamed and deleted files. It may be called at any time, also while lines are being taken. */
  list(): void {
    const began = performance.now();
    this.files.update(this.set.list());
    this.listingMs = performance.now() - began;
  }

  /** Reads every file as far as it goes now, oldest first. Gives whether it should be called again at once. */
  async readAll(take: TakeLines, signal: AbortSignal): Promise<boolean> {
    const listedAt = performance.now();
    const knownBefore = new Set(this.files.all);
    this.list();
    // A listing that a rotation interrupts can show the new file without the renamed one, whose lines come first.
    if (this.files.all.some((file) => !knownBefore.has(file))) this.list();
    let hasMoved = false;
    let isEveryCopyKnown = true;
    for (const file of this.files.due) {
      const { position } = file.bookmark;
      // A listing may come while it is read, and show more than this reading will see.
      const seen = { state: file.state, wasLive: isLive(file) };
      const outcome = await this.#withContent(file, signal, (content) => this.#read(file, seen, content, take, signal));
      // Its old text may be in a copy that was not listed yet, and that comes first.
      if (outcome === 'other text') return true;
      if (outcome === 'being compressed') isEveryCopyKnown = false;
      hasMoved ||= position !== file.bookmark.position;
    }
    if (isEveryCopyKnown)
      for (const { count, cause } of this.files.takeLosses(listedAt)) this.intake.lose(count, cause);
    return hasMoved;
  }

  /** Goes on from a bookmark of version 1. The files that are older than its file count as read. */
  async resume(bookmark: SingleBookmark, signal: AbortSignal): Promise<void> {
    this.list();
    if (bookmark.offset === 0) return;
    let isFound = false;
    for (const file of this.files.due.reverse()) {
      await this.#withContent(file, signal, async (content) => {
        if (isFound) file.bookmark.position = await positionAt(content, content.size, 0);
        else if (await hasFingerprint(content, bookmark)) {
          file.bookmark.position = await positionAt(content, bookmark.offset, bookmark.lines);
          isFound = true;
        }
      });
    }
    if (!isFound)
      this.intake.lose(1, `the file that was read up to line ${bookmark.lines} is gone, with what came after`);
  }

  /** A file that cannot be read holds up no other. */
  async #withContent<Result>(
    file: KnownFile,
    signal: AbortSignal,
    use: (content: Content) => Promise<Result>,
  ): Promise<Result | undefined> {
    signal.throwIfAborted();
    let content: Content | undefined;
    try {
      const fd = this.files.open(file);
      content = fd === undefined ? undefined : await contentOf(fd);
      return content && (await use(content));
    } catch (error) {
      signal.throwIfAborted();
      this.intake.warn(`cannot read ${file.bookmark.path}: ${messageOf(error)}`, 'source_unreadable');
      return undefined;
    } finally {
      content?.close();
      this.files.release(file);
    }
  }

  async #read(
    file: KnownFile,
    { state, wasLive }: { state: string | null; wasLive: boolean },
    content: Content,
    take: TakeLines,
    signal: AbortSignal,
  ): Promise<'other text' | 'being compressed' | undefined> {
    const { bookmark } = file;
    const isQuiet = performance.now() - file.changedAt > QUIET_MS;
    if (content.isCut && !isQuiet) return 'being compressed';
    const head = await readHead(content);
    const isSameText =
      bookmark.position.offset === 0 ||
      (head === bookmark.position.head && (await hasTail(content, bookmark.position)));
    if (!isSameText) return this.#startAnew(file);
    bookmark.seenBytes = content.size;
    const relatives = this.files.all.filter((other) => other !== file && other.bookmark.position.head === head);
    await this.#skipToFurthestCopy(file, content, relatives);

    for (;;) {
      const lines = await readLines(content, bookmark.position);
      if (lines === 'other text') return this.#startAnew(file);
      if (!lines) break;
      const original = await this.#fileThatHas(lines, relatives);
      if (original) await nextTurn();
      else await take(lines, bookmark.path);
      if (original) original.bookmark.hasCopy = true;
      bookmark.hasCopy = original !== undefined;
      bookmark.position = lines.to;
      this.files.isChanged = true;
      signal.throwIfAborted();
    }
    if (bookmark.position.offset < content.size && !wasLive) {
      if (!isQuiet) return undefined;
      // The position stays before the line, so it is still read if a slow writer ends it after all.
      const place = `line ${bookmark.position.lines + 1} of ${bookmark.path}`;
      this.intake.refuse(place, 'it breaks off, and its file has been rotated');
      bookmark.seenBytes = bookmark.position.offset;
    }
    if (content.isCut && !bookmark.hasCopy)
      this.intake.lose(
        1,
        `${bookmark.path} is cut or damaged after line ${bookmark.position.lines}, and the rest cannot be counted`,
      );
    bookmark.readWhen = state;
    bookmark.mayHaveMore = wasLive && !content.isCompressed;
    this.files.isChanged = true;
    return undefined;
  }

  #startAnew(file: KnownFile): 'other text' {
    this.files.detachText(file);
    return 'other text';
  }

  /** `relatives` are the other files that begin with the same line. */
  async #skipToFurthestCopy({ bookmark }: KnownFile, content: Content, relatives: readonly KnownFile[]): Promise<void> {
    const ahead = relatives
      .map((other) => other.bookmark)
      .filter(({ position: { offset } }) => offset >= bookmark.position.offset && offset <= content.size)
      .sort((a, b) => a.position.offset - b.position.offset);
    for (const other of ahead) {
      if (!(await hasTail(content, other.position))) continue;
      bookmark.position = other.position;
      bookmark.hasCopy = true;
      other.hasCopy = true;
    }
  }

  /** For a copy that is shorter than what was read of its original, as while it is being made. */
  async #fileThatHas({ bytes, from, to }: Lines, relatives: readonly KnownFile[]): Promise<KnownFile | undefined> {
    for (const other of relatives) {
      const { fd, bookmark } = other;
      if (fd === undefined || bookmark.position.offset < to.offset) continue;
      if (
        readAt(fd, from.offset, bytes.length).equals(bytes) &&
        (await hasTail(await contentOf(fd), bookmark.position))
      )
        return other;
    }
    return undefined;
  }
}
