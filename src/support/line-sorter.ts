import { closeSync, readSync } from 'node:fs';
import { writeFully } from './files.js';
import { openTemporaryFile } from './temporary-file.js';

const LINES_IN_CHUNK = 64;
const LENGTH_BYTES = 4;
/** What a string costs in memory beyond its characters. */
const OVERHEAD = 32;

interface Cursor {
  line: string;
  rest: Iterator<string>;
}

/** Sorts any number of strings. Those that do not fit in memory wait in a temporary file, in sorted runs. */
export class LineSorter {
  #lines: string[] = [];
  #size = 0;
  #fd: number | undefined;
  /** Where each run ends in the file. */
  readonly #ends: number[] = [];

  constructor(private readonly memoryBytes = 8 * 2 ** 20) {}

  add(line: string): void {
    this.#lines.push(line);
    this.#size += line.length + OVERHEAD;
    if (this.#size >= this.memoryBytes) this.#spill();
  }

  *sorted(): Generator<string> {
    const spilled = this.#ends.map((end, at) => this.#readRun(this.#ends[at - 1] ?? 0, end));
    // The cursor with the smallest line is the last.
    const cursors: Cursor[] = [];
    const advance = (rest: Iterator<string>): void => {
      const { done, value: line } = rest.next();
      if (!done) cursors.splice(cursors.findLastIndex((cursor) => cursor.line >= line) + 1, 0, { line, rest });
    };
    for (const run of [...spilled, this.#lines.sort().values()]) advance(run);
    for (let cursor = cursors.pop(); cursor; cursor = cursors.pop()) {
      yield cursor.line;
      advance(cursor.rest);
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #spill(): void {
    this.#fd ??= openTemporaryFile();
    const lines = this.#lines.sort();
    let end = this.#ends.at(-1) ?? 0;
    for (let at = 0; at < lines.length; at += LINES_IN_CHUNK) {
      const chunk = Buffer.from(' '.repeat(LENGTH_BYTES) + JSON.stringify(lines.slice(at, at + LINES_IN_CHUNK)));
      chunk.writeUInt32LE(chunk.length - LENGTH_BYTES);
      writeFully(this.#fd, chunk, end);
      end += chunk.length;
    }
    this.#ends.push(end);
    this.#lines = [];
    this.#size = 0;
  }

  *#readRun(start: number, end: number): Generator<string> {
    let at = start;
    const read = (length: number): Buffer => {
      const bytes = Buffer.allocUnsafe(length);
      at += readSync(this.#fd as number, bytes, 0, length, at);
      return bytes;
    };
    while (at < end) yield* JSON.parse(read(read(LENGTH_BYTES).readUInt32LE()).toString()) as string[];
  }
}
