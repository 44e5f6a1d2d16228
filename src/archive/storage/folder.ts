import { randomBytes } from 'node:crypto';
import { constants, existsSync, statSync, truncateSync } from 'node:fs';
import { chmod, type FileHandle, open, opendir, rm, stat, truncate, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { ignore } from '../../support/errors.js';
import {
  makeDirectory,
  replaceFile,
  syncData,
  syncDirectory,
  unlessMissing,
  writeAndSync,
} from '../../support/files.js';
import { LineSorter } from '../../support/line-sorter.js';
import { tryLock, waitForLock } from '../../support/locks.js';
import { Damage } from '../format/damage.js';
import { HEAD } from '../format/layout.js';
import type { GrowingFiles, Listed, Part, Storage, Stored } from './storage.js';

const MODE = { folder: 0o750, growing: 0o640, finished: 0o440 } as const;
const LOCK_FILE = 'commit.lock';
/** Has no content that matters. It only takes up the room that a few notes need. */
const SPACE_FILE = 'space.lock';
const RESERVED_BYTES = 256 * 1024;

async function readPart(file: FileHandle, range: Part['range']): Promise<Stored> {
  const { size } = await file.stat();
  const [from, to] = range ?? [0, size];
  const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(to, size) - from));
  let length = 0;
  while (length < bytes.length) {
    const { bytesRead } = await file.read(bytes, length, bytes.length - length, from + length);
    if (bytesRead === 0) break;
    length += bytesRead;
  }
  return { bytes: bytes.subarray(0, length), size };
}

export class FolderStorage implements Storage, GrowingFiles {
  readonly concurrency = 4;
  readonly folder = this;
  readonly lock = undefined;
  /** Every file takes its place by way of one draft. */
  readonly #oneAtATime = pLimit(1);

  constructor(readonly location: string) {}

  makeFolder(): Promise<void> {
    return makeDirectory(this.location, MODE.folder);
  }

  async get(name: string, { range }: Part = {}): Promise<Stored | undefined> {
    const file = await open(this.#path(name), 'r').catch(unlessMissing);
    return file && readPart(file, range).finally(() => file.close());
  }

  async *list(prefix: string, after = ''): AsyncGenerator<Listed> {
    const parent = prefix.slice(0, prefix.lastIndexOf('/') + 1);
    const names = new LineSorter();
    try {
      for await (const entry of (await opendir(this.#path(parent), { bufferSize: 1024 }).catch(unlessMissing)) ?? []) {
        const name = parent + entry.name;
        if (name.startsWith(prefix) && name > after && !entry.isDirectory()) names.add(name);
      }
      for (const name of names.sorted()) yield { name, versions: [{}] };
    } finally {
      names.close();
    }
  }

  put(name: string, bytes: Buffer): Promise<void> {
    return this.#oneAtATime(() => this.#replace(name, bytes));
  }

  create(name: string, bytes: Buffer): Promise<boolean> {
    return this.#oneAtATime(async () => {
      if (existsSync(this.#path(name))) return false;
      await this.#replace(name, bytes);
      return true;
    });
  }

  async remove(name: string): Promise<boolean> {
    const path = this.#path(name);
    if (existsSync(path)) {
      await rm(path, { force: true });
      await syncDirectory(dirname(path));
    }
    return true;
  }

  async exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    const unlock = await waitForLock(() => tryLock(this.#path(LOCK_FILE)));
    return work().finally(unlock);
  }

  /** The file system dates a change by its own clock, which on a network is that of its server. */
  async now(): Promise<number> {
    const path = this.#path(LOCK_FILE);
    try {
      truncateSync(path, 0);
      return Math.ceil(statSync(path).mtimeMs);
    } catch {
      // Windows lets nobody change a file that is locked.
      return Date.now();
    }
  }

  close(): void {}

  async append(name: string, length: number, bytes: Buffer): Promise<void> {
    const path = this.#path(name);
    if (length === 0) {
      await makeDirectory(dirname(path), MODE.folder);
      await rm(path, { force: true });
    } else await this.#cut(name, length);
    const file = await open(path, constants.O_WRONLY | constants.O_CREAT | constants.O_APPEND, MODE.growing);
    try {
      await file.writeFile(bytes);
      await syncData(file.fd);
    } finally {
      await file.close();
    }
    if (length === 0) await syncDirectory(dirname(path));
  }

  async finish(name: string, length: number): Promise<void> {
    await this.#cut(name, length);
    await chmod(this.#path(name), MODE.finished);
  }

  replaceHead(note: string, ready?: Promise<unknown>): Promise<void> {
    return this.#oneAtATime(() => replaceFile(this.#path(HEAD), note, this.#path('draft'), ready));
  }

  async headWrittenAt(): Promise<number | undefined> {
    return (await stat(this.#path(HEAD)).catch(unlessMissing))?.mtimeMs;
  }

  dateHead(time: Date): Promise<void> {
    return utimes(this.#path(HEAD), time, time);
  }

  async reserveSpace(): Promise<void> {
    const path = this.#path(SPACE_FILE);
    if (statSync(path, { throwIfNoEntry: false })?.size === RESERVED_BYTES) return;
    // Random bytes take their full room on a file system that compresses.
    await writeAndSync(path, randomBytes(RESERVED_BYTES), 'w').catch(ignore);
  }

  releaseSpace(): Promise<void> {
    return rm(this.#path(SPACE_FILE), { force: true });
  }

  #path(name: string): string {
    return join(this.location, name);
  }

  async #replace(name: string, bytes: Buffer): Promise<void> {
    const path = this.#path(name);
    await makeDirectory(dirname(path), MODE.folder);
    await replaceFile(path, bytes, this.#path('draft'));
  }

  /** Removes what an interrupted append left. A seal that was interrupted may have made the file read-only. */
  async #cut(name: string, length: number): Promise<void> {
    const path = this.#path(name);
    const found = await stat(path).catch(unlessMissing);
    if (!found || found.size < length)
      throw new Damage(`${name} is cut or missing: restore it, or start a new archive`);
    if ((found.mode & 0o200) === 0) await chmod(path, MODE.growing);
    if (found.size > length) await truncate(path, length);
  }
}
