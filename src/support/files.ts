import { closeSync, fsyncSync, mkdirSync, openSync, writeSync } from 'node:fs';
import { open, rename, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import { ConfigError } from './config.js';

const require = createRequire(import.meta.url);
/** Windows cannot open a directory, and journals its entries by itself. */
const CAN_SYNC_DIRECTORIES = process.platform !== 'win32';

/**
 * Takes the kernel's exclusive lock on an open file, unless another descriptor has it, in any process.
 * It ends when the file is closed or the process dies. The addon loads on first use, since only disks need it.
 */
export function tryLock(fd: number): boolean {
  let addon: { tryLock(fd: number): boolean };
  try {
    addon = require('fs-native-extensions');
  } catch (cause) {
    const fix = 'It has no build for musl (Alpine): use an image with glibc. In a bundler, mark verdictlog as external';
    throw new ConfigError(`file locks need the package fs-native-extensions, which does not load. ${fix}`, { cause });
  }
  return addon.tryLock(fd);
}

/** Makes the creation, renaming or removal of a directory's files durable. */
export function syncDirectory(path: string): void {
  if (!CAN_SYNC_DIRECTORIES) return;
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Durably makes a directory, and those above it that are missing. */
export function makeDirectory(path: string, mode?: number): void {
  const first = mkdirSync(resolve(path), { recursive: true, mode });
  if (first === undefined) return;
  for (let made = resolve(path); made.length >= first.length; made = dirname(made)) syncDirectory(dirname(made));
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
export async function replaceFile(path: string, text: string, draft: string, ready?: Promise<unknown>): Promise<void> {
  await allEnded([writeFile(draft, text, { flush: true }), ready]);
  await rename(draft, path);
  if (!CAN_SYNC_DIRECTORIES) return;
  const folder = await open(dirname(path), 'r');
  await folder.sync().finally(() => folder.close());
}

/** Writes every byte or throws: on a full disk, a single write may store a part and report no error. */
export function writeFully(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}

/** The path of a file of this package, from the source tree and from the build alike. */
export function packageFile(path: string): string {
  return require.resolve(`verdictlog/${path}`);
}
