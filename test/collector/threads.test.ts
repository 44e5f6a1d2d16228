/** Threads that admit requests must give what the main thread gives. */
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allText, jsonLines, ROOT, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { grpcClient, toProtobuf } from '../helpers/otlp-client.js';
import { CANARY, plainRecord, range, record, sequences } from '../helpers/records.js';
import { attribute, eventually, requestOf, requestWith, service, spanWith } from '../helpers/service.js';

const AS_PROTOBUF = { headers: { 'content-type': 'application/x-protobuf' } };
const TOKEN = 'a-token-of-the-first-tenant';
const records = (count, from = 0, more = {}) => range(count, from).map((sequence) => record({ sequence, ...more }));

/** Starts the service with `threads`. Each job that a thread gets is counted, and then `onJob` runs there. */
async function withThreads(threads, { onJob = '', onStart = '', ready = threads, settings, ...options } = {}) {
  const cwd = scratch();
  const [jobs, preload] = [join(cwd, 'jobs'), join(cwd, 'preload.cjs')];
  writeFileSync(jobs, '');
  writeFileSync(
    preload,
    `const { parentPort } = require('node:worker_threads');
    ${onStart}
    parentPort?.on('message', ({ request }) => {
      if (!request?.bodies) return;
      require('node:fs').appendFileSync(${JSON.stringify(jobs)}, '.');
      ${onJob}
    });`,
  );
  const running = await service({
    cwd,
    env: { NODE_OPTIONS: `--require ${preload}` },
    settings: { threads, identities: { key: 'k'.repeat(32) }, ...settings },
    ...options,
  });
  await eventually(async () => expect(await running.metric('threads')).toBe(ready));
  return { ...running, jobs: () => readFileSync(jobs, 'utf8').length };
}

/** Sends good and bad requests one after the other, and gives all that a user can see of them. */
async function outcomeOfMixedRequests(threads, options) {
  const otlp = { auth: { senders: { first: { token: TOKEN, facts: { tenant: 'first' } } } } };
  const running = await withThreads(threads, { otlp, ...options });
  const call = grpcClient(running.grpcEndpoint);
  const post = async (body, { headers } = {}) => {
    const { status, text } = await running.post(body, { headers: { authorization: `Bearer ${TOKEN}`, ...headers } });
    return { status, text };
  };
  const long = { verdict: { decision: 'deny', message: 'é'.repeat(5000) }, timestamp: 'soon' };
  const event = (it) => ({
    eventName: 'agent_hooks.interception',
    attributes: [attribute('agent_hooks.record', JSON.stringify(it))],
  });
  const logRecords = [...records(100, 400).map(event), { body: { stringValue: CANARY } }];
  const answers = [
    await post(requestWith([...records(100), record({ mode: CANARY })])),
    await post(toProtobuf(requestWith(range(100, 100).map((sequence) => plainRecord({ sequence })))), AS_PROTOBUF),
    await call(requestWith(records(100, 200, long)), { token: TOKEN }),
    await call(requestOf(records(100, 300).map((it) => spanWith(it, { droppedEventsCount: 1 }))), { token: TOKEN }),
    await call({ resourceLogs: [{ scopeLogs: [{ logRecords }] }] }, { token: TOKEN, signal: 'logs' }),
    await post(toProtobuf(requestWith(records(100, 500))).subarray(0, -3), AS_PROTOBUF),
  ];
  await eventually(() => expect(sequences(running.written())).toEqual(range(500)));
  const counted = /^verdictlog_(accepted|refused|discarded|truncated|unreadable|decisions|filtered|dropped).*/gm;
  const metrics = (await (await running.get('/metrics')).text()).match(counted);
  await running.stop();
  expect(allText(running.cwd) + running.log()).not.toContain(CANARY);
  return {
    jobs: running.jobs(),
    answers,
    metrics,
    codes: jsonLines(running.log()).map(({ code }) => code),
    entries: running.written().map(({ observed_at, received_at, ...entry }) => entry),
  };
}

test.each([
  ['no processor', {}],
  ['a processor', { processors: { pseudonymise: { key: 'p'.repeat(32) } } }],
])('with %s, a thread gives the same entries, answers, counts and log as the main thread', async (_, options) => {
  const [alone, helped] = [await outcomeOfMixedRequests(0, options), await outcomeOfMixedRequests(1, options)];
  expect(alone.answers.map(({ status, code }) => status ?? code)).toEqual([200, 200, 0, 0, 0, 400]);
  expect([alone.jobs, helped.jobs]).toEqual([0, 6]);
  expect({ ...helped, jobs: 0 }).toEqual(alone);
});

