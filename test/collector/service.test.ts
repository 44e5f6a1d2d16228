import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { blocks, project } from '../helpers/docs.js';
import { jsonLines, ROOT, readLines, scratch } from '../helpers/files.js';
import { entriesOn, otlpServer } from '../helpers/otlp.js';
import { open } from '../helpers/pipeline.js';
import { CANARY, record, sequences } from '../helpers/records.js';
import { address, eventually, post, requestWith, runService, service } from '../helpers/service.js';

const deny = (sequence) => record({ sequence, verdict: { decision: 'deny', message: 'x'.repeat(300) } });
const example = (name) => readFileSync(join(ROOT, 'examples/collector', name), 'utf8');

test('two pipelines share a receiver, and a filter narrows one of them', async () => {
  const { post, written, metric, get } = await service({
    processors: { 'filter/denies': { decisions: ['deny'] } },
    exporters: { file: { path: 'out.jsonl' }, 'file/denies': { path: 'denies.jsonl' } },
    settings: {
      pipelines: {
        all: { receivers: ['otlp'], exporters: ['file'] },
        denies: { receivers: ['otlp'], processors: ['filter/denies'], exporters: ['file/denies'] },
      },
    },
  });
  await post(requestWith([record(), deny(1)]));
  await eventually(async () => expect(await metric('delivered_total')).toBe(3));
  expect([sequences(written()), written('denies.jsonl')]).toEqual([[0, 1], [written()[1]]]);
  const counts = ['accepted', 'truncated', 'filtered', 'dropped'].map((name) => metric(`${name}_total`));
  expect(await Promise.all(counts)).toEqual([2, 1, 1, 0]);
  expect([(await get('/healthz')).status, (await get('/readyz')).status]).toEqual([200, 200]);

  const served = await (await get('/metrics')).text();
  for (const name of example('alerts.yaml').match(/verdictlog_\w+/g)) expect(served).toContain(`# TYPE ${name} `);
});

test('SIGTERM ends it within its deadline while a destination hangs, and the next start delivers the rest', async () => {
  const backend = await otlpServer();
  backend.answer = () => 'hang';
  const { post, stop, cwd, metric } = await service({
    exporters: { otlp: { endpoint: backend.url, timeoutMs: 30_000, headers: { authorization: CANARY } } },
    settings: { shutdownTimeoutMs: 300 },
  });
  await post(requestWith([record(), deny(1)]));
  await eventually(async () => expect(await metric('oldest_undelivered_seconds')).toBeGreaterThan(0.1));
  expect(await metric('spool_bytes')).toBeGreaterThan(0);
  const { status, stderr } = await stop();
  expect([status, jsonLines(stderr).at(-1)]).toMatchObject([0, { level: 'info', msg: 'stopped', undelivered: 2 }]);
  expect(stderr).not.toContain(CANARY);
  backend.answer = () => undefined;
  await runService(cwd);
  await eventually(() => expect(sequences(entriesOn(backend.spans))).toEqual([0, 1]));
});

test('an entry that an application forwards arrives once, as the application would have stored it', async () => {
  const [{ endpoint, stop, written }, path] = [await service(), join(scratch(), 'direct.jsonl')];
  const exporters = [otlpExporter({ endpoint: `http://${endpoint}` }), fileExporter({ path })];
  const { audit } = await open({ exporters, facts: { service: 'shop' } });
  await audit.sink(deny(0), { tool: 'lookup' });
  await audit.shutdown();
  await stop();
  expect([written(), written()[0].facts]).toEqual([
    [{ ...readLines(path)[0], received_at: expect.any(String) }],
    { service: 'shop', tool: 'lookup' },
  ]);
});

test("the manual's config with the example plugin validates and runs, and the plugin sees no payload", async () => {
  const endpoint = await address();
  const { cwd, write, command } = project({ 4318: endpoint });
  write('config.yaml', blocks('docs/collector.md', 'Your own components', 'yaml')[0]);
  write('stdout-exporter.mjs', example('stdout-exporter.mjs'));
  expect(await command('validate --config config.yaml')).toMatchObject({ status: 0 });
  const { stop } = await runService(cwd);
  await post(endpoint, requestWith([record({ target: CANARY })]));
  const { stdout } = await stop();
  expect([sequences(jsonLines(stdout.replace(/^audit /, ''))), stdout.includes(CANARY)]).toEqual([[0], false]);
});

test('an address that is in use ends the start with its cause', async () => {
  const { endpoint } = await service();
  const { write, command } = project({ 4318: endpoint });
  write('config.yaml', blocks('docs/collector.md', 'Your own components', 'yaml')[0]);
  write('stdout-exporter.mjs', example('stdout-exporter.mjs'));
  const { status, stderr } = await command('run --config config.yaml');
  expect([status > 0, stderr]).toEqual([true, expect.stringContaining(endpoint)]);
});

test('a plugin that makes an exporter with no id ends the start with its cause', async () => {
  const { write, command } = project({ 4318: await address() });
  write('config.yaml', blocks('docs/collector.md', 'Your own components', 'yaml')[0]);
  write('stdout-exporter.mjs', example('stdout-exporter.mjs').replace('    id,\n', ''));
  expect(await command('run --config config.yaml')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('must return { id, export }'),
  });
});

test('records on which a processor throws are set aside once and acknowledged', async () => {
  const { cwd, write } = project();
  const factory = "{ schema: z.object({}), create: () => () => { throw new Error('broken'); } }";
  write('broken.mjs', `import { z } from 'zod'; export const factory = ${factory};`);
  const { post, metric } = await service({ cwd, processors: { broken: { module: './broken.mjs' } } });
  expect([(await post(requestWith([record()]))).status, await metric('set_aside_total')]).toEqual([200, 1]);
});
