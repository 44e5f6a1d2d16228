import { accessSync, constants, createReadStream, statSync } from 'node:fs';
import { MalformedRecord } from '../../processors/projection/record.js';
import { readObjects } from '../formats/json-stream.js';
import type { ToEntry } from '../query/source.js';
import { isNotice } from '../record/notice.js';
import type { Entry } from '../record/types.js';
import { ConfigError } from '../support/config.js';
import { messageOf } from '../support/errors.js';

const CHUNK_BYTES = 128 * 1024;

/** A file named on the command line, or standard input. */
export class Input {
  readonly name: string;
  /** Unknown for a pipe. */
  readonly size: number | undefined;
  bytesRead = 0;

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
      throw new ConfigError(`cannot read ${path}: ${messageOf(error)}`);
    }
  }

  /** A file is read as far as it went at the start, so one that is also a destination does not feed itself. */
  async *bytes(): AsyncGenerator<Buffer> {
    if (this.size === 0) return;
    const end = this.size === undefined ? undefined : this.size - 1;
    for await (const chunk of this.path === '-'
      ? process.stdin
      : createReadStream(this.path, { end, highWaterMark: CHUNK_BYTES })) {
      this.bytesRead += chunk.length;
      yield chunk;
    }
  }

  /** Yields its records and entries as sanitized entries, and passes over notices. `refuse` gets the place and the fault of the rest. */
  async *entries(toEntry: ToEntry, refuse: (message: string) => void): AsyncGenerator<Entry[]> {
    for await (const objects of readObjects(this.bytes())) {
      const entries: Entry[] = [];
      for (const parsed of objects) {
        try {
          if (parsed.problem !== undefined) refuse(`${this.name}:${parsed.line}: ${parsed.problem}`);
          else if (!isNotice(parsed.value)) entries.push(toEntry(parsed.value));
        } catch (error) {
          if (!(error instanceof MalformedRecord)) throw error;
          refuse(`${this.name}:${parsed.line}: ${error.message}`);
        }
      }
      if (entries.length > 0) yield entries;
    }
  }
}

/** How much of the inputs has been read, if their sizes are known. */
export function fractionRead(inputs: readonly Input[]): number | undefined {
  let [read, total] = [0, 0];
  for (const { size, bytesRead } of inputs) {
    if (size === undefined) return undefined;
    [read, total] = [read + bytesRead, total + size];
  }
  return total === 0 ? 1 : read / total;
}
