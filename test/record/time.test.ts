import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { readTime } from '../../src/record/time.js';
import { site } from '../helpers/archive.js';
import { jsonLines, toLines } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY, newSanitizer, record, sequences } from '../helpers/records.js';

const NINE = Date.UTC(2026, 2, 1, 9);

test.each([
  ['Python, str()', '2026-03-01 09:00:00+00:00'],
  ['Python, %z', '2026-03-01T09:00:00+0000'],
  ['Python, logging', '2026-03-01 10:00:00,000 +0100'],
  ['Python, time()', '1772355600.000412'],
  ['PostgreSQL', '2026-03-01 04:00:00.000012-05'],
  ['PostgreSQL, in India', '2026-03-01 14:30:00+05:30'],
  ['SQL Server', '2026-03-01 10:00:00.0000000 +01:00'],
  ['BigQuery, Ruby, chrono', '2026-03-01 09:00:00 UTC'],
  ['Snowflake', '2026-03-01 09:00:00.000 Z'],
  ['Trino', '2026-03-01 10:00:00.000 Europe/Paris'],
  ['Go', '2026-03-01 10:00:00.000000001 +0100 CET'],
  ['Go, with its monotonic reading', '2026-03-01 09:00:00 +0000 UTC m=+0.000011'],
  ['Go, in a zone with no name', '2026-03-01 12:00:00 +0300 +03'],
  ['Rust, time', '2026-03-01 9:00:00.0 +00:00:00'],
  ['Java, ZonedDateTime', '2026-03-01T10:00+01:00[Europe/Paris]'],
  ['Java, ZonedDateTime in UTC', '2026-03-01T09:00Z[UTC]'],
  ['Java, Date', 'Sun Mar 01 09:00:00 UTC 2026'],
  ['date', 'Sun Mar  1 09:00:00 UTC 2026'],
  ['git', 'Sun Mar 1 10:00:00 2026 +0100'],
  ['JavaScript', 'Sun Mar 01 2026 10:00:00 GMT+0100 (Central European Standard Time)'],
  ['HTTP', 'Sun, 01 Mar 2026 09:00:00 GMT'],
  ['e-mail', 'Sun, 1 Mar 2026 04:00:00 -0500'],
  ['.NET, u', '2026-03-01 09:00:00Z'],
  ['nginx', '01/Mar/2026:10:00:00 +0100'],
  ['slashes', '2026/03/01 10:00:00 +0100'],
  ['ISO 8601, basic', '20260301T090000Z'],
  ['lower case', '2026-03-01t09:00:00z'],
  ['padded', ' 2026-03-01T09:00:00Z\n'],
  ['a region for UTC', '2026-03-01 09:00:00 Etc/UTC'],
  ['Rails', 'Sun, 01 Mar 2026 09:00:00.000000000 UTC +00:00'],
  ['Rails 8', '2026-03-01 10:00:00.000000000 CET +01:00'],
  ['Elixir', '2026-03-01 10:00:00+01:00 CET Europe/Paris'],
  ['date, in the USA', 'Sun Mar  1 09:00:00 AM UTC 2026'],
  ['date, in the USA, earlier', 'Sun 01 Mar 2026 09:00:00 AM UTC'],
  ['date, in Britain', 'Sun  1 Mar 09:00:00 UTC 2026'],
  ['systemd', 'Sun 2026-03-01 09:00:00 UTC'],
  ['RFC 850', 'Sunday, 01-Mar-26 09:00:00 UTC'],
  ["PostgreSQL's own style", 'Sun Mar 01 09:00:00.000 2026 UTC'],
  ['Oracle', '01-MAR-26 02.30.00.000000 PM +05:30'],
  ['.NET, in JSON', '/Date(1772355600000)/'],
  ['Java, DateFormat', 'Mar 1, 2026, 9:00:00\u202fAM UTC'],
  ['Temporal', '2026-03-01T10:00:00+01:00[Europe/Paris][u-ca=iso8601]'],
  ['strftime, %Z', '2026-03-01T09:00:00UTC'],
  ['a short offset', '2026-03-01 10:00:00 GMT+1'],
  ['e-mail, in New York', 'Sun, 01 Mar 2026 04:00:00 EST'],
  ['seconds', '1772355600'],
  ['milliseconds', '1772355600000'],
  ['nanoseconds', '1772355600000000000'],
])('%s: %s is read, also after truncation', (_, timestamp) => {
  const sanitizer = newSanitizer();
  expect([readTime(timestamp), readTime(sanitizer.received(record({ timestamp })).record.timestamp)]).toEqual([
    NINE,
    NINE,
  ]);
  expect(sanitizer.counts.unreadableTimes).toBe(0);
});

