/** Kafka's compressions, read piece by piece, since a batch of one megabyte can hold gigabytes. */
import { createGunzip } from 'node:zlib';
import { Decompress as ZstdStream } from 'fzstd';
import lz4 from 'lz4js';
import snappy from 'snappyjs';

export type Pieces = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

const XERIAL = { magic: Buffer.from('\x82SNAPPY\0', 'latin1'), headerBytes: 16 } as const;
const LZ4 = { flagsAt: 4, blockSizeAt: 5, headerBytes: 7, hasSize: 0x08, hasChecksums: 0x10, plain: 2 ** 31 } as const;
/** Four bytes of zstd can stand for 128 KiB, so one step gives 8 MiB at most. */
const ZSTD_STEP_BYTES = 256;

/** Java's clients frame Snappy as xerial's library does, in blocks with a length; librdkafka sends one bare block. */
function* fromSnappy(bytes: Buffer): Generator<Uint8Array> {
  if (!XERIAL.magic.equals(bytes.subarray(0, XERIAL.magic.length))) {
    yield snappy.uncompress(bytes);
    return;
  }
  for (let at: number = XERIAL.headerBytes; at < bytes.length; ) {
    const end = at + 4 + bytes.readUInt32BE(at);
    yield snappy.uncompress(bytes.subarray(at + 4, end));
    at = end;
  }
}

/** Kafka requires the blocks of an LZ4 frame to be independent of each other. */
function* fromLz4(bytes: Buffer): Generator<Uint8Array> {
  const flags = bytes.readUInt8(LZ4.flagsAt);
  const blockSizeCode = (bytes.readUInt8(LZ4.blockSizeAt) >> 4) & 7;
  const maxBlockBytes = 2 ** (8 + 2 * blockSizeCode);
  let at = LZ4.headerBytes + (flags & LZ4.hasSize ? 8 : 0);
  for (let header = bytes.readUInt32LE(at); header !== 0; header = bytes.readUInt32LE(at)) {
    const block = bytes.subarray(at + 4, at + 4 + (header % LZ4.plain));
    at += 4 + block.length + (flags & LZ4.hasChecksums ? 4 : 0);
    if (header >= LZ4.plain) yield block;
    else {
      const target = Buffer.alloc(maxBlockBytes);
      yield target.subarray(0, lz4.decompressBlock(block, target, 0, block.length, 0));
    }
  }
}

function* fromZstd(bytes: Buffer): Generator<Uint8Array> {
  const blocks: Uint8Array[] = [];
  const stream = new ZstdStream((block) => void blocks.push(block));
  for (let at = 0; at < bytes.length; at += ZSTD_STEP_BYTES) {
    const end = at + ZSTD_STEP_BYTES;
    stream.push(bytes.subarray(at, end), end >= bytes.length);
    yield* blocks.splice(0);
  }
}

const fromGzip = (bytes: Buffer): Pieces => createGunzip({ chunkSize: 64 * 1024 }).end(bytes);

/** By their numbers in a batch's attributes. */
const CODECS: readonly ((bytes: Buffer) => Pieces)[] = [(bytes) => [bytes], fromGzip, fromSnappy, fromLz4, fromZstd];

export function decompress(codec: number, bytes: Buffer): Pieces {
  const read = CODECS[codec];
  if (!read) throw new Error(`its compression has the unknown number ${codec}`);
  return read(bytes);
}
