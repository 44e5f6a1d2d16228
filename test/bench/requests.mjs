// The service beside the OpenTelemetry Collector on other requests than collect.mjs sends, 500 records each.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { shared } from '../servers/installed.mjs';
import { startKafka } from '../servers/kafka.mjs';
import { freePort, untilListening } from '../servers/ports.mjs';
import { CLI, COLLECTOR_CONFIG } from './command.mjs';
import { folder, median, peakMegabytes, round, workloads } from './measure.mjs';
import { recordsOf } from './record-shapes.mjs';

const SIDES = {
  peer: [shared('peers/otelcol'), '--config', shared('peers/otelcol-audit.yaml')],
  ours: [process.execPath, CLI, 'run', '--config', COLLECTOR_CONFIG],
};

function jsonRequest(records) {
  const text = (key, stringValue) => ({ key, value: { stringValue } });
  const spans = records.map((record) => {
    const time = `${Date.parse(record.timestamp)}000000`;
    const event = {
      name: 'agent_hooks.interception',
      timeUnixNano: time,
      attributes: [text('agent_hooks.record', JSON.stringify(record))],
    };
    const attributes = [
      text('gen_ai.tool.name', 'search'),
      text('gen_ai.tool.call.arguments', 'where is my order '.repeat(10)),
    ];
    const { trace_id: traceId, span_id: spanId } = record.trace;
    return {
      traceId,
      spanId,
      name: 'search',
      startTimeUnixNano: time,
      endTimeUnixNano: time,
      attributes,
      events: [event],
    };
  });
  return JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] });
}

const PROTOBUF = { encode: workloads.traceRequest, headers: { 'content-type': 'application/x-protobuf' } };
const LOADS = {
  JSON: { encode: jsonRequest, headers: { 'content-type': 'application/json' } },
  gzip: {
    encode: (all) => gzipSync(PROTOBUF.encode(all)),
    headers: { ...PROTOBUF.headers, 'content-encoding': 'gzip' },
  },
  'one endless session': { ...PROTOBUF, shape: 'one endless session' },
  'long messages': { ...PROTOBUF, shape: 'long messages' },
  'non-ASCII': { ...PROTOBUF, shape: 'non-ASCII' },
};

const kafka = await startKafka();

async function collect([command, ...args], bodies, headers, count) {
  const [port, TOPIC] = [await freePort(), await kafka.createTopic()];
  const env = {
    ...process.env,
    LISTEN: `127.0.0.1:${port}`,
    BROKER: kafka.brokers[0],
    TOPIC,
    STATE: mkdtempSync(join(folder, 'state')),
  };
  const child = spawn(command, args, { env, stdio: 'ignore' });
  try {
    await untilListening(port, child, () => command);
    const [began, queue] = [performance.now(), [...bodies]];
    async function client() {
      for (let body = queue.shift(); body; body = queue.shift()) {
        const response = await fetch(`http://127.0.0.1:${port}/v1/traces`, { method: 'POST', headers, body });
        if (await response.arrayBuffer().then(() => !response.ok))
          throw new Error(`${command} answered ${response.status}`);
      }
    }
    await Promise.all([1, 2, 3, 4].map(client));
    await kafka.withAdmin(async (admin) => {
      const stored = async () =>
        (await admin.fetchTopicOffsets(TOPIC)).reduce((sum, { high }) => sum + Number(high), 0);
      while ((await stored()) < count) await sleep(20);
    });
    return {
      rate: (count * 1000) / (performance.now() - began),
      megabytes: peakMegabytes(readFileSync(`/proc/${child.pid}/status`, 'utf8')),
    };
  } finally {
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }
}

try {
  const rows = {};
  for (const [name, { encode, headers, shape = 'usual' }] of Object.entries(LOADS)) {
    const records = recordsOf(shape, 200_000);
    const bodies = Array.from({ length: 400 }, () => encode(Array.from({ length: 500 }, () => records.next().value)));
    // The first run warms the broker's JVM.
    if (name === 'JSON') await collect(SIDES.ours, bodies, headers, 200_000);
    rows[name] = {};
    for (const count of [500, 20_000, 200_000]) {
      const part = bodies.slice(0, count / 500);
      const turns = [];
      while (turns.length < 3) {
        const peer = await collect(SIDES.peer, part, headers, count);
        turns.push({ peer, ours: await collect(SIDES.ours, part, headers, count) });
      }
      const of = (side, figure) => median(turns.map((turn) => turn[side][figure]));
      rows[name][`${count}: ratio`] = round(of('ours', 'rate') / of('peer', 'rate'));
      if (count === 200_000)
        Object.assign(rows[name], {
          'ours/s': round(of('ours', 'rate')),
          'our MB': of('ours', 'megabytes'),
          'peer MB': of('peer', 'megabytes'),
        });
    }
  }
  console.table(rows);
} finally {
  await kafka.stop();
}
