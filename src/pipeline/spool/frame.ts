/**
 * A frame is one checksummed batch. Numbers are little-endian.
 *
 *   0  marker
 *   4  CRC-32 of all that follows
 *   8  length of the body
 *  12  its complement, which tells a damaged length from a torn body
 *  16  number of items
 *  20  number of the first item in the spool, in six bytes
 *  26  body: the items, each after its length in four bytes
 */
import { crc32 } from 'node:zlib';
import { type EncodedBatch, slicesOf } from '../../formats/encoded-batch.js';

const MARKER = Buffer.from([0xff, 0x76, 0x6c, 0x01]);
const AT = { checksum: 4, length: 8, complement: 12, count: 16, first: 20, body: 26 } as const;

export interface Frame {
  first: number;
  count: number;
  body: Buffer;
  /** Where the frame starts and ends in the bytes that were scanned. */
  start: number;
  end: number;
}

/** Bounds what one damaged frame costs. */
const FRAME_ITEMS = 128;

/** Most appends fit here, and so need no buffer of their own. */
const scratch = Buffer.allocUnsafeSlow(512 * 1024);

/** Frames for items that are numbered from `first`. The bytes are valid until the next call. */
export function encodeFrames(first: number, batch: EncodedBatch): Buffer {
  const slices = slicesOf(batch, FRAME_ITEMS);
  const size = slices.length * AT.body + batch.bytes.length;
  const frames = size <= scratch.length ? scratch : Buffer.allocUnsafe(size);
  let at = 0;
  let next = first;
  for (const { bytes, count } of slices) {
    const end = at + AT.body + bytes.length;
    frames.set(MARKER, at);
    frames.writeInt32LE(bytes.length, at + AT.length);
    frames.writeInt32LE(~bytes.length, at + AT.complement);
    frames.writeUInt32LE(count, at + AT.count);
    frames.writeUIntLE(next, at + AT.first, AT.body - AT.first);
    frames.set(bytes, at + AT.body);
    frames.writeUInt32LE(crc32(frames.subarray(at + AT.length, end)), at + AT.checksum);
    at = end;
    next += count;
  }
  return frames.subarray(0, size);
}

/** The size that the header at `start` claims for its frame, or 0 if no sound header starts there. */
function claimedSize(bytes: Buffer, start: number): number {
  if (start + AT.body > bytes.length) return AT.body;
  const length = bytes.readInt32LE(start + AT.length);
  const sound =
    bytes.readInt32LE(start) === MARKER.readInt32LE() && length === ~bytes.readInt32LE(start + AT.complement);
  return sound && length > 0 ? AT.body + length : 0;
}

export interface Scan {
  frames: Frame[];
  /** Where a scan of more bytes should go on. */
  resumeAt: number;
  /** How many bytes from there the next frame needs. */
  needs: number;
}

/** Finds the sound frames, and passes over damage. `following` is how many bytes of the segment come after these. */
export function scanFrames(bytes: Buffer, following: number): Scan {
  const frames: Frame[] = [];
  let start = 0;
  while (start < bytes.length) {
    const size = claimedSize(bytes, start);
    const end = start + size;
    if (end > bytes.length && end <= bytes.length + following) return { frames, resumeAt: start, needs: size };
    const whole = size > 0 && end <= bytes.length;
    if (whole && crc32(bytes.subarray(start + AT.length, end)) === bytes.readUInt32LE(start + AT.checksum)) {
      const first = bytes.readUIntLE(start + AT.first, AT.body - AT.first);
      const count = bytes.readUInt32LE(start + AT.count);
      frames.push({ first, count, body: bytes.subarray(start + AT.body, end), start, end });
      start = end;
    } else {
      const next = bytes.indexOf(MARKER.readUInt8(), start + 1);
      start = next < 0 ? bytes.length : next;
    }
  }
  return { frames, resumeAt: bytes.length, needs: 0 };
}

/**
 * How many items were lost in the bytes after a spool's last sound frame, which should begin with item `next`.
 * None if they are an append that never finished; otherwise what their headers still tell, and at least one.
 */
export function itemsLostIn(tail: Buffer, next: number): number {
  let lost = 0;
  for (let rest = tail; claimedSize(rest, 0) <= rest.length && rest.some((byte) => byte !== 0); ) {
    const size = claimedSize(rest, 0);
    const count = rest.readUInt32LE(AT.count);
    const plausible = rest.readUIntLE(AT.first, AT.body - AT.first) === next + lost && count > 0 && count < rest.length;
    lost += plausible ? count : 1;
    rest = rest.subarray(size || rest.length);
  }
  return lost;
}
