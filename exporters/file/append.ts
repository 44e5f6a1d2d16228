import { constants } from 'node:fs';
import { appendFile, type FileHandle, open, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { parseJson } from '../../src/record/json.js';
import { syncData, syncDirectory, unlessMissing } from '../../src/support/files.js';

const NEWLINE = 0x0a;
/** All lines of one encoding begin alike for this long. */
const SAME_START = 7;
/** More than the longest line that the bounds allow. */
const LONGEST_LINE_BYTES = 2 * 1024 * 1024;

async function readEnd(file: FileHandle, size: number, bytes: number): Promise<Buffer> {
  const length = Math.min(size, bytes);
  return (await file.read(Buffer.alloc(length), 0, length, size - length)).buffer;
}

/**
 * Removes an entry that a crash or a full disk cut short: it was never acknowledged. Any other last line stays, and
 * gets its line break. Without the lock, the line may be another process's write under way, so nothing is removed.
 */
async function endLastLine(file: FileHandle, size: number, nextLines: Buffer, hasLock: boolean): Promise<void> {
  if (size === 0 || (await readEnd(file, size, 1))[0] === NEWLINE) return;
  const end = await readEnd(file, size, LONGEST_LINE_BYTES);
  const line = end.subarray(end.lastIndexOf(NEWLINE) + 1);
  const text = line.toString();
  const lineStart = nextLines.toString('latin1', 0, SAME_START);
  const isTornEntry = lineStart.startsWith(text.slice(0, lineStart.length)) && parseJson(text) === undefined;
  if (isTornEntry && hasLock) await file.truncate(size - line.length);
  else await file.appendFile('\n');
}

/** A pipe or a terminal has nothing to lock or to sync. The first open fails on a pipe that nobody reads. */
export async function writeToDevice(path: string, lines: Buffer): Promise<void> {
  const probe = await open(path, constants.O_WRONLY | constants.O_NONBLOCK);
  await appendFile(path, lines).finally(() => probe.close());
}

/** Mends the last line of a file that is about to be rotated, since nobody will after that. */
export async function endFile(path: string, nextLines: Buffer, hasLock: boolean): Promise<void> {
  const file = await open(path, 'a+');
  try {
    await endLastLine(file, (await file.stat()).size, nextLines, hasLock);
  } finally {
    await file.close();
  }
}

/** Opens the file for each batch, so that it follows a rotation. */
export async function appendLines(path: string, lines: Buffer, hasLock: boolean): Promise<void> {
  const file = await open(path, 'a+', 0o640);
  try {
    const { size, ino } = await file.stat();
    await endLastLine(file, size, lines, hasLock);
    let written = 0;
    try {
      // As one call if the disk allows it, so that the lines of writers that have no lock do not mix.
      while (written < lines.length) written += (await file.write(lines, written)).bytesWritten;
    } catch (error) {
      // On a full disk, each retry would otherwise add the batch's first lines once more.
      if (hasLock && written > 0) await file.truncate((await file.stat()).size - written);
      throw error;
    }
    await Promise.all([syncData(file.fd), size === 0 && syncDirectory(dirname(path))]);
    // Without the lock, another process may have rotated and compressed the file just before the write.
    if (!hasLock && (await stat(path).catch(unlessMissing))?.ino !== ino) await appendLines(path, lines, hasLock);
  } finally {
    await file.close();
  }
}
