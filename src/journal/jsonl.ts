import fs from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { parseJson } from '../record/json.js';
import { makeDirectory, syncData, syncDirectory, writeFully } from '../support/files.js';
import { tryTransientLock, type Unlock } from '../support/locks.js';
import type { Approvals } from './approvals/approvals.js';
import { FolderApprovals } from './approvals/folder.js';
import { inUse } from './errors.js';
import { HEADER_START } from './format.js';
import type { Journal, JournalWriter } from './journal.js';

const NEWLINE = 0x0a;
const PART_BYTES = 2 ** 24;
/** A sync that is quicker than this costs less than handing it to another thread; a slower one would stall the process. */
const QUICK_SYNC_MS = 1;

/**
 * A sync costs a third less when the file does not grow (measured), so a run of many short steps writes spaces
 * ahead, and its lines over them. They are cut off at the end, and mean nothing if a crash leaves them.
 */
const PADDING = { afterLines: 32, longestLine: 4096, bytes: Buffer.alloc(64 * 1024, ' ') } as const;

/** An append that never finished leaves a line with no end or, after a power cut, one that still starts with padding. */
function isTorn(text: string, isEnded: boolean, isFirst: boolean): boolean {
  // No line has a CR inside, so that is several lines, with line ends that an editor has changed.
  if (/\r[^\r]/.test(text)) return false;
  if ((isEnded && !text.startsWith(' ')) || parseJson(text.trim()) !== undefined) return false;
  return (
    !isFirst ||
    (text.length < PADDING.longestLine &&
      HEADER_START.startsWith(text.replace(/\0+$/, '').slice(0, HEADER_START.length)))
  );
}

/** Decodes many lines at once, in parts that stay far below the longest string. */
function linesOf(bytes: Buffer): string[] {
  const parts: string[][] = [];
  for (let start = 0; start <= bytes.length; ) {
    const newline = bytes.indexOf(NEWLINE, start + PART_BYTES);
    const end = newline < 0 ? bytes.length : newline;
    parts.push(bytes.toString('utf8', start, end).split('\n'));
    start = end + 1;
  }
  return parts.length === 1 ? (parts[0] as string[]) : parts.flat();
}

/** The lines, but for a torn last one, and where they end. */
function split(file: Buffer): { lines: string[]; end: number } {
  const bytes = file.subarray(0, file.findLastIndex((byte) => byte !== PADDING.bytes[0]) + 1);
  if (bytes.length === 0) return { lines: [], end: 0 };
  const isEnded = bytes.at(-1) === NEWLINE;
  const body = isEnded ? bytes.subarray(0, -1) : bytes;
  const lastStart = body.lastIndexOf(NEWLINE) + 1;
  const lines = linesOf(body);
  if (!isTorn(lines.at(-1) as string, isEnded, lastStart === 0)) return { lines, end: bytes.length };
  return { lines: lines.slice(0, -1), end: lastStart };
}

class JsonlWriter implements JournalWriter {
  readonly lines: string[];
  #end: number;
  #size: number;
  /** What the first append must put before its line. */
  readonly #lead: string;
  #appended = 0;
  /** The disk counts as slow until a sync has shown otherwise. */
  #syncMs = Infinity;

  constructor(
    private readonly fd: number,
    private readonly path: string,
    private readonly unlock: Unlock,
    bytes: Buffer,
  ) {
    ({ lines: this.lines, end: this.#end } = split(bytes));
    this.#size = bytes.length;
    this.#lead = this.#end > 0 && bytes[this.#end - 1] !== NEWLINE ? '\n' : '';
  }

  append(line: string): Promise<void> | void {
    const isFirst = this.#appended++ === 0;
    const bytes = Buffer.from(`${isFirst ? this.#lead : ''}${line}\n`);
    const isNewFile = this.#end === 0;
    // Until the first append, the file is as it was found.
    if (isFirst && fs.fstatSync(this.fd).mode & 0o077) fs.fchmodSync(this.fd, 0o600);
    if (this.#appended <= PADDING.afterLines || bytes.length > PADDING.longestLine) this.#trim();
    else if (this.#end + bytes.length > this.#size)
      this.#size += fs.writeSync(this.fd, PADDING.bytes, 0, undefined, this.#size);
    writeFully(this.fd, bytes, this.#end);
    this.#end += bytes.length;
    this.#size = Math.max(this.#size, this.#end);
    return isNewFile ? syncDirectory(dirname(this.path)).then(() => this.#sync()) : this.#sync();
  }

  close(): void {
    try {
      if (this.#appended > 0) this.#trim();
    } finally {
      fs.closeSync(this.fd);
      this.unlock();
    }
  }

  #trim(): void {
    if (this.#size > this.#end) fs.ftruncateSync(this.fd, this.#end);
    this.#size = this.#end;
  }

  #sync(): Promise<void> | void {
    const began = performance.now();
    const measure = (): void => {
      this.#syncMs = performance.now() - began;
    };
    if (this.#syncMs > QUICK_SYNC_MS) return syncData(this.fd).then(measure);
    fs.fdatasyncSync(this.fd);
    measure();
  }
}

/** An append-only file that only its owner can read. */
export class JsonlJournal implements Journal {
  readonly #path: string;
  #approvals: Approvals | undefined;

  constructor(readonly place: string) {
    this.#path = resolve(place);
  }

  get approvals(): Approvals {
    this.#approvals ??= new FolderApprovals(dirname(this.#path));
    return this.#approvals;
  }

  async read(): Promise<string[]> {
    return split(await readFile(this.#path)).lines;
  }

  async open(): Promise<JournalWriter> {
    if (!fs.existsSync(this.#path)) await makeDirectory(dirname(this.#path), 0o700);
    const fd = fs.openSync(this.#path, fs.constants.O_RDWR | fs.constants.O_CREAT, 0o600);
    let unlock: Unlock | undefined;
    try {
      if (!fs.fstatSync(fd).isFile()) throw new Error('it is no regular file');
      const realPath = fs.realpathSync(this.#path);
      unlock = tryTransientLock(join(dirname(realPath), `.${basename(realPath)}.lock`));
      if (!unlock) throw inUse(this);
      // Parsing the lines holds the process far longer than reading them does.
      return new JsonlWriter(fd, this.#path, unlock, fs.readFileSync(fd));
    } catch (error) {
      unlock?.();
      fs.closeSync(fd);
      throw error;
    }
  }
}
