import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { SchemaRegistry } from '../../src/kafka/registry.js';
import { scratch } from '../helpers/files.js';
import { attributesOf, entriesOn, otlpServer } from '../helpers/otlp.js';
import { open } from '../helpers/pipeline.js';
import { entries, entryOf, range, record, sequences, TRACE } from '../helpers/records.js';
import { eventually, service } from '../helpers/service.js';
import { tracing } from '../helpers/tracing.js';
import { makeCertificate } from '../servers/certificates.mjs';
import { freePort } from '../servers/ports.mjs';
import { exporterContract, send } from './contract.js';

async function setUp(options = {}, answer = () => undefined) {
  const backend = Object.assign(await otlpServer(), { answer });
  return { backend, exporter: otlpExporter({ endpoint: backend.url, ...options }) };
}

exporterContract(async ({ broken }) => {
  const { backend, exporter } = await setUp({}, () => (broken ? { status: 503 } : undefined));
  return {
    exporter,
    received: () => entriesOn(backend.spans),
    mend: () => Object.assign(backend, { answer: () => undefined }),
  };
});

test('an entry is a zero-length child of the span of its decision, or a trace of its own', async () => {
  const { backend, exporter } = await setUp({ compression: 'gzip' });
  const traced = entryOf(record({ trace: TRACE, timestamp: '2027-01-02T09:14:03.120Z' }), { service: 'shop' });
  const [alone] = entries(1);
  await send(exporter, [traced, alone]);
  const time = `${Date.parse('2027-01-02T09:14:03.120Z')}000000`;
  expect(backend.spans).toMatchObject([
    { traceId: TRACE.trace_id, parentSpanId: TRACE.span_id, startTimeUnixNano: time, endTimeUnixNano: time },
    { traceId: alone.id },
  ]);
  expect(attributesOf(backend.spans[0].resource)).toEqual({ 'service.name': 'shop' });
  expect(attributesOf(backend.spans[0].events[0])).not.toHaveProperty(['verdictlog.copy']);
  expect(backend.requests[0]).toMatchObject({ url: '/v1/traces', headers: { 'content-encoding': 'gzip' } });
});

test("the application's spans arrive projected, with their events", async () => {
  const { backend, exporter } = await setUp();
  const { audit } = await open({ exporters: [exporter] });
  const attributes = { 'http.request.method': 'GET' };
  tracing({ processors: [audit.spanProcessor] }).inSpan('GET /secret', { attributes }, () => audit.sink(record()));
  await audit.flush();
  const span = backend.spans.find(({ name }) => name === 'GET');
  expect(attributesOf(span.events[0])).toMatchObject({
    'verdictlog.copy': true,
    'verdictlog.id': entriesOn(backend.spans)[0].id,
  });
});

test("it sends its own headers, and not the environment's for another backend", async () => {
  vi.stubEnv('OTEL_EXPORTER_OTLP_HEADERS', 'x-other-key=secret,authorization=other');
  onTestFinished(() => vi.unstubAllEnvs());
  const { backend, exporter } = await setUp({ headers: { Authorization: 'Bearer ours' } });
  await send(exporter, entries(1));
  expect(backend.requests[0].headers.authorization).toBe('Bearer ours');
  expect(backend.requests[0].headers).not.toHaveProperty('x-other-key');
});

test.each([
  [{ body: '<html>Sign in</html>', headers: { 'content-type': 'text/html' } }, 'answered 200, but not in OTLP'],
  [{ body: 'OK', headers: { 'content-type': 'text/plain' } }, 'answered 200, but not in OTLP'],
  [{ status: 302 }, 'answered 302'],
  [{ status: 401, body: 'bad key sk-123' }, /answered 401: check the credentials in headers$/],
  [{ status: 415 }, 'answered 415: set encoding to protobuf'],
  [{ status: 308, headers: { location: '/v1/traces' } }, 'redirects more than 5 times'],
  [{ status: 404 }, 'answered 404: check the endpoint'],
  [{ status: 400, body: 'an HTTP request was sent to an HTTPS port' }, 'answered 400'],
])('an answer that is no acknowledgement holds the records (%#)', async (answer, message) => {
  const { exporter } = await setUp({}, () => answer);
  await expect(send(exporter, entries(3))).rejects.toThrow(message);
});

test('a partial rejection is no success', async () => {
  const { exporter } = await setUp({}, () => ({ body: '{"partialSuccess":{"rejectedSpans":"1"}}' }));
  expect(await send(exporter, entries(2))).toEqual(
    [0, 1].map((index) => ({ index, reason: expect.stringContaining('rejected 1 of 2') })),
  );
});

test.each(['', '{"partialSuccess":{}}', '{"partialSuccess":{"errorMessage":"a warning"}}'])(
  '%j is a success',
  async (body) => {
    const { exporter } = await setUp({}, () => ({ body }));
    expect(await send(exporter, entries(2))).toEqual([]);
  },
);

test('a request that is too large is split, and only the span that is never taken is refused', async () => {
  const { backend, exporter } = await setUp({}, (spans) => {
    if (spans.length > 4) return { status: 413 };
    return sequences(entriesOn(spans)).includes(6) ? { status: 400 } : undefined;
  });
  expect(await send(exporter, entries(10))).toEqual([{ index: 6, reason: 'the backend answered 400' }]);
  expect(sequences(entriesOn(backend.spans))).toEqual(range(10).filter((sequence) => sequence !== 6));
});

