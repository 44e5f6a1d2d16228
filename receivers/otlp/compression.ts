import { gunzipSync, inflateSync } from 'node:zlib';
import snappy from 'snappyjs';
import { codeOf } from '../../src/support/errors.js';
import { HttpError, tooLarge } from './http-error.js';

/** Synchronous, so that only one body grows at a time. Throws `HttpError`. */
export type Decompress = (sent: Buffer) => Buffer;

type Codec = (sent: Buffer, maxBytes: number) => Buffer;

const SNAPPY_STREAM_MAGIC = Buffer.from('\xff\x06\0\0sNaPpY', 'latin1');
const SNAPPY_CHUNK = { compressed: 0, plain: 1, firstSkippable: 0x80, headerBytes: 4, checksumBytes: 4 } as const;

const overflow = (maxBytes: number): HttpError => tooLarge(maxBytes, ' after decompression');

/** A block begins with its length after decompression, as a varint. */
function snappyBlockLength(block: Buffer): number {
  let length = 0;
  for (let at = 0; ; at++) {
    const byte = block.readUInt8(at);
    length += (byte & 0x7f) * 128 ** at;
    if (byte < 0x80) return length;
    if (at === 4) throw new RangeError('the length is no 32-bit varint');
  }
}

/** The Collector sends one bare block over HTTP, and Snappy's framed stream over gRPC. */
function fromSnappy(sent: Buffer, maxBytes: number): Buffer {
  let size = 0;
  const makeRoom = (bytes: number): void => {
    size += bytes;
    if (size > maxBytes) throw overflow(maxBytes);
  };
  const fromBlock = (block: Buffer): Buffer => {
    makeRoom(snappyBlockLength(block));
    return snappy.uncompress(block);
  };
  if (!SNAPPY_STREAM_MAGIC.equals(sent.subarray(0, SNAPPY_STREAM_MAGIC.length))) return fromBlock(sent);

  const pieces: Buffer[] = [];
  for (let at = 0; at < sent.length; ) {
    const type = sent.readUInt8(at);
    const end = at + SNAPPY_CHUNK.headerBytes + sent.readUIntLE(at + 1, 3);
    if (end > sent.length) throw new RangeError('a chunk is cut');
    const data = sent.subarray(at + SNAPPY_CHUNK.headerBytes + SNAPPY_CHUNK.checksumBytes, end);
    if (type === SNAPPY_CHUNK.compressed) pieces.push(fromBlock(data));
    else if (type === SNAPPY_CHUNK.plain) {
      makeRoom(data.length);
      pieces.push(data);
    } else if (type < SNAPPY_CHUNK.firstSkippable) throw new RangeError('a chunk has a reserved type');
    // Real chunks hold up to 64 KiB. Millions of tiny ones would cost far more memory than their bytes.
    if (pieces.length > 1024 + maxBytes / 1024) throw overflow(maxBytes);
    at = end;
  }
  return Buffer.concat(pieces);
}

/** Node 20 has no zstd. This is libzstd in WebAssembly, which decodes into a buffer of a size that we choose. */
async function loadZstd(): Promise<Codec> {
  const { ZSTDDecoder } = await import('zstddec');
  const decoder = new ZSTDDecoder();
  await decoder.init();
  return (sent, maxBytes) => {
    const { buffer, byteOffset, length } = decoder.decode(sent, maxBytes);
    // The library gives nothing on any fault, and does not say which it was.
    if (length === 0)
      throw new HttpError(400, `the body is not valid zstd, or is larger than ${maxBytes} bytes after decompression`);
    return Buffer.from(buffer, byteOffset, length);
  };
}

const fromZlib: Codec = (sent, maxOutputLength) => inflateSync(sent, { maxOutputLength });

/** `zlib` and `x-snappy-framed` are the Collector's further names. */
const CODECS = new Map<string, () => Codec | Promise<Codec>>([
  ['identity', () => (sent) => sent],
  ['gzip', () => (sent, maxOutputLength) => gunzipSync(sent, { maxOutputLength })],
  ['deflate', () => fromZlib],
  ['zlib', () => fromZlib],
  ['snappy', () => fromSnappy],
  ['x-snappy-framed', () => fromSnappy],
  ['zstd', loadZstd],
]);

/** For the value of a `Content-Encoding` or `grpc-encoding` header. Rejects with `HttpError`. */
export async function decompressorFor(header: string, maxBytes: number): Promise<Decompress> {
  const name = header.trim().toLowerCase() || 'identity';
  const load = CODECS.get(name);
  if (!load) throw new HttpError(415, 'the compression must be gzip, zstd, snappy or deflate');
  const codec = await load();
  return (sent) => {
    try {
      return codec(sent, maxBytes);
    } catch (error) {
      if (error instanceof HttpError) throw error;
      if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') throw overflow(maxBytes);
      throw new HttpError(400, `the body is not valid ${name}`);
    }
  };
}