test.each([
  ['no zone', '2026-03-01 09:00:00'],
  ['no zone, with a T', '2026-03-01T09:00:00.120'],
  ['no time', '2026-03-01'],
  ['no date', '09:00:00+0000'],
  ['a zone that several countries have', '2026-03-01 09:00:00 IST'],
  ['either order of day and month', '03/01/2026 09:00:00 +00:00'],
  ['an hour that happens twice', '2026-10-25 02:30:00 Europe/Paris'],
  ['a day that does not exist', '2026-02-30T09:00:00Z'],
  ['Chicago or Beijing', 'Sun, 01 Mar 2026 17:00:00 CST'],
  ['an offset that no place has', '2026-03-01T09:00:00+25:00'],
  ['an offset with 99 minutes', '2026-03-01T09:00:00+0099'],
  ['a date without dashes', '20260301'],
  ['nothing', ''],
])('%s: %j names no instant, and is counted', (_, timestamp) => {
  const sanitizer = newSanitizer();
  sanitizer.received(record({ timestamp }));
  sanitizer.received({ record: record(), observed_at: timestamp });
  expect([readTime(timestamp), sanitizer.counts.unreadableTimes]).toEqual([undefined, 2]);
});

test('any instant reads alike in each spelling and offset, whatever the application has told Luxon', () => {
  const { Settings } = createRequire(import.meta.url)('luxon');
  Object.assign(Settings, { defaultLocale: 'ar-EG', defaultZone: 'Asia/Tokyo' });
  onTestFinished(() => void Object.assign(Settings, { defaultLocale: null, defaultZone: null }));
  const spelling = fc.constantFrom('$1 $2$3:$4', '$1T$2$3$4', '$1 $2 $3$4', '$1 $2 $3:$4');
  fc.assert(
    fc.property(
      fc.integer({ min: 1e9, max: 4e12 }),
      fc.integer({ min: -48, max: 56 }),
      spelling,
      (ms, quarters, form) => {
        const minutes = Math.abs(15 * quarters);
        const offset = `${quarters < 0 ? '-' : '+'}${new Date(minutes * 60_000).toISOString().slice(11, 16)}`;
        const local = new Date(ms + quarters * 900_000).toISOString().replace('Z', offset);
        expect(readTime(local.replace(/(.*)T(.*)([+-]\d\d):(\d\d)/, form))).toBe(ms);
      },
    ),
  );
  expect([readTime('Sun Mar 01 09:00:00 UTC 2026'), readTime('2016-12-31T23:59:60Z')]).toEqual([
    NINE,
    Date.UTC(2016, 11, 31, 23, 59, 59),
  ]);
});

test('query finds them by their true time in a file and in an archive, and ship tells of one that it cannot read', async () => {
  const { cwd, at, run } = site();
  const exporters = { file: { path: 'out' }, archive: { directory: 'archive', key: 'key' } };
  writeFileSync(
    at('config.yaml'),
    JSON.stringify({ exporters, service: { pipelines: { a: { exporters: ['file', 'archive'] } } } }),
  );
  const times = ['2026-03-01 09:00:00+00:00', '2026-03-01T09:00:00+0000', CANARY];
  const input = toLines(times.map((timestamp, sequence) => record({ timestamp, sequence })));
  const { stderr } = await cli(['ship', '-', '--config', 'config.yaml'], { cwd, input });
  expect(stderr).toMatch(/cannot read the timestamp of the entry \w{32}.*1 with a time that cannot be read/s);
  expect(stderr).not.toContain(CANARY);
  for (const source of ['out', 'archive']) {
    const { stdout } = await run(`query ${source} --since 2026-03-01 --until 2026-03-02 --format jsonl`);
    expect(sequences(jsonLines(stdout))).toEqual([0, 1]);
  }
  expect((await run('report archive --key key.pub')).stdout).toMatch(/Verified.*2026-03-01 09:00:00/s);
});
