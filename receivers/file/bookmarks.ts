import { hash } from 'node:crypto';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../../src/record/json.js';
import { makeDirectory, replaceFile, unlessMissing } from '../../src/support/files.js';
import type { Content } from './content.js';
import { positionSchema } from './position.js';

const bookmarkSchema = z.object({
  /** The device and the inode. `null` for a text that is no longer in the file where it was read. */
  key: z.string().nullable(),
  /** When the file was made, which tells it from a later one with the same inode. */
  bornAt: z.number(),
  path: z.string(),
  livePath: z.string(),
  position: positionSchema,
  /** How long its text was last seen to be. */
  seenBytes: z.number(),
  /** The file's size and time of change when nothing in it was left to read. */
  readWhen: z.string().nullable(),
  /** Whether its writer may have added lines since it was read. */
  mayHaveMore: z.boolean(),
  /** It was deleted before it was seen under a rotated name, so later files may have come and gone unseen too. */
  mayHideOthers: z.boolean(),
  /** Whether another file has been found with the same text. */
  hasCopy: z.boolean(),
});

/** What is kept of one file across a restart. */
export type Bookmark = z.output<typeof bookmarkSchema>;

const version1 = z.object({ version: z.literal(1), offset: z.int(), lines: z.int(), fingerprint: z.string() });
const version2 = z.object({ version: z.literal(2), files: z.array(bookmarkSchema) });

/** Version 1 knew one file, by a hash of the start and the end of what had been read. */
export type SingleBookmark = z.output<typeof version1>;

export async function hasFingerprint(content: Content, { offset, fingerprint }: SingleBookmark): Promise<boolean> {
  const length = Math.min(offset, 1024);
  const start = Buffer.from(await content.read(0, length));
  return hash('sha256', Buffer.concat([start, await content.read(offset - length, length)])) === fingerprint;
}

const pathIn = (directory: string): string => join(directory, 'bookmark.json');

/** Bookmarks that are missing or damaged cost only duplicates. */
export async function loadBookmarks(directory: string): Promise<Bookmark[] | SingleBookmark> {
  const saved = parseJson((await readFile(pathIn(directory), 'utf8').catch(unlessMissing)) ?? '');
  return version1.safeParse(saved).data ?? version2.safeParse(saved).data?.files ?? [];
}

export async function saveBookmarks(directory: string, files: readonly Bookmark[]): Promise<void> {
  const text = JSON.stringify({ version: 2, files });
  const draft = `${pathIn(directory)}.${process.pid}`;
  await makeDirectory(directory, 0o700);
  await replaceFile(pathIn(directory), text, draft).finally(() => rm(draft, { force: true }));
}
