import { accessSync, constants, createReadStream, existsSync, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { asPieces, type Parsed, type Piece, readPieces } from '../formats/json-stream.js';
import { isGzip, listRotated } from '../formats/rotated-files.js';
import { ConfigError } from '../support/config.js';
import { codeOf, ignore, messageOf } from '../support/errors.js';

const CHUNK_BYTES = 128 * 1024;
/** A command may be given more files than it can have open. */
const MOST_PINNED = 100;

/** A file named on the command line, or standard input. */
export class Input {
  readonly name: string;
  /** Unknown for a pipe. */
  size: number | undefined;
  bytesRead = 0;
  #fd: number | undefined;

  /** Throws `ConfigError` if it cannot be read. */
  constructor(private readonly path: string) {
    this.name = path === '-' ? 'standard input' : path;
    if (path === '-') return;
    try {
      accessSync(path, constants.R_OK);
      const stats = statSync(path);
      if (stats.isDirectory()) throw new Error('it is a folder');
      this.size = stats.isFile() ? stats.size : undefined;
    } catch (error) {
      throw new ConfigError(`cannot read ${path}: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Opens a file now, so that it is still the same one if it is rotated before its turn. Gives its inode. */
  pin(): number {
    this.#fd = openSync(this.path, 'r');
    const { size, ino } = fstatSync(this.#fd);
    this.size = size;
    return ino;
  }

  /** A file is read as far as it went at the start, so one that is also a destination does not feed itself. */
  async *bytes(): AsyncGenerator<Buffer> {
    if (this.size === 0) return;
    const end = this.size === undefined ? undefined : this.size - 1;
    const source =
      this.path === '-'
        ? process.stdin
        : createReadStream(this.path, { fd: this.#fd, end, highWaterMark: CHUNK_BYTES });
    for await (const chunk of source) {
      this.bytesRead += chunk.length;
      yield chunk;
    }
  }

  /** Its JSON objects, in batches. A file may be compressed with gzip. */
  objects(): AsyncGenerator<Parsed[]> {
    return this.pieces(asPieces) as AsyncGenerator<Parsed[]>;
  }

  /** As `objects`, for a caller that parses some pieces itself. */
  async *pieces<Done>(
    toPieces: (bytes: AsyncIterable<Buffer>) => AsyncIterable<Piece<Done>>,
  ): AsyncGenerator<Parsed[] | { done: Done; firstLine: number }> {
    let lastLine = 1;
    try {
      for await (const read of readPieces(toPieces(this.#isGzipFile() ? this.#inflated() : this.bytes()))) {
        lastLine = (Array.isArray(read) ? read.at(-1)?.line : read.firstLine) ?? lastLine;
        yield read;
      }
    } catch (error) {
      if (!codeOf(error)?.startsWith('Z_')) throw error;
      yield [{ line: lastLine, problem: 'the gzip data after this line is cut or damaged' }];
    }
  }

  #inflated(): AsyncIterable<Buffer> {
    return pipeline(this.bytes(), createGunzip({ chunkSize: CHUNK_BYTES }), ignore);
  }

  #isGzipFile(): boolean {
    if (!this.size) return false;
    if (this.#fd === undefined) {
      // The file exporter may have compressed a rotated file since it was listed.
      const isReplaced = !existsSync(this.path) && existsSync(`${this.path}.gz`);
      this.#fd = openSync(isReplaced ? `${this.path}.gz` : this.path, 'r');
      if (isReplaced) this.size = fstatSync(this.#fd).size;
    }
    const start = Buffer.alloc(2);
    readSync(this.#fd, start, 0, start.length, 0);
    return isGzip(start);
  }
}

/** The files that the file exporter has rotated out of this one, oldest first, and then the file itself. */
async function fileSet(path: string, mayPin: boolean): Promise<Input[]> {
  const inode = (): number | undefined => statSync(path, { throwIfNoEntry: false })?.ino;
  for (;;) {
    const live = path === '-' || existsSync(path) ? new Input(path) : undefined;
    if (live && live.size === undefined) return [live];
    const pinned = mayPin ? live?.pin() : inode();
    // A folder that cannot be listed has no rotated files that could be read.
    const rotated = await listRotated(path).catch(() => []);
    // After a rotation meanwhile, the pinned file would be among the rotated ones too.
    if (inode() !== pinned) continue;
    const earlier = rotated.map((file) => new Input(existsSync(file.path) ? file.path : `${file.path}.gz`));
    if (live) return [...earlier, live];
    return earlier.length > 0 ? earlier : [new Input(path)];
  }
}

/** The named files, each with those that were rotated out of it. Throws `ConfigError` if one cannot be read. */
export async function inputsWithRotated(paths: readonly string[]): Promise<Input[]> {
  const named = new Set(paths.map((path) => resolve(path)));
  const inputs: Input[] = [];
  for (const path of paths) {
    const set = await fileSet(path, inputs.length < MOST_PINNED);
    // A shell pattern may have named the rotated files already.
    inputs.push(...set.filter(({ name }, at) => at === set.length - 1 || !named.has(resolve(name))));
  }
  return inputs;
}

/** How much of the inputs has been read, if their sizes are known. */
export function fractionRead(inputs: readonly Input[]): number | undefined {
  let read = 0;
  let total = 0;
  for (const { size, bytesRead } of inputs) {
    if (size === undefined) return undefined;
    read += bytesRead;
    total += size;
  }
  return total === 0 ? 1 : read / total;
}
