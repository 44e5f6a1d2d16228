/** Which clock an archive goes by. ../state/clock.ts has the rules for a jump. */
import type { Archive } from '../reader/archive.js';
import { advance, believedTime, type Clock, DAY_MS } from '../state/clock.js';

const agree = (one: number, other: number): boolean => Math.abs(one - other) <= DAY_MS;

/**
 * A store's own clock is taken as it is. Where a folder's file system and this process disagree, the one that is closer
 * to the archive's last time is taken. Call it within `Storage.exclusively`.
 */
export async function timeFor({ storage, state }: Archive): Promise<number> {
  const byStorage = await storage.now();
  if (!storage.folder) return byStorage;
  const own = Date.now();
  const last = Date.parse(state.clock.time);
  return !agree(own, byStorage) && Math.abs(byStorage - last) < Math.abs(own - last) ? byStorage : own;
}

/**
 * The clock of a note that is signed at `now`. On S3 the store vouches for that time. In a folder the file system does,
 * if it dates the head now although the head states a time long ago: it is then not this machine's clock that has jumped.
 */
export async function clockAt({ storage, state }: Archive, now: number): Promise<Clock> {
  const clock = advance(state.clock, now, !storage.folder);
  const writtenAt = clock.doubt && (await storage.folder?.headWrittenAt());
  const isVouchedFor = writtenAt && agree(writtenAt, now) && !agree(writtenAt, Date.parse(state.clock.time));
  return isVouchedFor ? advance(state.clock, now, true) : clock;
}

/** The latest time that the archive, this machine and the storage all agree has come. Deletion goes by it. */
export async function agreedTime(archive: Archive, byStorage?: number): Promise<number> {
  const { storage } = archive;
  const now = Math.min(Date.now(), byStorage ?? (storage.folder ? Infinity : await storage.now()));
  return Math.min(now, believedTime(await clockAt(archive, now)));
}
