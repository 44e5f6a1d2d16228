import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import avro from 'avsc';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { ENTRY } from '../../src/formats/avro.js';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS } from '../../src/formats/text-encodings.js';
import { frameFor, SchemaRegistry } from '../../src/kafka/registry.js';
import { send } from '../exporters/contract.js';
import { jsonLines, ROOT, scratch } from '../helpers/files.js';
import { EVERY_OUTCOME } from '../helpers/outcomes.js';
import { open } from '../helpers/pipeline.js';
import { cli, start } from '../helpers/processes.js';
import { CANARY, encodeEntry, entries, record, sequences } from '../helpers/records.js';
import { eventually, service } from '../helpers/service.js';
import { makeCertificate } from '../servers/certificates.mjs';
import { installed, shared } from '../servers/installed.mjs';
import { freePort } from '../servers/ports.mjs';
import { produce, useKafka, valuesIn, withoutAvroNulls } from './helpers.js';

const kafka = useKafka();
let [url, server] = [];

beforeAll(async () => {
  const port = await freePort();
  url = `http://127.0.0.1:${port}/apis/ccompat/v6`;
  server = spawn(shared('peers/registry'), [String(port)], { stdio: 'ignore' });
  await eventually(async () => expect((await fetch(`${url}/subjects`)).status).toBe(200), 170_000);
});
afterAll(() => void server.kill('SIGKILL'));

