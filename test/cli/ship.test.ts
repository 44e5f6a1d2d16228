import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { allText, readLines, scratch, toLines } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { cli } from '../helpers/processes.js';
import { CANARY, range, record, sequences } from '../helpers/records.js';

const TO_FILE = `
exporters:
  file: { path: out.jsonl }
service:
  directory: state
  pipelines:
    audit: { exporters: [file] }
`;
const records = (count) => range(count).map((sequence) => record({ sequence }));

function workspace(files) {
  const cwd = scratch();
  for (const [name, content] of Object.entries({ 'config.yaml': TO_FILE, 'in.jsonl': toLines(records(3)), ...files })) {
    writeFileSync(join(cwd, name), content);
  }
  return {
    cwd,
    ship: (args = ['in.jsonl'], options = {}) => cli(['ship', ...args, '--config', 'config.yaml'], { cwd, ...options }),
    shipped: (name = 'out.jsonl') => readLines(join(cwd, name)),
  };
}

test('files of any layout and standard input ship in order', async () => {
  const all = records(6);
  const { ship, shipped } = workspace({
    'in.jsonl': toLines(all.slice(0, 2)),
    'list.json': `\ufeff${JSON.stringify(all.slice(2, 4), null, 2).replaceAll('\n', '\r\n')}`,
    'empty.json': '',
  });
  const { status, stderr } = await ship(['in.jsonl', 'empty.json', 'list.json', '-'], { input: toLines(all.slice(4)) });
  expect([status, stderr]).toEqual([
    0,
    'verdictlog: 6 records accepted, 0 of them truncated; 0 refused\nverdictlog: file: 6 delivered\n',
  ]);
  expect(shipped().map((entry) => entry.record)).toEqual(all);
});

test('a malformed record is refused by file, line and member; the others ship, and the status is 1', async () => {
  const lines = `${toLines([record(), record({ mode: CANARY })])}{"secret": "${CANARY}\n\n${toLines([record({ sequence: 4 })])}`;
  const { ship, shipped, cwd } = workspace({ 'in.jsonl': lines });
  const { status, stderr } = await ship();
  expect([status, sequences(shipped())]).toEqual([1, [0, 4]]);
  expect(stderr).toContain('refused in.jsonl:2: mode must be one of enforce, evaluate_only');
  expect(stderr).toContain('refused in.jsonl:3: the record is not valid JSON');
  expect(stderr).toContain('; 2 refused');
  expect(stderr + allText(join(cwd, 'state'))).not.toContain(CANARY);
});

test('entries keep their id, time and facts, even when a file is shipped to itself', async () => {
  const { ship, shipped } = workspace();
  await ship();
  const first = shipped();
  expect((await ship(['out.jsonl'])).status).toBe(0);
  expect(shipped()).toEqual([...first, ...first.map((entry) => ({ ...entry, received_at: expect.any(String) }))]);
});

test('every pipeline gets every record, under one id, with no receiver started', async () => {
  const config = `
receivers:
  otlp: { endpoint: 127.0.0.1:4318 }
processors:
  truncation: { messages: drop }
exporters:
  file: { path: out.jsonl }
  file/second: { path: second.jsonl }
service:
  directory: state
  pipelines:
    one: { receivers: [otlp], processors: [truncation], exporters: [file] }
    two: { exporters: [file/second] }`;
  const { ship, shipped } = workspace({
    'config.yaml': config,
    'in.jsonl': toLines([record({ verdict: { decision: 'deny', message: 'm' } })]),
  });
  expect((await ship()).status).toBe(0);
  expect(shipped()[0].record.verdict).toEqual({ decision: 'deny' });
  expect(shipped('second.jsonl')).toEqual(shipped());
});

test.each(['state', 'false'])('input far larger than the cap waits for room (directory: %s)', async (directory) => {
  const config = TO_FILE.replace(
    'directory: state',
    `directory: ${directory}\n  identities: keep\n  spool: { maxBytes: 50000 }`,
  );
  const { ship, shipped } = workspace({ 'config.yaml': config, 'in.jsonl': toLines(records(5000)) });
  expect([(await ship()).status, sequences(shipped())]).toEqual([0, range(5000)]);
});

