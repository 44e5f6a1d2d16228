import { closeSync, constants, openSync, readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { unlessMissing, writeFully } from '../../support/files.js';
import { tryLock } from '../../support/locks.js';

const DIGITS = 16;

function encode(next: number): string {
  const digits = String(next).padStart(DIGITS, '0');
  return `${digits} ${crc32(digits).toString(16).padStart(8, '0')}\n`;
}

/** `undefined` if the file is missing or damaged. */
export function readCursor(path: string): number | undefined {
  try {
    const text = readFileSync(path, 'latin1');
    const next = Number(text.slice(0, DIGITS));
    return text === encode(next) ? next : undefined;
  } catch (error) {
    return unlessMissing(error);
  }
}

/** One exporter's cursor in one spool folder, which only the holder of its lock may move. */
export interface CursorFile {
  /** Overwrites in place: the size never changes, so a cursor still moves on a full disk. */
  save(next: number): void;
  release(): void;
}

/** Gives `undefined` if a live process has the lock. */
export function takeCursor(path: string, lockPath: string): CursorFile | undefined {
  const unlock = tryLock(lockPath);
  if (!unlock) return undefined;
  try {
    const fd = openSync(path, constants.O_RDWR | constants.O_CREAT, 0o600);
    const release = (): void => {
      closeSync(fd);
      unlock();
    };
    return { save: (next) => writeFully(fd, Buffer.from(encode(next)), 0), release };
  } catch (error) {
    unlock();
    throw error;
  }
}
