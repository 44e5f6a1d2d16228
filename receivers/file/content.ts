import { fstatSync, readSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { isGzip } from '../../src/formats/rotated-files.js';
import { codeOf, ignore } from '../../src/support/errors.js';

const CHUNK_BYTES = 256 * 1024;

/** The text of an open file, whether or not it is compressed. Offsets count bytes of the text. */
export interface Content {
  readonly size: number;
  readonly isCompressed: boolean;
  /** Whether its gzip data breaks off, as while it is being written. */
  readonly isCut: boolean;
  /** Gives fewer bytes at the end. They are valid until the next call. */
  read(offset: number, length: number): Promise<Buffer>;
  close(): void;
}

export function readAt(fd: number, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, offset));
}

/** gzip can only be read from its start, so this is quick only while the offsets do not go back. */
class GzipContent implements Content {
  readonly isCompressed = true;
  size = 0;
  isCut = false;
  #chunks: AsyncGenerator<Buffer> | undefined;
  /** The text from `#windowStart` up to where inflating has come. */
  #window: Buffer = Buffer.alloc(0);
  #windowStart = 0;

  constructor(private readonly fd: number) {}

  async measure(): Promise<void> {
    for await (const chunk of this.#inflate()) this.size += chunk.length;
  }

  async read(offset: number, length: number): Promise<Buffer> {
    if (!this.#chunks || offset < this.#windowStart) {
      this.close();
      this.#chunks = this.#inflate();
      this.#window = Buffer.alloc(0);
      this.#windowStart = 0;
    }
    const parts = [this.#window];
    let end = this.#windowStart + this.#window.length;
    while (end < offset + length) {
      const { done, value } = await this.#chunks.next();
      if (done) break;
      if (end <= offset) {
        parts.length = 0;
        this.#windowStart = end;
      }
      parts.push(value);
      end += value.length;
    }
    const start = Math.min(offset, end);
    this.#window = Buffer.concat(parts).subarray(start - this.#windowStart);
    this.#windowStart = start;
    return this.#window.subarray(0, length);
  }

  close(): void {
    void this.#chunks?.return(undefined);
  }

  *#compressed(): Generator<Buffer> {
    let offset = 0;
    for (let chunk = readAt(this.fd, 0, CHUNK_BYTES); chunk.length > 0; chunk = readAt(this.fd, offset, CHUNK_BYTES)) {
      offset += chunk.length;
      yield chunk;
    }
  }

  async *#inflate(): AsyncGenerator<Buffer> {
    try {
      yield* pipeline(this.#compressed(), createGunzip({ chunkSize: CHUNK_BYTES }), ignore);
    } catch (error) {
      if (!codeOf(error)?.startsWith('Z_')) throw error;
      this.isCut = true;
    }
  }
}

/** It does not own the descriptor. A plain file is read as far as it goes now. */
export async function contentOf(fd: number): Promise<Content> {
  if (isGzip(readAt(fd, 0, 2))) {
    const content = new GzipContent(fd);
    await content.measure();
    return content;
  }
  const { size } = fstatSync(fd);
  // One buffer serves every read, since only a full collection would free those that outlive an acknowledgement.
  let buffer = Buffer.alloc(0);
  const read = async (offset: number, wanted: number): Promise<Buffer> => {
    const length = Math.max(0, Math.min(wanted, size - offset));
    if (buffer.length < length) buffer = Buffer.allocUnsafe(length);
    return buffer.subarray(0, readSync(fd, buffer, 0, length, offset));
  };
  return { size, isCompressed: false, isCut: false, read, close: ignore };
}
