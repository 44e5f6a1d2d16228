/** The ways other than RFC 3339 in which languages and databases print an instant. Luxon reads them. */
import { DateTime, FixedOffsetZone } from 'luxon';

const LONGEST_TEXT = 100;

/** Luxon gives this zone to a text that names none. No place has it, so a result in it is refused. */
const NO_ZONE = FixedOffsetZone.instance(-1439);
/** The calendar is given too, since the application may have changed Luxon's defaults. */
const OPTIONS = { zone: NO_ZONE, setZone: true, locale: 'en-US', numberingSystem: 'latn', outputCalendar: 'gregory' };

/** In this order, they bring a printed time to a form that Luxon knows. */
const REWRITES: [pattern: RegExp, replacement: string][] = [
  // Go's monotonic reading, and the zone's name that JavaScript adds, which truncation may have cut.
  [/ m=[+-][\d.…]*$| \([^)]*\)?$/, ''],
  // A zone's name after its offset, from Go and Java. The offset already says it all.
  [/([+-]\d{4}) (?:[A-Za-z]{2,5}|[+-]\d{2,4})$|([+-]\d\d:\d\d|Z)\[[^\]]*\]?$/, '$1$2'],
  [/(?:GMT|UTC)(?=[+-]\d)/, ''],
  // Rust's `time` prints the seconds of an offset.
  [/([+-]\d\d:\d\d):00$/, '$1'],
  // A leap second counts as the second before it.
  [/(:59):60(?!\d)/, '$1:59'],
  [/\b(?:UTC|GMT)\b(?!\/)/, '+0000'],
  [/ {2,}/g, ' '],
];

/** An ISO date and time as SQL prints them: with spaces between the parts, and perhaps a region for a zone. */
const SQL = /^(\d{4}-\d\d-\d\d)[ T](\d\d?)(:[\d:.,]+) ?(?:([Zz]|[+-][\d:]+)|(\w+\/[\w/+-]+))$/;

const FORMATS = [
  // JavaScript's `toString`
  'EEE MMM d yyyy HH:mm:ss ZZZ',
  // Java's `Date`, and `date`
  'EEE MMM d HH:mm:ss ZZZ yyyy',
  // git
  'EEE MMM d HH:mm:ss yyyy ZZZ',
  // Web servers' logs
  'dd/MMM/yyyy:HH:mm:ss ZZZ',
  // A date with slashes, as Rails and Go's `log` write it
  'yyyy/MM/dd HH:mm:ss ZZZ',
];

/** From 2001 to 2096, the number of digits tells seconds from milliseconds, microseconds and nanoseconds. */
const SINCE_1970 = /^([1-3]\d{9})(?:\.(\d+)|((?:\d{3}){1,3}))?$/;

function asIso(text: string): string {
  const [, date, hour = '', rest, offset, region] = SQL.exec(text) ?? [];
  return date ? `${date}T${hour.padStart(2, '0')}${rest}${offset ?? `[${region}]`}` : text;
}

/** Lazily, since each reading costs microseconds. */
function* readings(text: string): Generator<DateTime> {
  const rewritten = REWRITES.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
  // Luxon would give today's date to a time that has none.
  if (/^\d{4}[\dW-]+[Tt ]/.test(rewritten)) yield DateTime.fromISO(asIso(rewritten), OPTIONS);
  else {
    yield DateTime.fromRFC2822(rewritten, OPTIONS);
    yield DateTime.fromHTTP(text, OPTIONS);
    for (const format of FORMATS) yield DateTime.fromFormat(rewritten, format, OPTIONS);
  }
}

/** In milliseconds since 1970, or NaN if the text names no one instant. */
export function readOtherSpelling(given: string): number {
  const text = given.trim();
  if (text.length > LONGEST_TEXT || !/\d{4}/.test(text)) return Number.NaN;
  const [, seconds, fraction, smallerUnits] = SINCE_1970.exec(text) ?? [];
  if (seconds) return Number(seconds + (fraction ?? smallerUnits ?? '').padEnd(3, '0').slice(0, 3));
  try {
    for (const time of readings(text)) {
      if (!time.isValid) continue;
      // When a region's clocks go back, one hour of local time happens twice.
      const isAmbiguous = time.zone.equals(NO_ZONE) || time.getPossibleOffsets().length > 1;
      return isAmbiguous ? Number.NaN : time.toMillis();
    }
  } catch {
    // The application has told Luxon to throw on what it cannot read.
  }
  return Number.NaN;
}
