import type { Entry } from './types.js';

/** OTLP counts nanoseconds from 1970 in 64 bits. */
const LATEST_MS = 2 ** 63 / 1e6;

/** Any other text would be read by the machine's time zone, or by the engine's guess. Archive indexes rest on this rule. */
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/;

/** Only times that every calendar takes. */
const USUAL_TIME = /^2[01]\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}Z$/;

let formattedAt = 0;
let formatted = '';

/** The time in RFC 3339. Formatting costs more than projecting a record, so it happens once a millisecond. */
export function now(): string {
  const time = Date.now();
  if (time !== formattedAt) [formattedAt, formatted] = [time, new Date(time).toISOString()];
  return formatted;
}

/** A fraction of more than nine digits is the salt of the context's identity: only its milliseconds stay. */
export function withoutSalt(timestamp: string): string {
  const salt = /[.,]\d{10,}/.exec(timestamp);
  if (!salt) return timestamp;
  return timestamp.slice(0, salt.index + '.000'.length) + timestamp.slice(salt.index + salt[0].length);
}

/** In milliseconds, when the decision was made or, if its record has no usable time, when it was observed. */
export function timeOf({ record, observed_at }: Entry): number {
  const decidedAt = RFC_3339.test(record.timestamp ?? '') ? Date.parse(record.timestamp as string) : Number.NaN;
  return decidedAt >= 0 && decidedAt < LATEST_MS ? decidedAt : Date.parse(observed_at);
}

/** `timeOf` in RFC 3339, in UTC. Formatting is slow, and most records have that form already. */
export function isoTimeOf(entry: Entry): string {
  const { timestamp = '' } = entry.record;
  return USUAL_TIME.test(timestamp) ? timestamp : new Date(timeOf(entry)).toISOString();
}