test('with --timeout it gives up on a dead destination, and the next run delivers what is left', async () => {
  const backend = Object.assign(await otlpServer(), { answer: () => ({ status: 503 }) });
  const { ship } = workspace({
    'config.yaml': TO_FILE.replace('file: { path: out.jsonl }', `otlp: { endpoint: '${backend.url}' }`).replace(
      '[file]',
      '[otlp]',
    ),
  });
  expect(await ship(['in.jsonl', '--timeout', '0.3'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('otlp: 0 delivered, 3 undelivered'),
  });
  backend.answer = () => undefined;
  expect([(await ship(['-'])).status, backend.spans.length]).toEqual([0, 3]);
});

describe('the config', () => {
  const reference = (name) => `\${env:${name}}`;

  test('takes values from the environment, as text or as numbers by what their key wants', async () => {
    const config = TO_FILE.replace('out.jsonl', `'${reference('OUT')}'`).replace(
      'directory: state',
      `directory: ${reference('UNSET:-a$b')}$$\n  spool:\n    maxBytes: ${reference('CAP')}`,
    );
    const { ship, cwd } = workspace({ 'config.yaml': `\ufeff${config.replaceAll('\n', '\r\n')}` });
    expect((await ship(undefined, { env: { OUT: '123', CAP: '100000' } })).status).toBe(0);
    expect([readFileSync(join(cwd, '123'), 'utf8').length > 0, existsSync(join(cwd, 'a$b$'))]).toEqual([true, true]);
  });

  test.each([
    ['path: out.jsonl', 'path: out.jsonl, pasword: secret', 'exporters.file: unknown key "pasword"'],
    ['service:', 'extensions: {}\nservice:', 'unknown key "extensions"'],
    ['directory:', 'directroy:', 'service: unknown key "directroy"'],
    ['{ exporters: [file] }', '{ exporter: [file] }', 'service.pipelines.audit: unknown key "exporter"'],
    ['[file]', '[file, kafka]', 'service.pipelines.audit.exporters: "kafka" is not declared'],
    ['[file]', '[file, file]', '"file" is listed twice'],
    [
      'exporters:\n',
      'exporters:\n  constructor: {}\n',
      'exporters.constructor: unknown type "constructor"; the types are',
    ],
    ['exporters:\n', 'processors:\n  truncation/x: {}\nexporters:\n', 'truncation is the same for every pipeline'],
    ['state', reference('NOT_SET_ANYWHERE'), 'service.directory: the environment variable NOT_SET_ANYWHERE is not set'],
    ['path: out.jsonl }', 'path: "secret }', 'invalid YAML'],
    ['state', 'in.jsonl/state', '`directory: false`'],
  ])('a fault is named before anything starts, with status 2 (%#)', async (good, bad, message) => {
    const { ship, cwd } = workspace({ 'config.yaml': TO_FILE.replace(good, () => bad) });
    const { status, stderr } = await ship();
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).not.toContain('secret');
    expect(existsSync(join(cwd, 'state'))).toBe(false);
  });
});

test('a missing input is found before anything ships', async () => {
  const { ship, cwd } = workspace();
  expect(await ship(['in.jsonl', 'absent.jsonl'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('cannot read absent.jsonl'),
  });
  expect(existsSync(join(cwd, 'out.jsonl'))).toBe(false);
});

test('threads give the same entries, refusals and line numbers as the main thread, however the file is laid out', async () => {
  const failure = record({ session_id: '', sequence: -1 });
  const lines = (from, count) => toLines(range(count, from).map((sequence) => record({ sequence })));
  const pretty = JSON.stringify(
    range(600, 20_000).map((sequence) => record({ sequence })),
    null,
    1,
  );
  const input = [
    lines(0, 15_000),
    `${JSON.stringify({ ...record(), mode: CANARY })}\n`,
    lines(15_000, 2000).replaceAll('\n', '\r\n\n'),
    `{"cut": "${CANARY}\n`,
    toLines(range(1000).map(() => failure)),
    `${pretty}\n`,
    lines(30_000, 2000).trimEnd(),
  ].join('');
  const shipWith = async (threads) => {
    const { ship, shipped } = workspace({ 'config.yaml': `${TO_FILE}  threads: ${threads}\n`, 'in.jsonl': input });
    const { status, stderr } = await ship();
    const times = shipped().flatMap(({ record, observed_at }) => (record.sequence < 0 ? [observed_at] : []));
    return { status, stderr, ids: shipped().map(({ id }) => id), failures: new Set(times).size };
  };
  const alone = await shipWith(0);
  expect(alone).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/in\.jsonl:15001: .*in\.jsonl:19002: /s),
    failures: 1000,
  });
  expect([alone.ids.length, await shipWith(2)]).toEqual([20_600, alone]);
});
