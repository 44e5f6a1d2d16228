import { readOtherSpelling } from './time-spellings.js';
import type { Entry, InterceptionRecord } from './types.js';

/** OTLP counts nanoseconds from 1970 in 64 bits. */
const LATEST_MS = 2 ** 63 / 1e6;

const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/;

/** The form of `toISOString`, on the days that every month has. */
const USUAL_TIME = /^2[01]\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}Z$/;

/** The members of an entry that say when. */
export type Times = Pick<Entry, 'observed_at' | 'received_at'> & { record: Pick<InterceptionRecord, 'timestamp'> };

let formattedAt = 0;
let formatted = '';

/** The time in RFC 3339. Formatting costs more than projecting a record, so it happens once a millisecond. */
export function now(): string {
  const time = Date.now();
  if (time !== formattedAt) {
    formattedAt = time;
    formatted = new Date(time).toISOString();
  }
  return formatted;
}

const ifInRange = (ms: number): number | undefined => (ms >= 0 && ms < LATEST_MS ? ms : undefined);

/** Reads RFC 3339 as JavaScript does, which takes 30 February for a day in March. Archives of format 1 rest on that. */
export function readRfc3339Loosely(text: string): number | undefined {
  return RFC_3339.test(text) ? ifInRange(Date.parse(text)) : undefined;
}

let lastSecond = { text: 'none', ms: 0 };

/** Times come in runs within one second, and `Date.parse` costs more than hashing an entry (measured). */
function readUsualTime(text: string): number {
  if (!text.startsWith(lastSecond.text)) {
    const second = text.slice(0, -'.000Z'.length);
    lastSecond = { text: second, ms: Date.parse(`${second}Z`) };
  }
  return lastSecond.ms + Number(text.slice(-'000Z'.length, -1));
}

/** Reads RFC 3339 alone. The indexes of archives rest on this rule, so it never changes. */
export function readRfc3339(text: string): number | undefined {
  if (USUAL_TIME.test(text)) return readUsualTime(text);
  const ms = readRfc3339Loosely(text);
  const day = Number(text.slice(8, 10));
  if (ms === undefined || day <= 28) return ms;
  const daysInMonth = new Date(Date.UTC(Number(text.slice(0, 4)), Number(text.slice(5, 7)), 0)).getUTCDate();
  return day <= daysInMonth ? ms : undefined;
}

/** In milliseconds since 1970, or `undefined` if the text names no one instant, as when it lacks a zone. */
export function readTime(text: string): number | undefined {
  return readRfc3339(text) ?? ifInRange(readOtherSpelling(text));
}

export const isReadableTime = (text: string): boolean => USUAL_TIME.test(text) || readTime(text) !== undefined;

/** In the form of `toISOString`. Formatting is slow, and most times have that form already. */
export function toUtcText(text: string): string | undefined {
  if (USUAL_TIME.test(text)) return text;
  const ms = readTime(text);
  return ms === undefined ? undefined : new Date(ms).toISOString();
}

/** In milliseconds, when the decision was made or, if its record has no readable time, when it was observed. */
export function timeOf({ record: { timestamp }, observed_at }: Times): number {
  return (timestamp ? readTime(timestamp) : undefined) ?? Date.parse(observed_at);
}

/** `timeOf` in RFC 3339, in UTC. */
export function isoTimeOf({ record: { timestamp }, observed_at }: Times): string {
  return (timestamp ? toUtcText(timestamp) : undefined) ?? observed_at;
}

/** When the last pipeline received the entry. No sender controls this time. */
export const receiptTimeOf = ({ observed_at, received_at }: Times): string => received_at ?? observed_at;
