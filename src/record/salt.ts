/**
 * The salt of an identity is 24 random digits after the milliseconds of the context's timestamp. Every conforming SDK
 * hashes the timestamp, and no record keeps these digits. So nobody can find a short input by trying candidates.
 */
import { randomInt } from 'node:crypto';
import { isObject } from './json.js';
import { now } from './time.js';
import type { InterceptionRecord } from './types.js';

/** A clock that pads its fraction with zeros gives no salt. */
const SALTED_TIMESTAMP = /\.\d{3}\d{12}(?!0{12})\d{12}Z$/;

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

/** A subclass's constructor works on the object that this one returns, and so adds its private field to that. */
class Unchanged {
  constructor(object: object) {
    // biome-ignore lint/correctness/noConstructorReturn: that is its purpose
    return object;
  }
}

/**
 * A record has no member that could say that it is salted, since the specification closes its list of members. A private
 * field shows in no JSON and no comparison. A `WeakSet` would do the same, and adds a tenth to an emission (measured).
 */
class SaltMark extends Unchanged {
  readonly #isSalted = true;

  static isOn(object: object): boolean {
    return #isSalted in object && object.#isSalted;
  }
}

/** Tells a sink in this process that the record's identities have a salt. A copy of the record loses the mark. */
export function markSalted(record: InterceptionRecord): void {
  new SaltMark(record);
}

/** A sink may be given anything, so it takes anything. */
export const isMarkedSalted = (record: unknown): boolean => isObject(record) && SaltMark.isOn(record);
