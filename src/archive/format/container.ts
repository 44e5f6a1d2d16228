/** The parts of an Avro object container file. avsc's own streams pass a cut or flipped file without a word. */
import { hash } from 'node:crypto';
import { promisify } from 'node:util';
import { deflateRaw, inflateRaw, inflateRawSync } from 'node:zlib';
import { ENTRY } from '../../formats/avro.js';
import { typeFor } from '../../formats/avro-types.js';
import type { Group } from './events.js';

const MAGIC = Buffer.from('Obj\x01');
const CODEC = 'deflate';
/** Most of an entry is hashes, on which a higher level gains little. */
const LEVEL = 1;
/** One chunk takes a usual block, so it crosses to the thread pool once. */
const CHUNK_BYTES = 2 ** 20;
const LARGEST_BLOCK_BYTES = 2 ** 28;
/** A smaller block takes less time to inflate than to hand to the thread pool. */
const SMALL_BLOCK_BYTES = 2 ** 14;

const recordOf = (fields: Record<string, unknown>): ReturnType<typeof typeFor> =>
  typeFor({ type: 'record', name: 'Part', fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });
const marker = { type: 'fixed', name: 'Sync', size: 16 };
const headerType = recordOf({
  magic: { type: 'fixed', name: 'Magic', size: MAGIC.length },
  meta: { type: 'map', values: 'string' },
  sync: marker,
});
const blockType = recordOf({ count: 'long', data: 'bytes', sync: marker });

export function syncMarker(origin: string, { format, first }: Pick<Group, 'format' | 'first'>, name: string): Buffer {
  return hash('sha256', `${origin}\n${format < 3 ? first : name}`, 'buffer').subarray(0, marker.size);
}

export const encodeHeader = (sync: Buffer): Buffer =>
  headerType.toBuffer({ magic: MAGIC, meta: { 'avro.schema': ENTRY.text, 'avro.codec': CODEC }, sync });

/** Gives the schema that wrote the blocks. Throws unless any Avro reader would read them as we do. */
export function schemaIn(headerBytes: Buffer, sync: Buffer): string {
  const header = headerType.fromBuffer(headerBytes);
  const isOurs = MAGIC.equals(header.magic) && sync.equals(header.sync) && header.meta['avro.codec'] === CODEC;
  const schema: string = header.meta['avro.schema'];
  if (!isOurs || !ENTRY.canRead(schema)) throw new RangeError('another header');
  return schema;
}

export const compress = (entries: Buffer): Promise<Buffer> =>
  promisify(deflateRaw)(entries, { level: LEVEL, chunkSize: Math.max(64, Math.min(CHUNK_BYTES, entries.length)) });

/** `data` is what `compress` gave. */
export const encodeBlock = (data: Buffer, count: number, sync: Buffer): Buffer =>
  blockType.toBuffer({ count, data, sync });

/** Gives the block's entries, one after the other. */
export async function decodeBlock(bytes: Buffer, count: number, sync: Buffer): Promise<Buffer> {
  const block = blockType.fromBuffer(bytes);
  if (block.count !== count || !sync.equals(block.sync)) throw new RangeError('another block');
  const chunkSize = Math.min(CHUNK_BYTES, 8 * bytes.length);
  const options = { chunkSize, maxOutputLength: LARGEST_BLOCK_BYTES };
  return bytes.length < SMALL_BLOCK_BYTES
    ? inflateRawSync(block.data, options)
    : promisify(inflateRaw)(block.data, options);
}
