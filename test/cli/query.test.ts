import { expect, test } from 'vitest';
import { jsonLines, toLines } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY, entryOf, record, sequences, TRACE } from '../helpers/records.js';

const LONG_SESSION = 's'.repeat(400);
const ALL = [
  entryOf(record({ sequence: 0, timestamp: '2020-01-01T00:00:00Z', trace: TRACE }), { tool: 'lookup', tenant: 'a=b' }),
  entryOf(record({ sequence: 1, timestamp: '2020-01-02T00:30:00+01:00', verdict: { decision: 'deny' } }), {
    tool: 'lookup',
  }),
  entryOf(
    record({
      sequence: 2,
      timestamp: '2020-01-02T00:00:00Z',
      session_id: LONG_SESSION,
      enforced_identity: 'sha256:bb',
    }),
  ),
  entryOf(record({ sequence: 3, session_id: '' })),
];
const query = (args, all = ALL) => cli(['query', '-', ...args], { input: toLines(all) });

test.each([
  [[], [0, 1, 2, 3]],
  [['--id', ALL[1].id], [1]],
  [['--trace', TRACE.trace_id.toUpperCase()], [0]],
  [['--session', LONG_SESSION], [2]],
  [['--session', ''], [3]],
  [['--identity', 'sha256:bb'], [2]],
  [['--decision', 'deny'], [1]],
  [['--fact', 'tool=lookup', '--fact', 'tenant=a=b'], [0]],
  [
    ['--until', '2020-01-02'],
    [0, 1],
  ],
  [
    ['--since', '2020-01-01T12:00Z', '--until', '2021-01-01T00:00:00+02:00'],
    [1, 2],
  ],
  [['--since', '1h'], [3]],
])('filter %#', async (args, expected) => {
  const { status, stdout } = await query([...args, '--format', 'jsonl']);
  expect([status, jsonLines(stdout)]).toEqual([0, expected.map((index) => ALL[index])]);
});

test.each([
  [['--since', '01/02/2027'], '--since: give a date'],
  [['--until', '2027-01-02T09:00:00'], 'a time with its zone'],
  [['--fact', 'prompt=x'], 'NAME is one of service'],
  [['--decision', 'maybe'], 'Give one of allow'],
])('wrong usage gives status 2 (%#)', async (args, message) => {
  expect(await query(args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});

test('text stays text in a terminal and in a spreadsheet, and a shadow deny does not read as enforced', async () => {
  const verdict = { decision: 'deny', reason: '=cmd|"x",1', message: '\u001b[2J\nforged\u009b' };
  const hostile = [
    entryOf(record({ mode: 'evaluate_only', verdict, session_id: '\u202e@s', sequence: -1 }), { tool: ' +1' }),
  ];
  const [table, csv, jsonl] = await Promise.all(
    ['table', 'csv', 'jsonl'].map(async (format) => (await query(['--format', format], hostile)).stdout),
  );
  expect(table).toMatch(/^TIME .* ID\n\S+ {2}\\u202e@s .* deny \(shadow\) .*\n$/);
  expect(csv).toContain(`,-1,pre_tool_call,evaluate_only,deny,"'=cmd|""x"",1",\\u001b[2J\\u000aforged\\u009b,`);
  expect(csv).toContain(",' +1,");
  expect(jsonLines(jsonl)).toEqual(hostile);
  expect((table + csv + jsonl).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

test('it prints no payload of a raw record, and says with status 1 what it could not read', async () => {
  const raw = record({ verdict: { decision: 'transform', transform: { path: '$target', value: CANARY } } });
  const { status, stdout, stderr } = await query(['--format', 'jsonl'], [raw, { record: CANARY }, ALL[1]]);
  expect([status, sequences(jsonLines(stdout))]).toEqual([1, [0, 1]]);
  expect(stderr).toBe('verdictlog: skipped standard input:2: the record must be an object\n');
  expect(stdout).not.toContain(CANARY);
});

test.each([
  ['--decision deny --decision allow', 'Give it once'],
  ['--since 1d --since 2d', 'Give it once'],
])('%s is refused', async (line, cause) => {
  expect(await query(line.split(' '))).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
});

test('past twenty, what is skipped is only counted', async () => {
  const { status, stderr } = await query([], [...new Array(25).fill({}), ...ALL]);
  expect([status, stderr.trim().split('\n').slice(20)]).toEqual([1, ['verdictlog: skipped 5 more']]);
});
