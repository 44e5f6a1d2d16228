/** What stock SDKs and Collectors send, over both protocols. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { status as Code, compressionAlgorithms } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { endpointsOf, otlpReceiverSchema } from '../../receivers/otlp/config.js';
import { allText } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { grpcClient, grpcPath, toProtobuf } from '../helpers/otlp-client.js';
import { CANARY, range, record, sequences } from '../helpers/records.js';
import { attribute, eventually, requestOf, requestWith, service, spanWith } from '../helpers/service.js';

const AS_PROTOBUF = { headers: { 'content-type': 'application/x-protobuf' } };
const logsOf = (logRecords) => ({ resourceLogs: [{ scopeLogs: [{ logRecords }] }] });
const recordAttribute = (sequence) => attribute('agent_hooks.record', JSON.stringify(record({ sequence })));

test.each([
  [{}, 'grpc,127.0.0.1:4317,http,127.0.0.1:4318'],
  [{ endpoint: 'localhost:1' }, 'http,localhost:1'],
  [{ protocols: { grpc: null } }, 'grpc,127.0.0.1:4317'],
])('the receiver %j listens for %s', (config, expected) => {
  expect(endpointsOf(otlpReceiverSchema.parse(config)).join()).toBe(expected);
});

test('gRPC takes spans and log events, plain and compressed, and keeps no payload', async () => {
  const { grpcEndpoint, written, cwd, log } = await service();
  for (const [sequence, name] of ['identity', 'gzip', 'deflate'].entries()) {
    const options = { 'grpc.default_compression_algorithm': compressionAlgorithms[name] };
    expect(await grpcClient(grpcEndpoint, { options })(requestWith([record({ sequence })]))).toEqual({ code: 0 });
  }
  const logs = logsOf([{ eventName: 'agent_hooks.interception', attributes: [recordAttribute(3)] }]);
  expect(await grpcClient(grpcEndpoint)(logs, { signal: 'logs' })).toEqual({ code: 0 });
  await eventually(() => expect(sequences(written())).toEqual(range(4)));
  expect(allText(cwd) + log()).not.toContain(CANARY);
});

test('gRPC names and counts each refusal, and the connection serves on', async () => {
  const { grpcEndpoint, metric } = await service({ otlp: { maxBodyBytes: 2 ** 20 } });
  const call = grpcClient(grpcEndpoint);
  expect([
    await call(Buffer.from(CANARY)),
    await call(Buffer.alloc(2 ** 21)),
    await call(requestWith([record(), record({ mode: CANARY })])),
  ]).toEqual([
    { code: Code.INVALID_ARGUMENT, details: expect.stringContaining('cut or wrong') },
    { code: Code.RESOURCE_EXHAUSTED, details: expect.stringContaining('larger than 1048576') },
    { code: 0, partialSuccess: { rejected: 1, errorMessage: expect.stringMatching(/^span 2: .*mode/) } },
  ]);
  expect([await metric('accepted_total'), await metric('refused_total')]).toEqual([1, 3]);
});

test.each([
  ['stalls', Code.DEADLINE_EXCEEDED, (call) => call.write(Buffer.from([0, 0, 0, 0, 9, 1]))],
  ['is cut', Code.INVALID_ARGUMENT, (call) => call.end(Buffer.from([0, 0, 0, 0, 9, 1]))],
  ['has an unknown compression', Code.UNIMPLEMENTED, (call) => call.end(Buffer.from([1, 0, 0, 0, 1, 1]))],
])('a gRPC call that %s is refused', async (_, code, send) => {
  const { grpcEndpoint, metric } = await service({ otlp: { timeoutMs: 300 } });
  const session = connect(`http://${grpcEndpoint}`);
  onTestFinished(() => session.destroy());
  const headers = { ':method': 'POST', 'content-type': 'application/grpc', 'grpc-encoding': 'br' };
  const call = session.request({ ...headers, ':path': grpcPath('traces') });
  send(call);
  const [answer] = await once(call, 'response');
  expect([Number(answer['grpc-status']), await metric('refused_total')]).toEqual([code, 1]);
});

test('clients that hang up at any point of a gRPC call do not disturb the next one', async () => {
  const { grpcEndpoint } = await service({ otlp: { timeoutMs: 200 } });
  const message = toProtobuf(requestWith([record()]));
  const framed = Buffer.concat([Buffer.from([0, 0, 0, message.length >> 8, message.length & 255]), message]);
  for (const sent of [0, 3, 50, framed.length]) {
    for (const hangUp of ['end', 'resetAndDestroy']) {
      const socket = connectTcp(Number(grpcEndpoint.split(':')[1]), '127.0.0.1');
      const session = connect(`http://${grpcEndpoint}`, { createConnection: () => socket }).on('error', () => {});
      const headers = { ':method': 'POST', ':path': grpcPath('traces'), 'content-type': 'application/grpc' };
      const call = session.request(headers).on('error', () => {});
      if (sent > 0) call.write(framed.subarray(0, sent));
      await sleep(40);
      socket[hangUp]();
      onTestFinished(() => session.destroy());
    }
  }
  await sleep(300);
  expect(await grpcClient(grpcEndpoint)(message)).toEqual({ code: 0 });
});

test('gRPC says UNAVAILABLE, which senders retry, until the records are safe; a stop does not wait for idle clients', async () => {
  const backend = await otlpServer();
  backend.answer = () => ({ status: 503 });
  const { grpcEndpoint, stop } = await service({
    otlp: { timeoutMs: 300 },
    exporters: { otlp: { endpoint: backend.url } },
    settings: { directory: false, identities: 'keep', shutdownTimeoutMs: 600_000 },
  });
  const call = grpcClient(grpcEndpoint);
  expect((await call(requestWith([record()]))).code).toBe(Code.UNAVAILABLE);
  backend.answer = () => undefined;
  await eventually(async () => expect((await call(requestWith([record()]))).code).toBe(0));
  expect((await stop()).status).toBe(0);
});

test('metrics and logs that are not ours get a partial success, and count as no loss', async () => {
  const { post, grpcEndpoint, metric, written } = await service();
  const call = grpcClient(grpcEndpoint);
  const metrics = [{ gauge: { dataPoints: [{}, {}] } }, { histogram: { dataPoints: [{}] } }];
  const points = { resourceMetrics: [{ scopeMetrics: [{ metrics }] }] };
  const logs = logsOf([{ attributes: [attribute('code.line', '7')] }, { attributes: [recordAttribute(0)] }]);
  const errorMessage = expect.stringContaining('discarded');
  expect([
    JSON.parse((await post(points, { path: '/v1/metrics' })).text),
    JSON.parse((await post(logs, { path: '/v1/logs' })).text),
    await call(points, { signal: 'metrics' }),
    await call(logs, { signal: 'logs' }),
  ]).toEqual([
    { partialSuccess: { rejectedDataPoints: '3', errorMessage } },
    { partialSuccess: { rejectedLogRecords: '1', errorMessage } },
    { code: 0, partialSuccess: { rejected: 3, errorMessage } },
    { code: 0, partialSuccess: { rejected: 1, errorMessage } },
  ]);
  await eventually(() => expect(written()).toHaveLength(2));
  const counts = await Promise.all(['discarded_total', 'refused_total', 'dropped_total'].map(metric));
  expect(counts).toEqual([8, 0, 0]);
});

const batchOf = (count, attributes) =>
  requestOf(range(count).map((sequence) => spanWith(record({ sequence }), { attributes })));
const prompts = (count) => batchOf(count, [attribute('gen_ai.input.messages', 'x'.repeat(100_000))]);

test("Python's batch of large prompts and the Collector's default batch are taken whole", async () => {
  const { post, grpcEndpoint, metric } = await service();
  const wide = batchOf(
    8192,
    range(31).map((index) => attribute(`key.${index}`, 'value')),
  );
  for (const request of [prompts(200), wide]) {
    const bytes = toProtobuf(request);
    expect([(await post(request)).text, (await post(bytes, AS_PROTOBUF)).status]).toEqual(['{}', 200]);
    expect(await grpcClient(grpcEndpoint)(bytes)).toEqual({ code: 0 });
  }
  expect(await metric('accepted_total')).toBe(3 * (200 + 8192));
});

test.runIf(process.platform === 'linux')('forty requests of 15 MiB at once stay under 512 MB', async () => {
  const { post, grpcEndpoint, metric, child } = await service();
  const bytes = toProtobuf(prompts(157));
  const call = grpcClient(grpcEndpoint);
  const overHttp = async () => (await post(bytes, AS_PROTOBUF)).status === 503 && overHttp();
  const overGrpc = async () => (await call(bytes)).code === Code.UNAVAILABLE && overGrpc();
  await Promise.all(range(20).flatMap(() => [overHttp(), overGrpc()]));
  const [, peakKiB] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'));
  expect([await metric('accepted_total'), peakKiB * 1024 < 512e6]).toEqual([40 * 157, true]);
});

test("facts come from stock attributes, and the event's own add to them", async () => {
  const { post, written } = await service();
  const event = (...attributes) => ({
    name: 'agent_hooks.interception',
    attributes: [recordAttribute(0), ...attributes],
  });
  const own = attribute('verdictlog.facts', JSON.stringify({ policy_version: '7', tenant: 'own', actor: null }));
  const attributes = [attribute('user.id', 'u-1'), attribute('enduser.id', 'other'), attribute('tenant.id', 'acme')];
  const wholeEntry = event(attribute('verdictlog.facts', '{}'), attribute('verdictlog.id', 'none'));
  await post(
    requestOf([
      spanWith({}, { attributes, events: [event(), event(own), wholeEntry] }),
      spanWith({}, { attributes: [{ key: 'enduser.id', value: { intValue: '42' } }], events: [event()] }),
    ]),
  );
  await eventually(() =>
    expect(written().map(({ facts }) => facts)).toEqual([
      { actor: 'u-1', tenant: 'acme' },
      { actor: 'u-1', tenant: 'own', policy_version: '7' },
      {},
      { actor: '42' },
    ]),
  );
});
