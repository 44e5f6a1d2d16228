import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { OTLPLogExporter } from '@opentelemetry/exporter-logs-otlp-proto';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { logs } from '@opentelemetry/sdk-node';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { project } from '../helpers/docs.js';
import { ROOT, readLines, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { load } from '../helpers/otlp-load.js';
import { CANARY, range, record, sequences } from '../helpers/records.js';
import { address, eventually, runService, service } from '../helpers/service.js';
import { makeCertificate } from '../servers/certificates.mjs';
import { entriesIn, runPythonAgent, useKafka } from './helpers.js';

const kafka = useKafka();

test("the example config takes the Python agent's decisions to Kafka, and its denies to a file", async () => {
  const [endpoint, example] = [await address(), join(ROOT, 'examples/collector')];
  const { cwd, write } = project({
    4317: endpoint,
    4318: await address(),
    9464: await address(),
    9092: kafka.brokers[0],
  });
  write('config.yaml', readFileSync(join(example, 'verdictlog.yaml'), 'utf8'));
  const { stop } = await runService(cwd);
  await runPythonAgent(endpoint);
  await stop();
  const stored = await entriesIn(kafka, 'agent-audit');
  expect(stored).toMatchObject(
    range(6).map((sequence) => ({
      record: { sequence, trace: { trace_id: stored[0].record.trace.trace_id } },
      facts: { tool: sequence === 0 ? 'lookup' : 'transfer', service: 'support-bot', actor: 'user-7' },
    })),
  );
  expect(readLines(join(cwd, 'denies.jsonl'))).toEqual(stored.slice(1));
});

test("the Python agent's records arrive when no span is sampled", async () => {
  const backend = await otlpServer();
  const exporters = { file: { path: 'out.jsonl' }, otlp: { endpoint: backend.url } };
  const { grpcEndpoint, written, metric, stop } = await service({ exporters });
  await runPythonAgent(grpcEndpoint, { OTEL_TRACES_SAMPLER: 'always_off' });
  expect(await metric('refused_total')).toBe(0);
  await stop();
  expect(sequences(written())).toEqual(range(6));
  expect(backend.spans.map(({ name }) => name)).toEqual(range(6).map(() => 'agent_hooks.interception'));
});

test("JavaScript's exporters send to it: traces in JSON and protobuf, with and without gzip, and logs", async () => {
  const { endpoint, written } = await service();
  let sequence = 0;
  const event = () => ({ 'agent_hooks.record': JSON.stringify(record({ sequence: sequence++ })) });
  for (const Exporter of [JsonExporter, ProtobufExporter]) {
    for (const compression of ['none', 'gzip']) {
      const exporter = new Exporter({ url: `http://${endpoint}/v1/traces`, compression });
      const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
      provider.getTracer('app').startSpan(CANARY).addEvent('agent_hooks.interception', event()).end();
      await provider.shutdown();
    }
  }
  const exporter = new OTLPLogExporter({ url: `http://${endpoint}/v1/logs` });
  const provider = new logs.LoggerProvider({ processors: [new logs.BatchLogRecordProcessor({ exporter })] });
  provider.getLogger('app').emit({ eventName: 'agent_hooks.interception', body: CANARY, attributes: event() });
  await provider.shutdown();
  await eventually(() => expect(sequences(written())).toEqual(range(5)));
});

test('with a client authority, only a client that shows a certificate gets in', async () => {
  const { certFile, keyFile } = makeCertificate(scratch());
  const { endpoint } = await service({ otlp: { tls: { certFile, keyFile, clientCaFile: certFile } } });
  const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)];
  const send = (identity) =>
    new Promise((resolve) => {
      const options = { method: 'POST', headers: { 'content-type': 'application/json' }, ca: cert, ...identity };
      request(`https://${endpoint}/v1/traces`, options, (response) => resolve(response.resume().statusCode))
        .on('error', () => resolve('closed'))
        .end('{}');
    });
  expect([await send({ cert, key }), await send({})]).toEqual([200, 'closed']);
});

async function expectStored(topic, acknowledged) {
  const stored = new Set(sequences(await entriesIn(kafka, topic)));
  expect(acknowledged.filter((sequence) => !stored.has(sequence))).toEqual([]);
}

const KILLS = process.env.SOAK ? 100 : 12;

test(`${KILLS} SIGKILLs at random moments under load lose no acknowledged record`, { timeout: 400_000 }, async () => {
  const topic = await kafka.createTopic();
  const exporters = { kafka: { brokers: kafka.brokers, topic } };
  let running = await service({ exporters, settings: { telemetry: undefined, threads: 1, shutdownTimeoutMs: 60_000 } });
  const [{ cwd }, stopLoad] = [running, load(running)];
  for (const pause of fc.sample(fc.noBias(fc.nat(600)), KILLS)) {
    await sleep(pause);
    await running.kill();
    running = await runService(cwd);
  }
  const acknowledged = await stopLoad(500);
  await running.stop();
  await expectStored(topic, acknowledged);
});

test('with Kafka down from its start, it acknowledges, stays ready, and delivers all once Kafka is back', async () => {
  const topic = await kafka.createTopic();
  await kafka.kill();
  const running = await service({ exporters: { kafka: { brokers: kafka.brokers, topic } } });
  const { metric, get } = running;
  const stopLoad = load(running);
  await eventually(async () => expect(await metric('export_failures_total')).toBeGreaterThan(2), 60_000);
  const acknowledged = await stopLoad(500);
  expect([(await get('/readyz')).status, await metric('backlog')]).toEqual([200, acknowledged.length]);
  await kafka.start();
  await eventually(async () => expect(await metric('backlog')).toBe(0), 90_000);
  await expectStored(topic, acknowledged);
});
