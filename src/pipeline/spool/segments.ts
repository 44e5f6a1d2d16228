/**
 * Reads a spool folder's segments, in steps that are short enough for the application's event loop.
 *
 * Each step is synchronous. The bytes are nearly always in the page cache, and on a busy event loop each asynchronous
 * call would keep the exporter idle for a whole turn (measured).
 */
import { closeSync, openSync, readSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { unlessMissing } from '../../support/files.js';
import { itemsLostIn, scanFrames } from './frame.js';
import { type Segment, segmentPath } from './layout.js';

const BYTES_IN_A_TURN = 2 * 2 ** 20;
const FIRST_TAIL_BYTES = 64 * 1024;

export interface Segments {
  readonly path: string;
  readonly segments: readonly Segment[];
  /** The number after the last item. */
  readonly end: number;
}

/** Where the frames after a run start. It saves searching a segment from its beginning. */
export interface Place {
  segment: Segment;
  offset: number;
}

/** Consecutive items, up to but without `to`. With no bodies, they are lost to damage. */
export interface Run {
  to: number;
  bodies: Buffer[];
  place: Place | undefined;
}

/** Gives fewer bytes if the segment has been cut or removed. */
function readBytes(folder: string, segment: Segment, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  let fd: number | undefined;
  try {
    fd = openSync(segmentPath(folder, segment.first), 'r');
    return bytes.subarray(0, readSync(fd, bytes, 0, length, offset));
  } catch (error) {
    return unlessMissing(error) ?? bytes.subarray(0, 0);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Reads about so many bytes of items, from the number `from` on. It stops before damage, or gives only the damage. */
export async function readRun(
  folder: Segments,
  from: number,
  place: Place | undefined,
  aboutBytes: number,
): Promise<Run> {
  const run: Run = { to: from, bodies: [], place };
  const endAtDamage = (damagedTo: number): Run => (run.bodies.length > 0 ? run : { ...run, to: damagedTo });
  let bytesLeft = aboutBytes;
  let bytesInTurn = 0;
  let nextFrameBytes = 0;
  while (run.to < folder.end && bytesLeft > 0) {
    if (bytesInTurn >= BYTES_IN_A_TURN) {
      await nextTurn();
      bytesInTurn = 0;
    }
    const at = folder.segments.findLastIndex(({ first }) => first <= run.to);
    const segment = folder.segments[at];
    const offset = segment && run.place?.segment === segment ? run.place.offset : 0;
    if (!segment || offset >= segment.bytes) return endAtDamage(folder.segments[at + 1]?.first ?? folder.end);

    const wanted = Math.max(nextFrameBytes, Math.min(bytesLeft, BYTES_IN_A_TURN));
    const length = Math.min(wanted, segment.bytes - offset);
    const bytes = readBytes(folder.path, segment, offset, length);
    const isCut = bytes.length < length;
    const { frames, resumeAt, needs } = scanFrames(bytes, isCut ? 0 : segment.bytes - offset - length);
    for (const frame of frames) {
      if (frame.first < run.to) continue;
      run.place = { segment, offset: offset + frame.start };
      if (frame.first > run.to) return endAtDamage(frame.first);
      run.bodies.push(frame.body);
      run.to += frame.count;
    }
    run.place = { segment, offset: isCut ? segment.bytes : offset + resumeAt };
    nextFrameBytes = needs;
    bytesInTurn += length;
    if (run.bodies.length > 0) bytesLeft -= length;
  }
  return run;
}

/**
 * Finds the end of a spool that nobody appends to any more, from the tail of its last segment. Damaged frames count,
 * so that readers report them. `soundBytes` is less than the segment's size if its last append never finished.
 */
export function findEnd(folder: string, last: Segment): { end: number; soundBytes: number } {
  for (let length = FIRST_TAIL_BYTES; ; length *= 4) {
    const offset = Math.max(0, last.bytes - length);
    const tail = readBytes(folder, last, offset, last.bytes - offset);
    const frame = scanFrames(tail, 0).frames.at(-1);
    if (!frame && offset > 0) continue;
    const next = frame ? frame.first + frame.count : last.first;
    const lost = itemsLostIn(tail.subarray(frame?.end ?? 0), next);
    return { end: next + lost, soundBytes: lost > 0 ? last.bytes : offset + (frame?.end ?? 0) };
  }
}
