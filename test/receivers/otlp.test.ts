import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { cutId } from '../../src/record/text.js';
import { allText, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { toProtobuf } from '../helpers/otlp-client.js';
import { CANARY, range, record, sequences, TRACE } from '../helpers/records.js';
import { address, attribute, eventually, requestOf, requestWith, service, spanWith } from '../helpers/service.js';
import { makeCertificate } from '../servers/certificates.mjs';

const AS_PROTOBUF = { 'content-type': 'application/x-protobuf' };
const GZIP = { 'content-encoding': 'gzip' };

const leaky = (sequence) =>
  record({
    sequence,
    target: CANARY,
    verdict: { decision: 'transform', transform: { path: '$target', value: CANARY } },
  });

test('JSON, protobuf, gzip and log events give the same entry, and no payload reaches the disk or the backend', async () => {
  const backend = await otlpServer();
  const exporters = { file: { path: 'out.jsonl' }, otlp: { endpoint: backend.url } };
  const { post, written, cwd, log } = await service({ exporters });
  const request = requestWith([leaky(0)]);
  const { attributes, events, traceId, spanId } = spanWith(leaky(0));
  const event = {
    traceId,
    spanId,
    body: { stringValue: CANARY },
    attributes: [...attributes, ...events[0].attributes],
  };
  const logRecords = [{ ...event, eventName: events[0].name }];
  const answers = [
    await post(request),
    await post(`\ufeff${JSON.stringify(request, null, 2).replaceAll('\n', '\r\n')}`),
    await post(gzipSync(JSON.stringify(request)), { headers: GZIP }),
    await post(toProtobuf(request), { headers: AS_PROTOBUF }),
    await post(gzipSync(toProtobuf(request)), { headers: { ...AS_PROTOBUF, ...GZIP } }),
    await post({ resourceLogs: [{ scopeLogs: [{ logRecords }] }] }, { path: '/v1/logs' }),
  ];
  expect(answers.map(({ status, text }) => status + text)).toEqual(['200{}', '200{}', '200{}', '200', '200', '200{}']);
  await eventually(() => expect([written().length, backend.spans.length]).toEqual([6, 11]));
  const [{ observed_at, ...first }] = written();
  expect(first).toMatchObject({ record: { trace: TRACE }, facts: { tool: 'lookup' } });
  for (const entry of written()) expect(entry).toMatchObject(first);
  expect(backend.spans.filter((span) => span.startTimeUnixNano === '1798881243120456789')).toHaveLength(5);
  expect(allText(cwd) + log() + JSON.stringify(backend.spans)).not.toContain(CANARY);
});

test('a bad record among good ones gives a partial success, and the good ones ship', async () => {
  const { post, written, metric, log } = await service();
  const { status, text } = await post(requestWith([record(), record({ mode: CANARY }), record({ sequence: 2 })]));
  expect([status, JSON.parse(text)]).toEqual([
    200,
    { partialSuccess: { rejectedSpans: '1', errorMessage: expect.stringMatching(/^span 2: .*mode/) } },
  ]);
  await eventually(() => expect(sequences(written())).toEqual([0, 2]));
  expect([await metric('accepted_total'), await metric('refused_total')]).toEqual([2, 1]);
  expect(text + log()).not.toContain(CANARY);
});

test('each bad request is refused with its cause, and the next good one is taken', async () => {
  const { post, log, written } = await service({ otlp: { maxBodyBytes: 2 ** 21 } });
  const refusals = [
    [`{"resourceSpans": ${CANARY}`, {}, 400, 'not valid JSON'],
    [{ resource_spans: [] }, {}, 400, 'lowerCamelCase'],
    [requestOf([spanWith(record()), spanWith(record(), { events: CANARY })]), {}, 400, 'events must be a list'],
    ['['.repeat(5000), {}, 400, 'nested deeper'],
    [toProtobuf(requestWith([record()])).subarray(0, 90), { headers: AS_PROTOBUF }, 400, 'cut or wrong'],
    [CANARY, { headers: GZIP }, 400, 'not valid gzip'],
    [Buffer.alloc(2 ** 21 + 1), {}, 413, 'larger than'],
    [gzipSync(Buffer.alloc(2 ** 26)), { headers: GZIP }, 413, 'after decompression'],
    [Buffer.alloc(2 ** 20, Buffer.from([10, 0])), { headers: AS_PROTOBUF }, 413, 'more than 500000'],
    [`{"resourceSpans":[${'{},'.repeat(500_001)}{}]}`, {}, 413, 'more than 500000'],
    ['{}', { headers: { 'content-type': 'text/plain' } }, 415, 'Content-Type'],
    ['{}', { headers: { 'content-encoding': 'br' } }, 415, 'gzip'],
    ['{}', { path: '/v2/trace' }, 404, '/v1/traces'],
    ['{}', { method: 'PUT' }, 405, 'POST'],
  ];
  for (const [body, options, status, cause] of refusals) {
    const answer = await post(body, options);
    expect([answer.status, answer.text]).toEqual([status, expect.stringContaining(cause)]);
    expect(answer.text + log()).not.toContain(CANARY);
  }
  expect((await post(requestWith([record({ sequence: 7 })]))).status).toBe(200);
  await eventually(() => expect(sequences(written())).toEqual([7]));
});

test('a request that stalls is ended, and so is a connection past the limit', async () => {
  const { endpoint, log } = await service({ otlp: { timeoutMs: 1000, maxConnections: 1 } });
  const open = () => connect(Number(endpoint.split(':')[1]), '127.0.0.1');
  const stalled = open();
  stalled.write('POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n{');
  await once(stalled, 'connect');
  await once(open().resume(), 'close');
  expect(String(await once(stalled, 'data'))).toContain('408');
  expect(log()).toContain('since 1 are open');
});

test('a token is needed if one is set, and none reaches the log', async () => {
  const cwd = scratch();
  writeFileSync(join(cwd, 'tokens'), '\ufeffsecret-b\r\n\r\n# old team\r\nsecret-c \r\n');
  const { post, log } = await service({ cwd, otlp: { auth: { tokens: ['secret-a\n'], tokensFile: 'tokens' } } });
  const statuses = [];
  for (const token of ['secret-a', 'secret-b', 'secret-c', 'secret-d', '', '#', 'team'])
    statuses.push((await post({}, { headers: { authorization: `Bearer ${token}` } })).status);
  expect(statuses).toEqual([200, 200, 200, 401, 401, 401, 401]);
  expect(log()).not.toContain('secret-');
});

test('a failed TLS handshake is logged', async () => {
  const { certFile, keyFile } = makeCertificate(scratch());
  const { post, log } = await service({ otlp: { tls: { certFile, keyFile } } });
  await expect(post({})).rejects.toThrow();
  await eventually(() => expect(log()).toContain('TLS handshake failed (ERR_SSL_HTTP_REQUEST)'));
});

test('what many records share is not worked on again for each', async () => {
  const { post, written } = await service();
  const [huge, spans] = ['x'.repeat(4_000_000), range(3000).map(() => spanWith(record()))];
  const under = (attributes) => ({ resourceSpans: [{ resource: { attributes }, scopeSpans: [{ spans }] }] });
  const events = spans.flatMap((span) => span.events);
  const began = performance.now();
  const answers = [
    await post(under([attribute('service.name', huge)])),
    await post(requestOf([spanWith({}, { attributes: [attribute('gen_ai.tool.name', huge)], events })])),
    await post(under(range(2000).map((index) => attribute(`key${index}`, '')))),
  ];
  expect([answers.map(({ status }) => status), performance.now() - began < 5000]).toEqual([[200, 200, 413], true]);
  await eventually(() => expect(written()).toHaveLength(6000));
  expect([written()[0].facts.service, written()[3000].facts.tool]).toEqual([cutId(huge), cutId(huge)]);
});

test('events that a sender dropped from a span with records are counted as lost, and logged', async () => {
  const { post, log, metric } = await service();
  await post(requestOf([spanWith(record(), { droppedEventsCount: 72 })]));
  await eventually(() => expect(log()).toContain('missed 72 records'));
  expect(await metric('dropped_total')).toBe(72);
});

test('a 503 for an acknowledgement that is late is logged', async () => {
  const backend = await otlpServer();
  backend.answer = () => 'hang';
  const { post, log } = await service({
    otlp: { timeoutMs: 300 },
    exporters: { otlp: { endpoint: backend.url } },
    settings: { directory: false, identities: 'keep' },
  });
  expect((await post(requestWith([record()]))).status).toBe(503);
  await eventually(() => expect(log()).toContain('not safe in time'));
});

test('a full spool answers 503 and is not ready; all that it acknowledged is delivered later', async () => {
  const backend = await otlpServer();
  backend.answer = () => ({ status: 503 });
  const { post, get, metric } = await service({
    exporters: { otlp: { endpoint: backend.url } },
    settings: { spool: { maxBytes: 2 ** 20 } },
  });
  const request = requestWith(range(500).map((sequence) => record({ sequence })));
  let [answer, taken] = [await post(request), 0];
  for (; answer.status === 200; answer = await post(request)) taken += 500;
  expect([answer.status, answer.headers.get('retry-after'), (await get('/readyz')).status]).toEqual([503, '1', 503]);
  backend.answer = () => undefined;
  const delivered = () => backend.spans.filter(({ name }) => name === 'agent_hooks.interception').length;
  await eventually(() => expect(delivered()).toBe(taken));
  await eventually(async () => expect((await post(request)).status).toBe(200));
  expect(await metric('deferred_total')).toBeGreaterThan(0);
});

test('with no directory, the answer waits for the destination', async () => {
  const { post } = await service({
    otlp: { timeoutMs: 300 },
    exporters: { otlp: { endpoint: `http://${await address()}` } },
    settings: { directory: false, identities: 'keep' },
  });
  expect((await post(requestWith([record()]))).status).toBe(503);
});
