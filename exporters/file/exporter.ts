import { constants, statSync } from 'node:fs';
import { appendFile, type FileHandle, open } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS, type TextEncoding } from '../../src/formats/text-encodings.js';
import type { Batch, ExportContext, Exporter } from '../../src/pipeline/contracts.js';
import { parseJson } from '../../src/record/json.js';
import { makeDirectory, syncDirectory, tryLock } from '../../src/support/files.js';

const filePath = z.string().min(1);

export const fileSchema = z.strictObject({
  path: filePath,
  encoding: z.enum(TEXT_ENCODING_NAMES).default('json'),
  /** `true` puts them among the entries. */
  notices: z.union([z.boolean(), z.strictObject({ path: filePath })]).default(false),
});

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
async function writeToDevice(path: string, lines: string): Promise<void> {
  const probe = await open(path, constants.O_WRONLY | constants.O_NONBLOCK);
  await appendFile(path, lines).finally(() => probe.close());
}

/** Opens the file for each batch, so it follows a rotation, and locks it, so several processes can share it. */
async function appendLines(path: string, lines: string, signal: AbortSignal): Promise<void> {
  makeDirectory(dirname(path));
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) return writeToDevice(path, lines);
  const file = await open(path, 'a+', 0o640);
  try {
    while (!tryLock(file.fd)) await sleep(5, undefined, { signal });
    const { size } = await file.stat();
    await endLastLine(file, size, lines.slice(0, SAME_START));
    await file.appendFile(lines);
    await file.datasync();
    if (size === 0) syncDirectory(dirname(path));
  } finally {
    await file.close();
  }
}

export class FileExporter implements Exporter {
  readonly takesNotices: boolean;
  readonly #paths: { entries: string; notices: string };
  readonly #encoding: TextEncoding;

  constructor(
    readonly id: string,
    { path, encoding, notices }: z.output<typeof fileSchema>,
  ) {
    this.takesNotices = notices !== false;
    this.#paths = { entries: resolve(path), notices: resolve(typeof notices === 'object' ? notices.path : path) };
    this.#encoding = TEXT_ENCODINGS[encoding];
  }

  async export({ entries, notices }: Batch, { signal }: ExportContext): Promise<void> {
    signal.throwIfAborted();
    const lines = notices?.map(this.#encoding.notice) ?? entries.map(this.#encoding.entry);
    await appendLines(this.#paths[notices ? 'notices' : 'entries'], [...lines, ''].join('\n'), signal);
  }
}
