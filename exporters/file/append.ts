import { constants, statSync } from 'node:fs';
import { appendFile, type FileHandle, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseJson } from '../../src/record/json.js';
import { makeDirectory, syncDirectory, tryLock } from '../../src/support/files.js';

const NEWLINE = 0x0a;
/** All lines of one encoding begin alike for this long. */
const SAME_START = 7;
/** More than the longest line that the bounds allow. */
const LONGEST_LINE_BYTES = 2 * 1024 * 1024;

async function readEnd(file: FileHandle, size: number, bytes: number): Promise<Buffer> {
  const length = Math.min(size, bytes);
  return (await file.read(Buffer.alloc(length), 0, length, size - length)).buffer;
}

/** Removes an entry that a crash or a full disk cut short: it was never acknowledged. Any other last line stays. */
async function endLastLine(file: FileHandle, size: number, lineStart: string): Promise<void> {
  if (size === 0 || (await readEnd(file, size, 1))[0] === NEWLINE) return;
  const end = await readEnd(file, size, LONGEST_LINE_BYTES);
  const line = end.subarray(end.lastIndexOf(NEWLINE) + 1);
  const text = line.toString();
  const isTornEntry = lineStart.startsWith(text.slice(0, lineStart.length)) && parseJson(text) === undefined;
  if (isTornEntry) await file.truncate(size - line.length);
  else await file.appendFile('\n');
}

/** A pipe or a terminal has nothing to lock or to sync. The first open fails on a pipe that nobody reads. */
async function writeToDevice(path: string, lines: Buffer): Promise<void> {
  const probe = await open(path, constants.O_WRONLY | constants.O_NONBLOCK);
  await appendFile(path, lines).finally(() => probe.close());
}

/** Opens the file for each batch, so it follows a rotation, and locks it, so several processes can share it. */
export async function appendLines(path: string, lines: Buffer, signal: AbortSignal): Promise<void> {
  makeDirectory(dirname(path));
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) return writeToDevice(path, lines);
  const file = await open(path, 'a+', 0o640);
  try {
    while (!tryLock(file.fd)) await sleep(5, undefined, { signal });
    const { size } = await file.stat();
    await endLastLine(file, size, lines.toString('latin1', 0, SAME_START));
    await file.appendFile(lines);
    await file.datasync();
    if (size === 0) syncDirectory(dirname(path));
  } finally {
    await file.close();
  }
}
