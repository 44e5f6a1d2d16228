/** A position says how far a text has been read, and lets that text be known again in any file. */
import { hash } from 'node:crypto';
import { z } from 'zod';
import { isObject, parseJson } from '../../src/record/json.js';
import type { Content } from './content.js';

const NEWLINE = 0x0a;
const CHUNK_BYTES = 256 * 1024;
const LONGEST_LINE_BYTES = 128 * 2 ** 20;
const HASHED_BYTES = 4096;

export const positionSchema = z.object({
  /** The bytes and the lines that the pipelines have. */
  offset: z.int().nonnegative(),
  lines: z.int().nonnegative(),
  /** Hashes of the start of the first line, and of the last bytes before `offset`. */
  head: z.string(),
  tail: z.string(),
});

export type Position = z.output<typeof positionSchema>;

export const START: Position = { offset: 0, lines: 0, head: '', tail: '' };

export interface Lines {
  bytes: Buffer;
  from: Position;
  to: Position;
}

const digest = (bytes: Buffer): string => hash('sha256', bytes).slice(0, 32);

function headOf(start: Buffer): string {
  const bytes = start.subarray(0, HASHED_BYTES);
  const lineEnd = bytes.findIndex((byte) => byte === NEWLINE || byte === 0x0d);
  return digest(lineEnd < 0 ? bytes : bytes.subarray(0, lineEnd));
}

export async function readHead(content: Content): Promise<string> {
  return headOf(await content.read(0, HASHED_BYTES));
}

async function readTail(content: Content, offset: number): Promise<Buffer> {
  const length = Math.min(offset, HASHED_BYTES);
  return content.read(offset - length, length);
}

/** Whether the text before the position's offset ends as it did when the position was taken. */
export async function hasTail(content: Content, { offset, tail }: Position): Promise<boolean> {
  return offset === 0 || digest(await readTail(content, offset)) === tail;
}

export async function positionAt(content: Content, offset: number, lines: number): Promise<Position> {
  return { offset, lines, head: await readHead(content), tail: digest(await readTail(content, offset)) };
}

function countLines(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) count++;
  return count;
}

/** A last line with no line break is still being written, unless it is a whole object or the file is finished. */
function endOfLines(bytes: Buffer, isAtEnd: boolean, isFinished: boolean): number {
  const end = bytes.lastIndexOf(NEWLINE) + 1;
  if (!isAtEnd) return end > 0 || bytes.length < LONGEST_LINE_BYTES ? end : bytes.length;
  const rest = new TextDecoder().decode(bytes.subarray(end));
  const isWhole = isFinished || (end > 0 && rest.trim() === '') || isObject(parseJson(rest));
  return isWhole ? bytes.length : end;
}

/** The next lines, if there are any. One read takes them and the bytes before them, so a truncation cannot slip between. */
export async function readLines(content: Content, from: Position): Promise<Lines | 'other text' | undefined> {
  const before = Math.min(from.offset, HASHED_BYTES);
  for (let length = CHUNK_BYTES; ; length *= 2) {
    const all = await content.read(from.offset - before, before + length);
    if (before > 0 && digest(all.subarray(0, before)) !== from.tail) return 'other text';
    const isAtEnd = all.length < before + length;
    const end = endOfLines(all.subarray(before), isAtEnd, content.isCompressed);
    if (end === 0 && isAtEnd) return undefined;
    if (end === 0) continue;
    const bytes = all.subarray(before, before + end);
    const to = {
      offset: from.offset + end,
      lines: from.lines + countLines(bytes),
      head: from.head || headOf(bytes),
      tail: digest(all.subarray(Math.max(0, before + end - HASHED_BYTES), before + end)),
    };
    return { bytes, from, to };
  }
}
