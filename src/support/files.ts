/** Durable writes. Every fsync of a pipeline goes through here, and none runs on the calling thread. */
import fs from 'node:fs';
import { type FileHandle, mkdir, open, rename } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import pLimit from 'p-limit';
import { codeOf } from './errors.js';

/** Windows cannot open a directory, and journals its entries by itself. */
const CAN_SYNC_DIRECTORIES = process.platform !== 'win32';

/** Node has four threads for files, name lookups and hashing. A disk that stalls must leave the application one. */
const oneOfThree = pLimit(3);

export const isDiskFull = (error: unknown): boolean => codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT';

/** For `catch`: gives `undefined` for a file that does not exist, and throws any other error again. */
export function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== 'ENOENT') throw error;
  return undefined;
}

function limitedSync(sync: typeof fs.fsync, fd: number): Promise<void> {
  return oneOfThree(() => new Promise<void>((done, fail) => sync(fd, (error) => (error ? fail(error) : done()))));
}

export const syncData = (fd: number): Promise<void> => limitedSync(fs.fdatasync, fd);

/** By descriptor, since the file handles of Yarn's Plug'n'Play have no `sync`. */
const syncAll = (fd: number): Promise<void> => limitedSync(fs.fsync, fd);

async function withFile(opening: Promise<FileHandle>, work: (file: FileHandle) => Promise<void>): Promise<void> {
  const file = await opening;
  await work(file).finally(() => file.close());
}

export const syncFile = (path: string): Promise<void> => withFile(open(path, 'r+'), (file) => syncAll(file.fd));

/** Makes the creation, renaming or removal of a directory's files durable. */
export async function syncDirectory(path: string): Promise<void> {
  if (CAN_SYNC_DIRECTORIES) await withFile(open(path, 'r'), (folder) => syncAll(folder.fd));
}

/** The directories that must be synced after a recursive `mkdir` of `path`, which gave `firstMade`. */
export function parentsOfMade(path: string, firstMade: string | undefined): string[] {
  const parents: string[] = [];
  for (let made = resolve(path); firstMade && made.length >= firstMade.length; made = dirname(made))
    parents.push(dirname(made));
  return parents;
}

/** Durably makes a directory, and those above it that are missing. */
export async function makeDirectory(path: string, mode?: number): Promise<void> {
  const firstMade = await mkdir(resolve(path), { recursive: true, mode });
  await Promise.all(parentsOfMade(path, firstMade).map(syncDirectory));
}

/** Writes or, with the flag `a`, appends, and then syncs the file. */
export function writeAndSync(path: string, data: string | Buffer, flag: string, mode?: number): Promise<void> {
  return withFile(open(path, flag, mode), async (file) => {
    await file.writeFile(data);
    await syncData(file.fd);
  });
}

/** As `Promise.all`, but no write is still under way when it rejects, and a lock may be given up. */
export async function allEnded(writes: unknown[]): Promise<void> {
  await Promise.allSettled(writes);
  await Promise.all(writes);
}

/**
 * Durably puts `text` at `path`, whole or not at all, by way of the file `draft` on the same disk.
 * It takes its place only once `ready` has resolved.
 */
export async function replaceFile(
  path: string,
  text: string | Buffer,
  draft: string,
  ready?: Promise<unknown>,
  mode?: number,
): Promise<void> {
  await allEnded([writeAndSync(draft, text, 'w', mode), ready]);
  await rename(draft, path);
  await syncDirectory(dirname(path));
}

/** Writes every byte or throws: on a full disk, a single write may store a part and report no error. */
export function writeFully(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, position + done);
}
