import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { SECRETS } from '../../src/cli/demo/agent.js';
import { send } from '../exporters/contract.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { attributesOf, entriesOn, spansOf } from '../helpers/otlp.js';
import { toProtobuf } from '../helpers/otlp-client.js';
import { cli, start } from '../helpers/processes.js';
import { CANARY, entries, range, record } from '../helpers/records.js';
import { attribute, eventually, post, requestOf, service, spanWith } from '../helpers/service.js';
import { shared } from '../servers/installed.mjs';
import { freePort, untilListening } from '../servers/ports.mjs';
import { readBack, useKafka } from './helpers.js';

const kafka = useKafka();

/** A real Collector that takes OTLP over HTTP, and gives its traces to all of these exporters. */
async function startCollector(exporters) {
  const [configPath, port] = [join(scratch(), 'config.yaml'), await freePort()];
  const config = {
    receivers: { otlp: { protocols: { http: { endpoint: `127.0.0.1:${port}` } } } },
    exporters,
    service: {
      telemetry: { metrics: { level: 'none' } },
      pipelines: { traces: { receivers: ['otlp'], exporters: Object.keys(exporters) } },
    },
  };
  writeFileSync(configPath, JSON.stringify(config));
  const { child, output } = start(shared('peers/otelcol'), ['--config', configPath]);
  await untilListening(port, child, () => output.stderr);
  return { child, output, port };
}

test('a real Collector in front delivers a batch of its default size, over both protocols and each compression', async () => {
  const ways = ['none', 'gzip', 'zstd', 'snappy'].flatMap((name) => [`grpc-${name}`, `http-${name}`]);
  ways.push('http-deflate');
  const senders = Object.fromEntries(ways.map((way) => [way, { token: `token-${way}` }]));
  const { endpoint, grpcEndpoint, written, metric, stop } = await service({ otlp: { auth: { senders } } });
  const exporters = ways.map((way) => {
    const [protocol, compression] = way.split('-');
    const to = protocol === 'grpc' ? grpcEndpoint : endpoint;
    const headers = { authorization: `Bearer token-${way}` };
    return [
      `otlp_${protocol}/${way}`,
      { endpoint: `http://${to}`, compression, headers, timeout: '60s', tls: { insecure: true } },
    ];
  });
  const { port, output } = await startCollector(Object.fromEntries(exporters));
  const attributes = range(31).map((index) => attribute(`key.${index}`, CANARY.slice(0, 8)));
  const batch = requestOf(range(8192).map((sequence) => spanWith(record({ sequence }), { attributes })));
  const headers = { 'content-type': 'application/x-protobuf' };
  expect((await post(`127.0.0.1:${port}`, toProtobuf(batch), { headers })).status).toBe(200);
  await eventually(async () => expect(await metric('accepted_total'), output.stderr).toBe(ways.length * 8192), 60_000);
  await stop();
  const senderOfEach = written().map(({ facts }) => facts.sender);
  expect(ways.map((way) => senderOfEach.filter((sender) => sender === way).length)).toEqual(ways.map(() => 8192));
});

test.each(['json', 'protobuf'])('a real Collector behind the exporter takes its entries in %s', async (encoding) => {
  const path = join(scratch(), 'spans.jsonl');
  const { child, port } = await startCollector({ file: { path } });
  const sent = entries(300);
  const exporter = otlpExporter({ endpoint: `http://127.0.0.1:${port}`, encoding, compression: 'gzip' });
  expect(await send(exporter, sent)).toEqual([]);
  await exporter.close();
  child.kill('SIGTERM');
  await once(child, 'exit');
  expect(entriesOn(jsonLines(readFileSync(path, 'utf8')).flatMap(spansOf))).toEqual(sent);
});

test("the demo's run reaches Kafka and the real OpenTelemetry Collector, joined by trace id", async () => {
  const path = join(scratch(), 'spans.jsonl');
  const { child, port } = await startCollector({ file: { path } });

  const demo = await cli(['demo', '--kafka', kafka.brokers[0], '--otlp', `http://127.0.0.1:${port}`]);
  expect([demo.status, demo.stderr]).toEqual([0, '']);
  child.kill('SIGTERM');
  await once(child, 'exit');

  const text = readFileSync(path, 'utf8');
  const spans = jsonLines(text).flatMap(spansOf);
  const agentSpans = spans.filter(({ name }) => name !== 'agent_hooks.interception');
  const messages = await readBack(kafka, 'agent-audit');
  expect([agentSpans.length, messages.length]).toEqual([5, 13]);
  for (const { entry, headers } of messages) {
    const span = agentSpans.find(({ events }) =>
      events.some((event) => attributesOf(event)['verdictlog.id'] === entry.id),
    );
    expect(headers.traceparent).toBe(`00-${span.traceId}-${span.spanId}-01`);
    expect(entriesOn(spans)).toContainEqual(entry);
  }
  for (const secret of Object.values(SECRETS)) expect(text + JSON.stringify(messages)).not.toContain(secret);
});
