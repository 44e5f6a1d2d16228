import { createReadStream, createWriteStream } from 'node:fs';
import { rename, rm, stat, utimes } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { listRotated, rotatedPath } from '../../src/formats/rotated-files.js';
import { syncDirectory, syncFile, unlessMissing } from '../../src/support/files.js';

/** Most of an entry is hashes, on which a higher level gains little. */
const GZIP_LEVEL = 1;
const CHUNK_BYTES = 2 ** 20;

/** A name beside the file that patterns such as `entries*` do not match. */
export const hiddenBeside = (path: string, ending: string): string =>
  join(dirname(path), `.${basename(path)}.${ending}`);

/** Renames the file. The new name sorts after every earlier one, also if the clock has gone back. */
export async function rotate(path: string): Promise<void> {
  const latest = (await listRotated(path)).at(-1)?.rotatedAt ?? 0;
  await rename(path, rotatedPath(path, Math.max(Date.now(), latest + 1))).catch(unlessMissing);
}

/** The plain file goes only when its compressed form is whole and durable. */
async function compress(path: string, draft: string): Promise<void> {
  const { mode, atime, mtime } = await stat(path);
  try {
    await pipeline(
      createReadStream(path, { highWaterMark: CHUNK_BYTES }),
      createGzip({ level: GZIP_LEVEL, chunkSize: CHUNK_BYTES }),
      createWriteStream(draft, { mode }),
    );
    await utimes(draft, atime, mtime);
    await syncFile(draft);
    await rename(draft, `${path}.gz`);
  } finally {
    await rm(draft, { force: true });
  }
  await syncDirectory(dirname(path));
  await rm(path, { force: true });
}

/** Compresses each file that was rotated out of `path`, those of earlier processes too, by way of the file `draft`. */
export async function compressRotated(path: string, draft: string): Promise<void> {
  for (const file of await listRotated(path)) if (file.isPlain) await compress(file.path, draft).catch(unlessMissing);
}