/** The registry behind TLS and a password or a token. Set `status` to have it answer that instead. */
async function gate() {
  const { certFile, keyFile } = makeCertificate(scratch());
  const known = [`Basic ${btoa(`writer:${CANARY}`)}`, `Bearer ${CANARY}`];
  const state = { status: undefined };
  const proxy = createServer(
    { cert: readFileSync(certFile), key: readFileSync(keyFile) },
    async (request, response) => {
      const { method, headers } = request;
      const status = state.status ?? (known.includes(headers.authorization) ? undefined : 401);
      if (status) return void response.writeHead(status).end(CANARY);
      const body = (await text(request)) || undefined;
      const answer = await fetch(url + request.url, {
        method,
        body,
        headers: { 'content-type': headers['content-type'] },
      });
      response.writeHead(answer.status).end(await answer.text());
    },
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return Object.assign(state, {
    registry: { url: `https://127.0.0.1:${proxy.address().port}`, tls: { caFile: certFile } },
  });
}

async function exported(options, batch) {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  const exporter = kafkaExporter({ brokers: kafka.brokers, topic, ...options });
  await send(exporter, batch).finally(() => exporter.close());
  return topic;
}

async function readByConfluent(topic, count) {
  const args = [join(ROOT, 'test/interop/read_registered.py'), kafka.brokers.join(), topic, url, String(count)];
  const { status, stdout, stderr } = await start(installed('python'), args).ended;
  expect(status, stderr).toBe(0);
  return withoutAvroNulls(jsonLines(stdout));
}

const query = (topic, ...options) =>
  cli(['query', `kafka://${kafka.brokers[0]}/${topic}`, '--format=jsonl', ...options]);

test("Confluent's deserializer and query read our topic through the registry, under the subject TOPIC-value", async () => {
  const batch = Object.values(EVERY_OUTCOME);
  const topic = await exported({ registry: { url } }, batch);
  expect(await readByConfluent(topic, batch.length)).toEqual(batch);
  const { schema } = await (await fetch(`${url}/subjects/${topic}-value/versions/latest`)).json();
  expect(JSON.parse(schema)).toEqual(JSON.parse(readFileSync(join(ROOT, 'schemas/entry.avsc'), 'utf8')));
  expect(jsonLines((await query(topic, '--registry', url)).stdout)).toEqual(batch);
  expect(await query(topic)).toMatchObject({ status: 1, stderr: expect.stringContaining('give its schema registry') });
});

test('notices in Avro go to a topic of their own, or among the entries, where our readers know them', async () => {
  const [mixed, bare, plain, apart] = await Promise.all([1, 2, 3, 4].map(() => kafka.createTopic()));
  const exporter = (topic, more) => kafkaExporter({ id: topic, brokers: kafka.brokers, topic, ...more });
  const { audit } = await open({
    exporters: [
      exporter(mixed, { registry: { url }, notices: true }),
      exporter(bare, { notices: true }),
      exporter(plain, { registry: { url }, notices: { topic: apart } }),
    ],
  });
  audit.sink(record());
  await audit.shutdown({ timeoutMs: 30_000 });
  expect(await readByConfluent(apart, 2)).toMatchObject([0, 1].map((accepted) => ({ counts: { accepted } })));
  expect(await valuesIn(kafka, plain)).toHaveLength(1);
  for (const topic of [mixed, bare]) {
    const { stdout, status } = await query(topic, '--registry', url);
    expect([status, sequences(jsonLines(stdout))]).toEqual([0, [0]]);
    const { written } = await service({
      receivers: { kafka: { brokers: kafka.brokers, topic, groupId: topic, registry: { url } } },
      exporters: { file: { path: 'out.jsonl', notices: true } },
    });
    await eventually(() => expect(written().filter(({ pipeline }) => pipeline !== 'audit')).toHaveLength(3));
  }
});

test('a wrong password, an outage and a refusal each hold the records, and name the fix', async () => {
  const [gated, topic, passwordFile] = [await gate(), await kafka.createTopic(), join(scratch(), 'password')];
  writeFileSync(passwordFile, 'wrong');
  const registry = { ...gated.registry, username: 'writer', passwordFile };
  const { audit, log } = await open({ exporters: [kafkaExporter({ brokers: kafka.brokers, topic, registry })] });
  audit.sink(record());
  const holds = (message) =>
    eventually(() =>
      expect(audit.stats().exporters.kafka).toMatchObject({ backlog: 1, lastError: expect.stringMatching(message) }),
    );
  await holds(/401 .*check the credentials/);
  gated.status = 503;
  writeFileSync(passwordFile, `${CANARY}\r\n`);
  await holds(/answered 503/);
  gated.status = 409;
  await holds(/409 .*incompatible/);
  expect(await valuesIn(kafka, topic)).toEqual([]);
  gated.status = undefined;
  expect((await audit.shutdown({ timeoutMs: 30_000 })).remaining).toBe(0);
  expect([await readByConfluent(topic, 1), log()]).toMatchObject([
    [{ record: record() }],
    expect.not.stringContaining(CANARY),
  ]);
});

test('the receiver waits while the registry is down and then has every entry; query takes its token too', async () => {
  const [gated, batch] = [await gate(), entries(3)];
  const topic = await exported({ registry: { url } }, batch);
  await produce(kafka, topic, [{ value: Buffer.from(`\0\0\0\0\x09${CANARY}`) }]);
  gated.status = 503;
  const registry = { ...gated.registry, token: CANARY };
  const { written, log, metric, cwd } = await service({
    receivers: { kafka: { brokers: kafka.brokers, topic, groupId: topic, registry } },
  });
  await eventually(() => expect(log()).toMatch(/waits at partition 0, offset 0: .*answered 503/));
  gated.status = undefined;
  const received = batch.map((entry) => ({ ...entry, received_at: expect.any(String) }));
  await eventually(async () => expect([written(), await metric('refused_total')]).toEqual([received, 1]));
  expect(jsonLines((await query(topic, '--config', join(cwd, 'config.yaml'))).stdout)).toEqual(batch);
});

test('an entry under a later schema is read by name if the registry has it, and otherwise not passed over', async () => {
  const later = JSON.parse(ENTRY.text.replace('["allow","deny","transform"]', '["deny","allow","transform"]'));
  later.fields.push({ name: 'more', type: 'string', default: CANARY });
  const [topic, entry] = [await kafka.createTopic({ numPartitions: 1 }), EVERY_OUTCOME.denied];
  const id = await new SchemaRegistry({ url }).idOf(`${topic}-value`, JSON.stringify(later));
  await produce(kafka, topic, [{ value: Buffer.concat([frameFor(id), avro.Type.forSchema(later).toBuffer(entry)]) }]);
  expect(jsonLines((await query(topic, '--registry', url)).stdout)).toEqual([entry]);
  await produce(kafka, topic, [{ value: encodeEntry(entry).fill(7, 2, 10) }]);
  expect((await query(topic, '--registry', url)).stderr).toContain('a later release');
});

test("an entry is not passed over because another registry has a stranger's schema under its id", async () => {
  const topic = await kafka.createTopic({ numPartitions: 1 });
  const id = await new SchemaRegistry({ url }).idOf('stranger', '{"type":"record","name":"Other","fields":[]}');
  await produce(kafka, topic, [{ value: Buffer.concat([frameFor(id), encodeEntry(entries(1)[0]).subarray(10)]) }]);
  expect((await query(topic, '--registry', url)).stderr).toContain("give the registry of the topic's writers");
});

test.each(TEXT_ENCODING_NAMES)('the kafka exporter writes %s', async (encoding) => {
  const batch = Object.values(EVERY_OUTCOME);
  const values = await valuesIn(kafka, await exported({ encoding }, batch));
  expect(values.map(String)).toEqual(batch.map(TEXT_ENCODINGS[encoding].entry));
});
