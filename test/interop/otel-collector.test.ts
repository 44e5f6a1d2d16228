import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SECRETS } from '../../src/cli/demo/agent.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { attributesOf, entriesOn, spansOf } from '../helpers/otlp.js';
import { cli, start } from '../helpers/processes.js';
import { shared } from '../servers/installed.mjs';
import { freePort, untilListening } from '../servers/ports.mjs';
import { readBack, useKafka } from './helpers.js';

const kafka = useKafka();

test("the demo's run reaches Kafka and the real OpenTelemetry Collector, joined by trace id", async () => {
  const [folder, port] = [scratch(), await freePort()];
  const [configPath, path] = [join(folder, 'config.yaml'), join(folder, 'spans.jsonl')];
  const config = {
    receivers: { otlp: { protocols: { http: { endpoint: `127.0.0.1:${port}` } } } },
    exporters: { file: { path } },
    service: {
      telemetry: { metrics: { level: 'none' } },
      pipelines: { traces: { receivers: ['otlp'], exporters: ['file'] } },
    },
  };
  writeFileSync(configPath, JSON.stringify(config));
  const { child, output } = start(shared('peers/otelcol'), ['--config', configPath]);
  await untilListening(port, child, () => output.stderr);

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
