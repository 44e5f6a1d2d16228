/** The ways other than RFC 3339 in which languages and databases print an instant. Luxon reads them. */
import type { DateTime as Time } from 'luxon';
import loadLuxon from './load-luxon.cjs';

const LONGEST_TEXT = 100;

/** Luxon gives this offset, in minutes, to a text that names no zone. No place has it, so a result in it is refused. */
const NO_OFFSET = -1439;
/** The calendar is given too, since the application may have changed Luxon's defaults. */
const OPTIONS = { setZone: true, locale: 'en-US', numberingSystem: 'latn', outputCalendar: 'gregory' };

/** In this order, they bring a printed time to a form that Luxon knows. */
const REWRITES: [pattern: RegExp, replacement: string][] = [
  [/\s+/g, ' '],
  // Go's monotonic reading, and the zone's name that JavaScript adds, which truncation may have cut.
  [/ m=[+-][\d.…]*$| \([^)]*\)?$/, ''],
  // A zone's name beside its offset, from Go, Java, Elixir and Rails. The offset already says it all.
  [/([+-]\d\d:?\d\d|\dZ)(?: [A-Za-z]{2,5}(?: \S+)?| [+-]\d{2,4}|\[.*)$/, '$1'],
  [/ [A-Z]{3,5} (?=[+-]\d\d:\d\d$)/, ' '],
  [/(?:GMT|UTC)([+-])(\d)$/, '$10$2'],
  [/(?:GMT|UTC)(?=[+-]\d)/, ''],
  [/(?:Etc\/)?(?:UTC|GMT)\b/, '+0000'],
  // Rust's `time` prints the seconds of an offset.
  [/([+-]\d\d:\d\d):00$/, '$1'],
  // A leap second counts as the second before it.
  [/(:59):60(?!\d)/, '$1:59'],
  // The day of the week adds nothing.
  [/^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? /, ''],
  [/^(\d{4})\/(\d\d)\/(\d\d) /, '$1-$2-$3 '],
];

/** An ISO date and time as SQL prints them: with spaces between the parts, and perhaps a region for a zone. */
const SQL = /^(\d{4}-\d\d-\d\d)[ T](\d\d?)(:[\d:.,]+) ?(?:([Zz]|[+-][\d:]+)|(\w+\/[\w/+-]+))$/;

/** Dates with the name of a month. CLOCK stands for each of `CLOCKS`, and ZZZ for an offset. */
const LAYOUTS = [
  // E-mail, HTTP, Rails and `date` in some locales
  'd MMM yyyy CLOCK ZZZ',
  // JavaScript's `toString`
  'MMM d yyyy CLOCK ZZZ',
  // Java's `Date`, and `date`
  'MMM d CLOCK ZZZ yyyy',
  'd MMM CLOCK ZZZ yyyy',
  // git, and PostgreSQL's own style
  'MMM d CLOCK yyyy ZZZ',
  // Java's `DateFormat`
  'MMM d, yyyy, CLOCK ZZZ',
  // Web servers' logs
  'dd/MMM/yyyy:CLOCK ZZZ',
  // RFC 850, and Oracle
  'dd-MMM-yy CLOCK ZZZ',
];
const CLOCKS: [looksLike: RegExp, format: string][] = [
  [/\d\.\d\d\.\d\d\.\d+ [AP]M/, 'h.mm.ss.u a'],
  [/ [AP]M /, 'h:mm:ss a'],
  [/:\d\d\.\d/, 'H:mm:ss.u'],
  [/:/, 'H:mm:ss'],
];

/** No place has such an offset. Luxon would add it up all the same. */
const IMPOSSIBLE_OFFSET = /[\d ][+-](?:(?:19|[2-9]\d)(?::?\d\d)?|\d\d:?[6-9]\d)$/;

/** From 2001 to 2096, the number of digits tells seconds from milliseconds, microseconds and nanoseconds. */
const SINCE_1970 = /^([1-3]\d{9})(?:\.(\d+)|((?:\d{3}){1,3}))?$/;
const DOT_NET = /^\/Date\((\d+)(?:[+-]\d{4})?\)\/$/;

function asIso(text: string): string {
  const [, date, hour = '', rest, offset, region] = SQL.exec(text) ?? [];
  return date ? `${date}T${hour.padStart(2, '0')}${rest}${offset ?? `[${region}]`}` : text;
}

/** Lazily, since each reading costs microseconds. */
function* readings(text: string): Generator<Time> {
  const rewritten = REWRITES.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
  if (IMPOSSIBLE_OFFSET.test(rewritten)) return;
  const { DateTime, FixedOffsetZone } = loadLuxon();
  const options = { ...OPTIONS, zone: FixedOffsetZone.instance(NO_OFFSET) };
  // Luxon would give today's date to a time that has none.
  if (/^\d{4}[\dW-]+[Tt ]/.test(rewritten)) {
    yield DateTime.fromISO(asIso(rewritten), options);
    return;
  }
  // RFC 2822 has the abbreviations of the USA, but China's clocks print CST too.
  if (!rewritten.endsWith('CST')) yield DateTime.fromRFC2822(rewritten, options);
  const [, clock] = CLOCKS.find(([looksLike]) => looksLike.test(rewritten)) ?? [];
  if (!clock) return;
  const compactOffset = rewritten.replace(/( [+-]\d\d):(\d\d)\b/, '$1$2');
  for (const layout of LAYOUTS) yield DateTime.fromFormat(compactOffset, layout.replace('CLOCK', clock), options);
}

/** In milliseconds since 1970, or NaN if the text names no one instant. */
export function readOtherSpelling(given: string): number {
  const text = given.trim();
  if (text.length > LONGEST_TEXT || !/\d\d/.test(text)) return Number.NaN;
  const [, seconds, fraction, smallerUnits] = SINCE_1970.exec(text.replace(DOT_NET, '$1')) ?? [];
  if (seconds) return Number(seconds + (fraction ?? smallerUnits ?? '').padEnd(3, '0').slice(0, 3));
  try {
    for (const time of readings(text)) {
      if (!time.isValid) continue;
      // When a region's clocks go back, one hour of local time happens twice.
      const isAmbiguous = time.offset === NO_OFFSET || time.getPossibleOffsets().length > 1;
      return isAmbiguous ? Number.NaN : time.toMillis();
    }
  } catch {
    // The application has told Luxon to throw on what it cannot read.
  }
  return Number.NaN;
}
