import { randomUUID } from 'node:crypto';
import { lstatSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, messageOf } from '../../src/support/errors.js';
import { makeDirectory } from '../../src/support/files.js';
import { LocksUnavailable, tryTransientLock, type Unlock, waitForLock } from '../../src/support/locks.js';
import { appendLines, endFile, writeToDevice } from './append.js';
import { compressRotated, hiddenBeside, rotate } from './rotation.js';

export interface Rotation {
  maxBytes: number;
  compress: boolean;
}

/** Gives no lock in a bundle without the addon, or in a folder where only the file itself may be written. */
async function lockIfPossible(path: string, signal?: AbortSignal): Promise<Unlock | undefined> {
  try {
    return await waitForLock(() => tryTransientLock(path), signal);
  } catch (error) {
    if (error instanceof LocksUnavailable || ['EACCES', 'EROFS', 'EPERM'].includes(codeOf(error) ?? ''))
      return undefined;
    throw error;
  }
}

/** A file of lines that several processes can share. It rotates and compresses by size, and deletes no line. */
export class LineFile {
  #compressing: Promise<void> = Promise.resolve();
  /** A process that was killed may have left a rotated file uncompressed. */
  #hasLookedForPlainFiles = false;

  constructor(
    private readonly path: string,
    private readonly rotation: Rotation | false,
    private readonly warn: (message: string) => void,
  ) {}

  async append(lines: Buffer, signal: AbortSignal): Promise<void> {
    const { path } = this;
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isFile() === false) return writeToDevice(path, lines);
    if (!stats) await makeDirectory(dirname(path));
    const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() === true;
    const unlock = await lockIfPossible(hiddenBeside(isLink && stats ? realpathSync(path) : path, 'lock'), signal);
    try {
      // A link such as /dev/stdout leads to a file that someone else keeps open.
      if (!isLink) await this.#rotateIfFull(lines, unlock !== undefined);
      await appendLines(path, lines, unlock !== undefined);
    } finally {
      unlock?.();
    }
  }

  /** Resolves when nothing is being compressed. */
  idle(): Promise<void> {
    return this.#compressing;
  }

  /** A rotation that fails holds up no entry: the file grows, and the next batch tries again. */
  async #rotateIfFull(nextLines: Buffer, hasLock: boolean): Promise<void> {
    const { path, rotation } = this;
    if (!rotation) return;
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    const isFull = size > 0 && size + nextLines.length > rotation.maxBytes;
    try {
      if (isFull) {
        await endFile(path, nextLines, hasLock);
        await rotate(path);
      }
    } catch (error) {
      this.warn(`cannot rotate ${path}, so it grows: ${messageOf(error)}`);
      return;
    }
    if (rotation.compress && (isFull || !this.#hasLookedForPlainFiles))
      this.#compressing = this.#compressing.then(() => this.#compress());
    this.#hasLookedForPlainFiles = true;
  }

  /** Never rejects. What fails stays uncompressed until the next rotation. */
  async #compress(): Promise<void> {
    try {
      const unlock = await lockIfPossible(hiddenBeside(this.path, 'gzip.lock'));
      const draft = hiddenBeside(this.path, unlock ? 'gzip' : `${randomUUID()}.gzip`);
      await compressRotated(this.path, draft).finally(unlock);
    } catch (error) {
      this.warn(`cannot compress a file that was rotated out of ${this.path}: ${messageOf(error)}`);
    }
  }
}
