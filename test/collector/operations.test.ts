import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { metrics as api } from '@opentelemetry/api';
import * as sdk from '@opentelemetry/sdk-metrics';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { openPipeline } from '../../src/index.js';
import { DecisionCounts } from '../../src/pipeline/decision-counts.js';
import { Log } from '../../src/support/log.js';
import { LOG_CODES } from '../../src/support/log-codes.js';
import { jsonLines, ROOT, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { collector, open } from '../helpers/pipeline.js';
import { range, record } from '../helpers/records.js';
import { address, eventually, post, requestWith, runService, service } from '../helpers/service.js';
import { makeCertificate } from '../servers/certificates.mjs';

const deny = (sequence) =>
  record({
    sequence,
    interception_point: 'pre_tool_call',
    verdict: { decision: 'deny' },
    decided_by: 0,
    verdicts: [{ index: 0, decision: 'deny', name: 'the "tools"' }],
  });

test.each([2, 600])(
  'metrics count %i decisions by outcome, point, policy and tool, after the processors',
  async (count) => {
    const { post, get } = await service({
      processors: { filter: { decisions: ['allow'] } },
      exporters: { file: { path: 'out.jsonl' }, 'file/allows': { path: 'allows.jsonl' } },
      settings: {
        pipelines: {
          all: { receivers: ['otlp'], exporters: ['file'] },
          allows: { receivers: ['otlp'], processors: ['filter'], exporters: ['file/allows'] },
        },
      },
    });
    await post(requestWith([...range(count).map(deny), record({ interception_point: 'input' })]));
    const lines = (await (await get('/metrics')).text()).match(/^verdictlog_decisions_total.*/gm);
    expect(lines).toEqual([
      `verdictlog_decisions_total{pipeline="all",outcome="denied",point="pre_tool_call",policy="the \\"tools\\"",tool="lookup"} ${count}`,
      'verdictlog_decisions_total{pipeline="all",outcome="allowed",point="input",policy="",tool="lookup"} 1',
      'verdictlog_decisions_total{pipeline="allows",outcome="allowed",point="input",policy="",tool="lookup"} 1',
    ]);
  },
);

test('a flood of tool names makes a bounded number of series, and every decision is still counted', () => {
  const decisions = new DecisionCounts();
  for (const at of range(5000)) decisions.addEntry({ record: deny(at), facts: { tool: `tool-${at}` } });
  expect(decisions.series).toHaveLength(1501);
  expect(decisions.series.at(-1)).toEqual({
    labels: { outcome: 'denied', point: 'pre_tool_call', policy: '(other)', tool: '(other)' },
    count: 3500,
  });
});

test('an application gets the counts through the metrics API, also if its SDK starts after the pipeline', async () => {
  const { audit } = await open({ exporters: [collector()], facts: { tool: 'refund' } });
  audit.sink(deny(0));
  const exporter = new sdk.InMemoryMetricExporter(sdk.AggregationTemporality.CUMULATIVE);
  const provider = new sdk.MeterProvider({ readers: [new sdk.PeriodicExportingMetricReader({ exporter })] });
  api.setGlobalMeterProvider(provider);
  onTestFinished(() => api.disable());
  audit.sink(deny(1));
  audit.sink(deny(2));
  await provider.shutdown();
  expect(exporter.getMetrics()[0].scopeMetrics[0].metrics).toMatchObject([
    {
      descriptor: { name: 'verdictlog.decisions' },
      dataPoints: [{ value: 2, attributes: { outcome: 'denied', point: 'pre_tool_call', tool: 'refund' } }],
    },
  ]);
});

test("another pipeline's refusals become notices, and those of a shared receiver only once", async () => {
  const [shared, own] = [await address(), await address()];
  const { written, stop } = await service({
    receivers: { 'otlp/shared': { endpoint: shared }, 'otlp/own': { endpoint: own } },
    exporters: { file: { path: 'out.jsonl', notices: true }, 'file/audit': { path: 'audit.jsonl' } },
    settings: {
      pipelines: {
        siem: { receivers: ['otlp/shared'], exporters: ['file'] },
        audit: { receivers: ['otlp/shared', 'otlp/own'], exporters: ['file/audit'] },
      },
    },
  });
  const malformed = (count) => requestWith(range(count).map(() => record({ mode: 'none' })));
  await post(shared, malformed(2));
  await post(own, malformed(3));
  await stop();
  const refusals = written().filter(({ notice }) => notice === 'refused');
  expect(refusals.map(({ pipeline, count }) => `${pipeline} ${count}`).sort()).toEqual(['audit 3', 'siem 2']);
});

test('the heartbeats of one pipeline tell that another has stalled, and all end cleanly', async () => {
  const backend = await otlpServer();
  backend.answer = () => ({ status: 503 });
  const { post, written, stop } = await service({
    exporters: { otlp: { endpoint: backend.url }, file: { path: 'out.jsonl', notices: true } },
    settings: {
      shutdownTimeoutMs: 500,
      pipelines: {
        siem: { receivers: ['otlp'], exporters: ['file'], watch: { heartbeatMs: 100 } },
        audit: { receivers: ['otlp'], exporters: ['otlp'] },
      },
    },
  });
  await post(requestWith([record()]));
  const beatsOf = (name) => written().filter(({ notice, pipeline }) => notice === 'heartbeat' && pipeline === name);
  await eventually(() => expect(beatsOf('audit').at(-1).counts).toMatchObject({ backlog: 1, failing_seconds: 1 }));
  await stop();
  for (const beats of [beatsOf('audit'), beatsOf('siem')])
    expect(beats.map(({ next_id }) => next_id)).toEqual([...beats.slice(1).map(({ id }) => id), undefined]);
  expect(beatsOf('siem').at(-1).counts).toMatchObject({ backlog: 0, failing_seconds: 0 });
});

test('each line of the log has a code and fields, and a flood of one cause hides no other', async () => {
  const { post, stop } = await service();
  await post(requestWith([...range(50).map(() => record({ mode: 'x' })), record({ sequence: 'x' })]));
  await post('{}', { path: '/nowhere' });
  const lines = jsonLines((await stop()).stderr);
  expect(lines.filter(({ code }) => !LOG_CODES.includes(code))).toEqual([]);
  const refusal = (cause, more) => ({
    level: 'error',
    receiver: 'otlp',
    cause: expect.stringContaining(cause),
    ...more,
  });
  expect(lines.filter(({ code }) => code === 'input_refused')).toMatchObject([
    refusal('mode', { count: 1, place: 'span 1 of a request' }),
    refusal('sequence', { count: 1 }),
    refusal('the paths are', { count: 1 }),
    refusal('mode', { count: 49, repeats: 48 }),
  ]);
});

test('causes without end give a bounded number of lines, which count them all', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const lines = [];
  const log = new Log((line) => lines.push(line));
  for (const at of range(1000)) log.write('error', 'input_refused', 'no', { cause: `cause ${at}`, count: 1 });
  vi.advanceTimersByTime(30_000);
  expect([lines.length, lines.reduce((sum, { count }) => sum + count, 0)]).toEqual([22, 1000]);
  expect(lines.at(-1).message).toBe('no (and 978 more with other causes)');
});