test('what a thread admits reaches a watch, and its spans reach their exporter', async () => {
  const backend = await otlpServer();
  const { post, metric, jobs } = await withThreads(1, {
    exporters: { file: { path: 'out.jsonl' }, otlp: { endpoint: backend.url } },
    settings: {
      pipelines: {
        watched: { receivers: ['otlp'], exporters: ['file'], watch: { wholeSessions: true, lateMs: 50 } },
        traces: { receivers: ['otlp'], exporters: ['otlp'] },
      },
    },
  });
  await post(requestWith([...records(50), ...records(50, 60)]));
  await eventually(async () => expect(await metric('gaps_total')).toBe(1));
  await eventually(() =>
    expect(backend.spans.filter(({ name }) => name !== 'agent_hooks.interception')).toHaveLength(100),
  );
  expect(jobs()).toBe(1);
});

test.each([0, 1])(
  'with %i threads, requests that come at once each get their own answer and facts',
  async (threads) => {
    const senders = Object.fromEntries(['a', 'b'].map((it) => [it, { token: it.repeat(32), facts: { tenant: it } }]));
    const { child, endpoint, written, jobs } = await withThreads(threads, { otlp: { auth: { senders } } });
    const tenantOf = (turn) => 'ab'[turn % 2];
    const requests = range(12).map((turn) => {
      const malformed = turn === 5 ? [record({ mode: CANARY })] : [];
      const body =
        turn === 11 ? '{"resourceSpans":' : JSON.stringify(requestWith([...records(5, 5 * turn), ...malformed]));
      const headers = `authorization: Bearer ${senders[tenantOf(turn)].token}\r\ncontent-type: application/json`;
      return `POST /v1/traces HTTP/1.1\r\nhost: it\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
    });
    // The service is paused while they arrive. Otherwise it may read them in two turns, as two groups too small for a thread.
    child.kill('SIGSTOP');
    const socket = connect({ port: Number(endpoint.split(':')[1]), host: '127.0.0.1', noDelay: true });
    let received = '';
    socket.on('data', (chunk) => (received += chunk));
    await new Promise((sent) => socket.write(requests.join(''), sent));
    child.kill('SIGCONT');
    await eventually(() => expect(received).toMatch(/ 400 .*}$/s));
    socket.destroy();
    const answers = received.split('HTTP/1.1 ').slice(1);
    expect(answers.map((it) => Number(it.slice(0, 3)))).toEqual([...range(11).map(() => 200), 400]);
    expect(answers.map((it) => it.includes('span 6: mode'))).toEqual(range(12).map((turn) => turn === 5));
    await eventually(() => expect(sequences(written())).toEqual(range(55)));
    expect(written().map(({ facts }) => facts.tenant)).toEqual(range(55).map((at) => tenantOf(Math.floor(at / 5))));
    expect(jobs()).toBe(threads);
  },
);

test('a thread that dies with a request loses nothing, and says so without the payload', async () => {
  const { post, written, metric, log } = await withThreads(1, { onJob: `throw new RangeError('${CANARY}');` });
  expect((await post(requestWith(records(100)))).status).toBe(200);
  expect((await post(requestWith(records(100, 100)))).status).toBe(200);
  await eventually(() => expect(sequences(written())).toEqual(range(200)));
  expect(await metric('threads')).toBe(0);
  expect(jsonLines(log())).toContainEqual(expect.objectContaining({ code: 'thread_failed', cause: 'RangeError' }));
  expect(log()).not.toContain(CANARY);
});

test('a thread that cannot start costs nothing but time', async () => {
  const onStart = `require('node:worker_threads').Worker = function () { throw new RangeError(); };`;
  const { post, written, log } = await withThreads(1, { onStart, ready: 0 });
  expect((await post(requestWith(records(100)))).status).toBe(200);
  await eventually(() => expect(sequences(written())).toEqual(range(100)));
  expect(log()).toContain('"code":"thread_failed"');
});

test('a thread that loads after an upgrade in place gets no work', async () => {
  const installed = scratch();
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
  const script = JSON.stringify(join(installed, 'dist/src/collector/admit-thread.js'));
  const { post, jobs, log } = await withThreads(1, {
    onStart: `if (parentPort) require('node:fs').appendFileSync(${script}, ' ');`,
    command: [process.execPath, join(installed, 'dist/src/cli/main.js')],
    ready: 0,
  });
  await eventually(() => expect(log()).toContain('was installed again'));
  expect([(await post(requestWith(records(100)))).status, jobs()]).toEqual([200, 0]);
});

test('a request that a thread has when the service is stopped is still taken', async () => {
  const onJob = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);';
  const { post, written, jobs, stop } = await withThreads(1, { onJob });
  const answer = post(requestWith(records(100)));
  await eventually(() => expect(jobs()).toBe(1));
  await stop();
  expect([(await answer).status, sequences(written())]).toEqual([200, range(100)]);
});
