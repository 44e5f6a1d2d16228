import { dirname, isAbsolute, relative, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseObjects } from '../../src/formats/json-stream.js';
import type { Intake, Receiver } from '../../src/pipeline/contracts.js';
import { milliseconds } from '../../src/support/config.js';
import { ignore, messageOf } from '../../src/support/errors.js';
import { arrivalOf } from '../parsed-records.js';
import { acceptPatiently } from '../retry.js';
import { loadBookmarks, saveBookmarks } from './bookmarks.js';
import { FileSet } from './file-set.js';
import { FolderWatch } from './folder-watch.js';
import { Follower } from './follower.js';
import type { Lines } from './position.js';

/** While it catches up. Replacing a file costs some disks far more than the lines between two saves. */
const SAVE_EVERY_MS = 1000;
/** After a listing, the next waits this many times as long as that took, so that many files cannot take all the time. */
const LISTING_PAUSES = { afterRename: 3, whenIdle: 20 } as const;

const pattern = z.string().min(1);

export const fileReceiverSchema = z.strictObject({
  /** Each is a path or a glob pattern. */
  path: z.union([pattern, z.array(pattern).min(1)], 'must be a path or a pattern, or a list of them'),
  exclude: z.array(pattern).default([]),
  pollMs: milliseconds.default(200),
});

/** Short, for a file under the working directory. */
function nameOf(path: string): string {
  const way = relative('.', path);
  return way.startsWith('..') || isAbsolute(way) ? path : way;
}

/** Follows files of JSON lines. A bookmark moves only after the pipelines have the lines before it. */
export class FileReceiver implements Receiver {
  readonly #stop = new AbortController();
  readonly #set: FileSet;
  #running: Promise<void> | undefined;
  #listingTimer: NodeJS.Timeout | undefined;
  #savedAt = -Infinity;

  constructor(private readonly config: z.output<typeof fileReceiverSchema>) {
    this.#set = new FileSet(config);
  }

  async start(intake: Intake): Promise<void> {
    const saved = intake.directory === undefined ? [] : await loadBookmarks(intake.directory);
    const follower = new Follower(this.#set, Array.isArray(saved) ? saved : [], intake);
    const watch = new FolderWatch((path) => this.#set.has(path) && this.#listSoon(follower));
    watch.follow(this.#set.folders);
    if (!Array.isArray(saved)) await follower.resume(saved, this.#stop.signal);
    this.#running = this.#run(follower, watch, intake).finally(() => {
      watch.follow([]);
      clearTimeout(this.#listingTimer);
      follower.files.close();
    });
    if (follower.files.all.length === 0) {
      const wanted = [this.config.path].flat().map((path) => resolve(path));
      intake.warn(`waits for ${wanted.join(' or ')}, which does not exist yet`, 'source_unreadable');
    }
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#running;
  }

  /** A writer that rotates quickly may delete a file before the next poll, so each new one is opened at once. */
  #listSoon(follower: Follower): void {
    const list = (): void => {
      this.#listingTimer = undefined;
      try {
        follower.list();
      } catch {
        // The next poll reports it.
      }
    };
    this.#listingTimer ??= setTimeout(list, LISTING_PAUSES.afterRename * follower.listingMs);
  }

  async #run(follower: Follower, watch: FolderWatch, intake: Intake): Promise<void> {
    const { signal } = this.#stop;
    const take = async (lines: Lines, path: string): Promise<void> => {
      if (performance.now() - this.#savedAt >= SAVE_EVERY_MS) await this.#save(follower, intake);
      await this.#take(lines, path, intake);
    };
    while (!signal.aborted) {
      try {
        const hasMore = await follower.readAll(take, signal);
        watch.follow([...this.#set.folders, ...follower.files.all.map(({ bookmark }) => dirname(bookmark.path))]);
        if (hasMore) continue;
      } catch (error) {
        if (!signal.aborted) intake.warn(`cannot list its files: ${messageOf(error)}`, 'source_unreadable');
      }
      await this.#save(follower, intake);
      const pauseMs = Math.max(this.config.pollMs, LISTING_PAUSES.whenIdle * follower.listingMs);
      await sleep(pauseMs, undefined, { signal }).catch(ignore);
    }
    await this.#save(follower, intake);
  }

  async #save({ files }: Follower, intake: Intake): Promise<void> {
    if (!files.isChanged || intake.directory === undefined) return;
    files.isChanged = false;
    try {
      await saveBookmarks(
        intake.directory,
        files.all.map(({ bookmark }) => bookmark),
      );
    } catch (error) {
      files.isChanged = true;
      intake.warn(
        `cannot save its bookmarks, so a restart may give duplicates: ${messageOf(error)}`,
        'bookmarks_unsaved',
      );
    }
    this.#savedAt = performance.now();
  }

  async #take({ bytes, from }: Lines, path: string, intake: Intake): Promise<void> {
    // A writer that keeps its place after a truncation leaves a hole of zeros before its next line.
    const start = bytes.findIndex((byte) => byte !== 0);
    if (start < 0) return;
    const hint = bytes.includes(0, start) ? '; if the file is UTF-16, write it as UTF-8' : '';
    const objects = parseObjects(bytes.subarray(start));
    for (const parsed of objects) if (parsed.problem !== undefined) parsed.problem += hint;
    const arrival = arrivalOf(objects, (line) => `line ${from.lines + line} of ${nameOf(path)}`, intake);
    await acceptPatiently(intake, arrival, this.#stop.signal);
  }
}
