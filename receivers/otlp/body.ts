import type { IncomingMessage } from 'node:http';
import { gunzipSync } from 'node:zlib';
import { codeOf } from '../../src/support/errors.js';
import { HttpError } from './http-error.js';

/** Reads bodies within a limit on each, and a limit on all that are being read or answered at once. */
export class BodyReader {
  #heldBytes = 0;
  readonly #mostHeldBytes: number;

  constructor(private readonly maxBytes: number) {
    this.#mostHeldBytes = 4 * maxBytes;
  }

  /** The body counts as held until `use` has settled. Rejects with `HttpError`. */
  async withBody<Result>(request: IncomingMessage, use: (body: Buffer) => Promise<Result>): Promise<Result> {
    const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
    if (encoding !== 'gzip' && encoding !== 'identity') throw new HttpError(415, 'the only Content-Encoding is gzip');
    if (Number(request.headers['content-length']) > this.maxBytes) throw this.#tooLarge('');
    let held = 0;
    const hold = (bytes: number): void => {
      held += bytes;
      this.#heldBytes += bytes;
      if (this.#heldBytes > this.#mostHeldBytes) throw new HttpError(503, 'too many large requests are under way');
    };
    try {
      const sent = await this.#read(request, hold);
      if (encoding === 'identity') return await use(sent);
      const body = this.#gunzip(sent);
      hold(body.length);
      return await use(body);
    } finally {
      this.#heldBytes -= held;
    }
  }

  #read(request: IncomingMessage, hold: (bytes: number) => void): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let size = 0;
      const take = (chunk: Buffer): void => {
        try {
          size += chunk.length;
          if (size > this.maxBytes) throw this.#tooLarge('');
          hold(chunk.length);
          chunks.push(chunk);
        } catch (error) {
          request.off('data', take);
          chunks.length = 0;
          reject(error);
        }
      };
      request.on('data', take);
      request.on('end', () => resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks)));
      request.on('error', () => reject(new HttpError(408, 'the request broke off')));
    });
  }

  /** Synchronous, so that only one body grows at a time. */
  #gunzip(sent: Buffer): Buffer {
    try {
      return gunzipSync(sent, { maxOutputLength: this.maxBytes });
    } catch (error) {
      throw codeOf(error) === 'ERR_BUFFER_TOO_LARGE'
        ? this.#tooLarge(' after decompression')
        : new HttpError(400, 'the body is not valid gzip');
    }
  }

  #tooLarge(when: string): HttpError {
    return new HttpError(413, `the body is larger than ${this.maxBytes} bytes${when}: send smaller batches`);
  }
}
