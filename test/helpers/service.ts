import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { freePort } from '../servers/ports.mjs';
import { jsonLines, scratch } from './files.js';
import { CLI, start } from './processes.js';
import { CANARY, TRACE } from './records.js';

export const address = async () => `127.0.0.1:${await freePort()}`;
export const eventually = (check, timeout = 15_000) => vi.waitFor(check, { timeout, interval: 20 });

/** Starts `run` on a config in `cwd`, and resolves when it is ready. `via` is a command that execs the rest. */
export async function runService(
  cwd,
  { via = [], command = [process.execPath, CLI], env, config = 'config.yaml' } = {},
) {
  const [program, ...args] = [...via, ...command, 'run', '--config', config];
  const running = start(program, args, { cwd, env });
  await eventually(() => expect(running.output.stderr).toContain('"msg":"ready"'));
  const end = (signal) => running.child.kill(signal) && running.ended;
  return { ...running, log: () => running.output.stderr, stop: () => end('SIGTERM'), kill: () => end('SIGKILL') };
}

/** By default one pipeline of all the components: an otlp receiver with the options `otlp`, and a file. */
export async function service({ otlp, receivers, processors = {}, exporters, settings, cwd = scratch(), ...how } = {}) {
  const [endpoint, grpcEndpoint, status] = [await address(), await address(), await address()];
  receivers ??= { otlp: { protocols: { http: { endpoint }, grpc: { endpoint: grpcEndpoint } }, ...otlp } };
  exporters ??= { file: { path: 'out.jsonl' } };
  const ids = Object.entries({ receivers, processors, exporters }).map(([kind, all]) => [kind, Object.keys(all)]);
  const own = { telemetry: { endpoint: status }, pipelines: { audit: Object.fromEntries(ids) }, ...settings };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify({ receivers, processors, exporters, service: own }));
  const get = (path) => fetch(`http://${status}${path}`);
  return {
    ...(await runService(cwd, how)),
    cwd,
    endpoint,
    grpcEndpoint,
    get,
    post: (body, options) => post(endpoint, body, options),
    written(name = 'out.jsonl') {
      const text = existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), 'utf8') : '';
      return jsonLines(text.slice(0, text.lastIndexOf('\n') + 1));
    },
    /** The sum of a metric over its labels. */
    async metric(name) {
      const lines = (await (await get('/metrics')).text()).matchAll(new RegExp(`^verdictlog_${name}\\b.* (.+)$`, 'gm'));
      return [...lines].map(([, value]) => Number(value)).reduce((a, b) => a + b);
    },
  };
}

export async function post(endpoint, body, { path = '/v1/traces', headers, ...rest } = {}) {
  const response = await fetch(`http://${endpoint}${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body),
    ...rest,
  });
  return { status: response.status, headers: response.headers, text: await response.text() };
}

export const attribute = (key, stringValue) => ({ key, value: { stringValue } });

/** A span as any instrumentation might send it, with a prompt beside the record. */
export const spanWith = (record, overrides) => ({
  traceId: TRACE.trace_id,
  spanId: TRACE.span_id,
  name: CANARY,
  startTimeUnixNano: '1798881243120456789',
  endTimeUnixNano: '1798881244000000001',
  attributes: [attribute('gen_ai.input.messages', CANARY), attribute('gen_ai.tool.name', 'lookup')],
  events: [{ name: 'agent_hooks.interception', attributes: [attribute('agent_hooks.record', JSON.stringify(record))] }],
  ...overrides,
});
export const requestOf = (spans) => ({ resourceSpans: [{ scopeSpans: [{ spans }] }] });
export const requestWith = (records) => requestOf(records.map((record) => spanWith(record)));
