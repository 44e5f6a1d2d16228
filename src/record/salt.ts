/**
 * The salt of an identity is 24 random digits after the milliseconds of the context's timestamp. Every conforming SDK
 * hashes the timestamp, and no record keeps these digits. So nobody can find a short input by trying candidates.
 */
import { randomInt } from 'node:crypto';
import { now } from './time.js';
import type { InterceptionRecord } from './types.js';

/** A clock that pads its fraction with zeros gives no salt. */
const SALTED_TIMESTAMP = /\.\d{3}\d{12}(?!0{12})\d{12}Z$/;

/** A record has no member that could say so, since the specification closes its list of members. */
const saltedRecords = new WeakSet<object>();

const twelveDigits = (): string => String(randomInt(1e12, 2e12)).slice(1);

export function saltedTimestamp(): string {
  return `${now().slice(0, -1)}${twelveDigits()}${twelveDigits()}Z`;
}

export const hasSalt = (timestamp = ''): boolean => SALTED_TIMESTAMP.test(timestamp);

/** A fraction of more than nine digits may be a salt, so only its milliseconds stay. */
export function withoutSalt(timestamp: string): string {
  const salt = /[.,]\d{10,}/.exec(timestamp);
  if (!salt) return timestamp;
  return timestamp.slice(0, salt.index + '.000'.length) + timestamp.slice(salt.index + salt[0].length);
}

/** Tells a sink in this process that the record's identities have a salt. A copy of the record loses the mark. */
export function markSalted(record: InterceptionRecord): void {
  saltedRecords.add(record);
}

export const isMarkedSalted = (record: InterceptionRecord): boolean => saltedRecords.has(record);