test("a function as an application's logger gets the code and the fields", async () => {
  const lines = [];
  const audit = await openPipeline({ directory: false, exporters: [collector()], logger: (line) => lines.push(line) });
  audit.sink(record({ mode: 'x' }));
  await audit.shutdown();
  expect(lines).toMatchObject([{ level: 'error', code: 'input_refused', count: 1, message: expect.any(String) }]);
});

test('the docs explain every code of the log', () => {
  const page = readFileSync(join(ROOT, 'docs/operations.md'), 'utf8');
  expect(LOG_CODES.filter((code) => !page.includes(`\`${code}\``))).toEqual([]);
});

test("the Kubernetes example's config runs, takes a record with its token, and answers its probes", async () => {
  const manifests = parseAllDocuments(readFileSync(join(ROOT, 'examples/deploy/kubernetes.yaml'), 'utf8'));
  const { ConfigMap, StatefulSet } = Object.fromEntries(manifests.map((it) => [it.get('kind'), it.toJS()]));
  const cwd = scratch();
  const addresses = { 4317: await address(), 4318: await address(), 9464: await address() };
  const { certFile, keyFile } = makeCertificate(cwd);
  const secrets = {
    'tls.crt': readFileSync(certFile),
    'tls.key': readFileSync(keyFile),
    'agents.tokens': 'token',
    'identity.key': 'k'.repeat(64),
  };
  for (const [name, content] of Object.entries(secrets)) writeFileSync(join(cwd, name), content);
  const config = ConfigMap.data['verdictlog.yaml'].replaceAll('/etc/verdictlog-secrets', cwd);
  writeFileSync(
    join(cwd, 'config.yaml'),
    config.replace(/0\.0\.0\.0:(\d+)/g, (_, port) => addresses[port]),
  );
  await runService(cwd, { env: { KAFKA_BROKER: await address() } });

  const headers = { 'content-type': 'application/json', authorization: 'Bearer token' };
  const status = await new Promise((resolve) => {
    const options = { method: 'POST', agent: false, headers, ca: secrets['tls.crt'] };
    request(`https://${addresses[4318]}/v1/traces`, options, (response) => resolve(response.resume().statusCode)).end(
      JSON.stringify(requestWith([record()])),
    );
  });
  expect(status).toBe(200);
  const [{ readinessProbe, livenessProbe, ports }] = StatefulSet.spec.template.spec.containers;
  for (const { path, port } of [readinessProbe.httpGet, livenessProbe.httpGet]) {
    const { containerPort } = ports.find(({ name }) => name === port);
    expect((await fetch(`http://${addresses[containerPort]}${path}`)).status).toBe(200);
  }
});