test.each([undefined, '0', '1'])('it never retries by itself (Retry-After: %s)', async (retryAfter) => {
  const { backend, exporter } = await setUp({}, () => ({
    status: 503,
    headers: retryAfter && { 'retry-after': retryAfter },
  }));
  await expect(send(exporter, entries(1))).rejects.toThrow('answered 503');
  await sleep(1400);
  expect(backend.requests).toHaveLength(1);
});

test('a server that hangs or is not there gives an error without the query of the URL', async () => {
  const { exporter } = await setUp({ timeoutMs: 100 }, () => 'hang');
  await expect(send(exporter, entries(1))).rejects.toThrow('no answer within 100 ms');
  const nobody = otlpExporter({ endpoint: `http://127.0.0.1:${await freePort()}/v1/traces?key=secret` });
  await expect(send(nobody, entries(1))).rejects.toThrow(
    /^cannot reach http:\/\/127.0.0.1:\d+\/v1\/traces: connect ECONNREFUSED [\d.:]+$/,
  );
});

test.each([
  [{ endpoint: '127.0.0.1:4318' }, 'must be an http:// or https:// URL'],
  [{ endpoint: 'http://user:secret@127.0.0.1' }, 'put credentials in headers'],
  [{}, 'give one of endpoint and url'],
  [{ endpoint: 'http://127.0.0.1', tls: {} }, 'tls needs an https:// endpoint'],
  [{ endpoint: 'http://127.0.0.1', headers: { a: 'secret\r\nb: c' } }, 'headers.a: must be one line'],
])('a wrong option is named, and not quoted (%#)', (options, message) => {
  expect(() => otlpExporter(options)).toThrow(message);
  expect(() => otlpExporter(options)).not.toThrow('secret');
});

test('the size that was too large is not tried again', async () => {
  const { backend, exporter } = await setUp({}, (spans) => (spans.length > 100 ? { status: 413 } : undefined));
  await send(exporter, entries(800));
  backend.requests.length = 0;
  await send(exporter, entries(800));
  expect([backend.requests.length, backend.spans.length]).toEqual([8, 1600]);
});

test('in protobuf, a collector gets the same entries, and a partial rejection is no success', async () => {
  const { endpoint, written } = await service();
  const sent = [entryOf(record({ trace: TRACE }), { service: 'shop' })];
  expect(await send(otlpExporter({ endpoint: `http://${endpoint}`, encoding: 'protobuf' }), sent)).toEqual([]);
  await eventually(() => expect(written()).toMatchObject(sent));

  const headers = { 'content-type': 'application/x-protobuf' };
  const { exporter } = await setUp({}, () => ({ headers, body: Buffer.from([0x0a, 2, 0x08, 1]) }));
  expect(await send(exporter, entries(1))).toEqual([{ index: 0, reason: expect.stringContaining('rejected 1 of 1') }]);
});

test('a whole url is used as it is, and only its own server gets the headers after a redirect', async () => {
  const [named, other] = [await otlpServer(), await otlpServer()];
  const locations = ['/moved', `${other.url}/there`];
  named.answer = () => ({ status: 307, headers: { location: locations.shift() } });
  await send(otlpExporter({ url: `${named.url}/v2/trace/otlp`, headers: { 'x-key': 'secret' } }), entries(2));
  expect([...named.requests, ...other.requests].map(({ url, headers }) => `${url} ${headers['x-key']}`)).toEqual([
    '/v2/trace/otlp secret',
    '/moved secret',
    '/there undefined',
  ]);
  expect(other.spans).toHaveLength(2);
});

test('a pipeline waits as long as Retry-After asks', async () => {
  const times = [];
  const { backend, exporter } = await setUp({}, () =>
    times.push(performance.now()) === 1 ? { status: 429, headers: { 'retry-after': '1' } } : undefined,
  );
  const { audit } = await open({ exporters: [exporter] });
  audit.sink(record());
  await eventually(() => expect(times).toHaveLength(1));
  audit.sink(record({ sequence: 1 }));
  await eventually(() => expect(backend.spans).toHaveLength(2));
  expect(times[1] - times[0]).toBeGreaterThan(990);
});

test.each(['http://', ''])("the exporter and the registry's client go through HTTPS_PROXY=%sHOST", async (scheme) => {
  const { certFile, keyFile } = makeCertificate(scratch());
  const backend = await otlpServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) });
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, client) => {
    tunnels.push(url);
    const server = connect(new URL(backend.url).port, '127.0.0.1');
    for (const socket of [client, server]) socket.on('error', () => socket.destroy());
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(server).pipe(client);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  for (const name of ['https_proxy', 'no_proxy', 'NO_PROXY']) vi.stubEnv(name, undefined);
  vi.stubEnv('HTTPS_PROXY', `${scheme}127.0.0.1:${proxy.address().port}`);
  onTestFinished(() => vi.unstubAllEnvs());
  onTestFinished(() => void proxy.close());

  const tls = { caFile: certFile, servername: 'localhost' };
  for (const endpoint of ['https://backend.invalid', backend.url]) {
    const exporter = otlpExporter({ endpoint, tls });
    await send(exporter, entries(1));
    await exporter.close();
  }
  backend.answer = () => ({ body: '{"id":7}' });
  const registry = new SchemaRegistry({ url: 'https://registry.invalid', tls, headers: { 'x-pool': 'a' } });
  expect(await registry.idOf('subject', '"string"')).toBe(7);
  expect([tunnels, backend.spans.length, backend.requests[2].headers['x-pool']]).toEqual([
    ['backend.invalid:443', 'registry.invalid:443'],
    2,
    'a',
  ]);
});
