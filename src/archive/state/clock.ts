/**
 * The archive's own sense of time, which one wrong clock must not upset. It never goes back by itself, since entries
 * would then count as older than they are. It doubts a jump ahead, and nothing is deleted by a time in doubt.
 */
import type { Claim } from '../format/checkpoint.js';

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
/** A writer that deletes signs a note each day, so a longer step is a jump. */
const LONGEST_STEP_MS = 2 * DAY_MS;
/** A clock that has gone on from a jump for this long, and has not come back, was right. */
const PROBATION_MS = 7 * DAY_MS;

export type Clock = Pick<Claim, 'time' | 'doubt'>;

export const isoTime = (ms: number): string => new Date(ms).toISOString();

export const believedTime = ({ time, doubt }: Clock): number => Date.parse(doubt?.believed ?? time);

/** The clock of a note that is signed at `now`. With `isCertain`, someone else vouches for that time. */
export function advance(last: Clock, now: number, isCertain = false): Clock {
  let believed = believedTime(last);
  // A clock that is behind all that is known says nothing about a doubt.
  if (now < believed) return { time: last.time, doubt: last.doubt };
  let since = last.doubt && Date.parse(last.doubt.since);
  if (since !== undefined && now - since >= PROBATION_MS) {
    believed = Date.parse(last.time);
    since = undefined;
  }
  if (isCertain || now - believed <= LONGEST_STEP_MS) return { time: isoTime(Math.max(now, believed)) };
  return { time: isoTime(now), doubt: { believed: isoTime(believed), since: isoTime(Math.min(since ?? now, now)) } };
}
