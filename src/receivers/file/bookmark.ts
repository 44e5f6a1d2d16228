import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../../record/json.js';
import { codeOf } from '../../support/errors.js';
import { makeDirectory, replaceFile } from '../../support/files.js';

const bookmarkSchema = z.object({
  version: z.literal(1),
  /** The bytes and the lines that the pipelines have. */
  offset: z.int().nonnegative(),
  lines: z.int().nonnegative(),
  /** A hash of the start and the end of those bytes. It finds the file under any name, also as a copy. */
  fingerprint: z.string(),
});

export type Bookmark = z.output<typeof bookmarkSchema>;

const pathIn = (directory: string): string => join(directory, 'bookmark.json');

/** A bookmark that is missing or damaged costs only duplicates. */
export async function loadBookmark(directory: string): Promise<Bookmark | undefined> {
  makeDirectory(directory, 0o700);
  const text = await readFile(pathIn(directory), 'utf8').catch((error) =>
    codeOf(error) === 'ENOENT' ? '' : Promise.reject(error),
  );
  return bookmarkSchema.safeParse(parseJson(text)).data;
}

export function saveBookmark(directory: string, bookmark: Bookmark): Promise<void> {
  return replaceFile(pathIn(directory), JSON.stringify(bookmark), `${pathIn(directory)}.${process.pid}`);
}
