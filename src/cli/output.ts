import { once } from 'node:events';
import { createReadStream, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { text as readText } from 'node:stream/consumers';
import { ConfigError } from '../support/config.js';
import { codeOf, ignore, messageOf } from '../support/errors.js';
import { printable } from '../support/printable.js';

export const EXIT = { done: 0, failed: 1, usage: 2 } as const;

/** Clears a progress bar off the line, which then draws itself again below. */
const CLEAR_LINE = process.stderr.isTTY ? '\r\u001b[K' : '';

/** One line for the person, on standard error. */
export function say(message: string): void {
  process.stderr.write(`${CLEAR_LINE}verdictlog: ${printable(message)}\n`);
}

/** A command that prints results ends when it cannot: the disk is full, or a reader such as `head` has had enough. */
function endOnFailedResults(error: Error): void {
  if (codeOf(error) !== 'EPIPE') say(messageOf(error));
  process.exit(codeOf(error) === 'EPIPE' ? EXIT.done : EXIT.failed);
}

/** Without a listener, one message that cannot be written would end the process. */
export function guardOutput(): void {
  process.stderr.on('error', ignore);
  process.stdout.on('error', endOnFailedResults);
}

/** For a command that prints no results. An exporter that writes there learns of a failure from its own write. */
export function outlastStandardOutput(): void {
  process.stdout.off('error', endOnFailedResults).on('error', ignore);
}

/** Writes results, at the pace of their reader. */
export async function print(text: string): Promise<void> {
  if (text === '') return;
  if (process.stdout.isTTY) process.stderr.write(CLEAR_LINE);
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

/** Each stays one line, whatever text of an entry it has. */
export const printLines = (lines: string[]): Promise<void> =>
  print(lines.map((line) => `${printable(line)}\n`).join(''));

/** How a proof or a report begins, which tells it from other files. */
const OPENING_BYTES = 12;

/** To the file that `--out` names, or else to standard output. It replaces only an earlier result: keys lie close by. */
export async function writeResult(out: string | undefined, text: string): Promise<void> {
  if (!out) return print(text);
  if (statSync(out, { throwIfNoEntry: false })?.isFile()) {
    const opening = await readText(createReadStream(out, { end: OPENING_BYTES - 1 }));
    if (!text.startsWith(opening))
      throw new ConfigError(`--out: ${out} exists and is not an earlier result of this command, so it is not replaced`);
  }
  await writeFile(out, text);
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
