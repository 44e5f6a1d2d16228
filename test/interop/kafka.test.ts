import { createHook } from 'node:async_hooks';
import { createHmac } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import canonicalize from 'canonicalize';
import kafkajs from 'kafkajs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { factory as kafkaReceiver } from '../../receivers/kafka/index.js';
import { connectionSchema } from '../../src/kafka/config.js';
import { quietIdleConnections } from '../../src/kafka/internals.js';
import { TopicProducer } from '../../src/kafka/producer.js';
import { NO_IDENTITY } from '../../src/kafka/record-batch.js';
import { exporterContract, send } from '../exporters/contract.js';
import { blocks, project } from '../helpers/docs.js';
import { filesIn, jsonLines, readLines, scratch, toLines } from '../helpers/files.js';
import { attributesOf, entriesOn, otlpServer } from '../helpers/otlp.js';
import { open } from '../helpers/pipeline.js';
import { cli, script } from '../helpers/processes.js';
import { CANARY, encodeEntry, entries, entryOf, range, record, sequences, TRACE } from '../helpers/records.js';
import { receiverContract } from '../receivers/contract.js';
import { shared } from '../servers/installed.mjs';
import { freePort } from '../servers/ports.mjs';
import { entriesIn, produce, readBack, useKafka, withoutAvroNulls } from './helpers.js';

const kafka = useKafka();

function exporterTo(topic, options = {}) {
  const exporter = kafkaExporter({ brokers: kafka.brokers, topic, ...options });
  onTestFinished(() => exporter.close());
  return exporter;
}

function shipper(topic) {
  const cwd = scratch();
  const config = {
    exporters: { kafka: { brokers: kafka.brokers, topic } },
    service: { pipelines: { audit: { exporters: ['kafka'] } } },
  };
  writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
  return { cwd, ship: (file, input) => cli(['ship', file, '--config', 'config.yaml'], { cwd, input }) };
}

const query = (topic, ...args) => cli(['query', `kafka://${kafka.brokers[0]}/${topic}`, '--format', 'jsonl', ...args]);
const sorted = (all) => all.map((one) => canonicalize(one)).sort();

describe('the exporter contract', () => {
  exporterContract(async ({ broken }) => {
    const topic = broken ? kafka.newTopicName() : await kafka.createTopic();
    return {
      exporter: exporterTo(topic),
      received: () => entriesIn(kafka, topic),
      mend: () => kafka.createTopic({ topic }),
    };
  });
});

describe('the receiver contract', () => {
  receiverContract(async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    const config = kafkaReceiver.schema.parse({ brokers: kafka.brokers, topic, groupId: topic });
    return {
      create: () => kafkaReceiver.create(config),
      send: (records) =>
        produce(
          kafka,
          topic,
          records.map((given) => ({ value: JSON.stringify(given) })),
        ),
    };
  });
});

test("the published SDK's 1,000 records go through ship, and confluent-kafka, fastavro and query read them back", async () => {
  const records = readLines(shared('conformance/emissions.jsonl')).map((emission) => emission.expect.record);
  const topic = await kafka.createTopic();
  const { cwd, ship } = shipper(topic);
  const { status, stderr } = await ship('-', toLines(records));
  expect([status, stderr]).toEqual([
    0,
    expect.stringContaining('1000 records accepted, 0 of them truncated; 0 refused'),
  ]);
  const read = await entriesIn(kafka, topic);
  const key = readFileSync(join(cwd, '.verdictlog/service/keys/identity.key'), 'utf8').trim();
  const keyed = (identity) => identity && `keyed:${createHmac('sha256', key).update(identity).digest('hex')}`;
  const expected = withoutAvroNulls(records).map((given) => ({
    ...given,
    input_identity: keyed(given.input_identity),
    enforced_identity: keyed(given.enforced_identity),
    identity_provider: given.input_identity
      ? expect.stringMatching(/^keyed-\w{8}-jcs-sha256$/)
      : given.identity_provider,
  }));
  expect(read.map((entry) => entry.record)).toEqual(expected);
  expect(jsonLines((await query(topic)).stdout)).toEqual(read);
});

test("the key is the session, in the partition that Java's producer picks, and the one header is traceparent", async () => {
  const [topic, byJava] = [
    await kafka.createTopic({ numPartitions: 7 }),
    await kafka.createTopic({ numPartitions: 7 }),
  ];
  const sessions = range(40).map((index) => `${'é顧s'.repeat(index % 4)}${'7'.repeat(index)}-`);
  const traces = [TRACE, undefined, { trace_id: 'not hex\r\n', span_id: TRACE.span_id }];
  await send(
    exporterTo(topic),
    sessions.map((session_id, index) => entryOf(record({ session_id, sequence: index, trace: traces[index % 3] }))),
  );
  const messages = await readBack(kafka, topic);
  for (const { key, headers, entry } of messages) {
    expect(key).toBe(entry.record.session_id);
    expect(headers).toEqual(
      entry.record.sequence % 3 ? {} : { traceparent: `00-${TRACE.trace_id}-${TRACE.span_id}-01` },
    );
  }

  const producing = kafka.tool('ConsoleProducer', '--topic', byJava, '--reader-property', 'parse.key=true');
  producing.child.stdin.end(sessions.map((session) => `${session}\tx\n`).join(''));
  await producing;
  const printing = ['print.key=true', 'print.partition=true'].flatMap((property) => ['--formatter-property', property]);
  const { stdout } = await kafka.tool(
    'consumer.ConsoleConsumer',
    '--topic',
    byJava,
    '--from-beginning',
    '--max-messages',
    '40',
    ...printing,
  );
  expect(messages.map(({ partition, key }) => `Partition:${partition}\t${key}\tx`).sort()).toEqual(
    stdout.trim().split('\n').sort(),
  );
});

test('a message that the topic never takes is set aside, blocks nothing, causes no duplicate, and ships again', async () => {
  const topic = await kafka.createTopic({ configEntries: [{ name: 'max.message.bytes', value: '4000' }] });
  const large = { verdict: { decision: 'allow', evidence: { artefact: 'x'.repeat(9000) } } };
  const records = range(600).map((sequence) =>
    record({ sequence, session_id: `s-${sequence % 9}`, ...(sequence === 300 && large) }),
  );
  const { ship, cwd } = shipper(topic);
  const first = await ship('-', toLines(records));
  expect([first.status, first.stderr]).toEqual([
    1,
    expect.stringMatching(/max.message.bytes.*599 delivered, 1 set aside/s),
  ]);
  expect(sorted((await entriesIn(kafka, topic)).map((entry) => entry.record))).toEqual(
    sorted(records.toSpliced(300, 1)),
  );

  const configEntries = [{ name: 'max.message.bytes', value: '100000' }];
  await kafka.withAdmin((admin) =>
    admin.alterConfigs({ resources: [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topic, configEntries }] }),
  );
  const [setAside] = filesIn(join(cwd, '.verdictlog/service/set-aside'));
  await expect.poll(async () => (await ship(setAside)).status, { timeout: 20_000 }).toBe(0);
  expect(await entriesIn(kafka, topic)).toContainEqual({ ...readLines(setAside)[0], received_at: expect.any(String) });
});

test('a refusal late in a large batch names the right entry', async () => {
  const topic = await kafka.createTopic({ configEntries: [{ name: 'max.message.bytes', value: '8000' }] });
  const large = entries(1, 1700, { verdict: { decision: 'allow', evidence: { artefact: 'x'.repeat(9000) } } });
  const refusals = await send(exporterTo(topic), [...entries(1700), ...large, ...entries(5, 1701)]);
  expect(refusals.map(({ index }) => index)).toEqual([1700]);
  expect(sequences(await entriesIn(kafka, topic))).toEqual(range(1706).toSpliced(1700, 1));
});

test('a batch of several megabytes for one partition is cut to size', async () => {
  const topic = await kafka.createTopic();
  const batch = entries(400, 0, { verdict: { decision: 'allow', evidence: { artefact: 'x'.repeat(9000) } } });
  expect(await send(exporterTo(topic), batch)).toEqual([]);
  expect(sequences(await entriesIn(kafka, topic))).toEqual(range(400));
});

test('a missing topic holds the records and names the fix; only createTopic makes it', async () => {
  const topic = kafka.newTopicName();
  await expect(send(exporterTo(topic), entries(1))).rejects.toThrow(`the topic "${topic}" does not exist`);
  expect(await query(topic)).toMatchObject({ status: 1, stderr: expect.stringContaining('create it') });
  expect(await kafka.withAdmin((admin) => admin.listTopics())).not.toContain(topic);
  const { audit } = await open({ exporters: [exporterTo(topic, { createTopic: true })] });
  audit.sink(record());
  await audit.flush();
  expect(await entriesIn(kafka, topic)).toHaveLength(1);
});

test('a send to a partition that does not exist is no acknowledgement', async () => {
  const producer = new TopicProducer(connectionSchema.parse({ brokers: kafka.brokers }), await kafka.createTopic());
  onTestFinished(() => producer.close());
  const [leader] = await producer.findLeaders(false);
  const records = [{ key: null, value: Buffer.from('v') }];
  const batches = [0, 99].map((partition) => ({ partition, records, identity: NO_IDENTITY }));
  expect(await producer.send(leader, batches)).toMatchObject([undefined, { type: 'UNKNOWN_TOPIC_OR_PARTITION' }]);
});

test.each(['compact', 'compact,delete'])(
  'a topic whose policy is %s holds the records until it is mended',
  async (value) => {
    const topic = await kafka.createTopic({ configEntries: [{ name: 'cleanup.policy', value }] });
    const { audit } = await open({ exporters: [exporterTo(topic)] });
    for (const sequence of range(3)) audit.sink(record({ sequence }));
    await expect
      .poll(() => audit.stats().exporters.kafka.lastError, { timeout: 15_000 })
      .toContain('cleanup.policy to delete');
    expect(await entriesIn(kafka, topic)).toEqual([]);
    const configEntries = [{ name: 'cleanup.policy', value: 'delete' }];
    const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topic, configEntries }];
    await kafka.withAdmin((admin) => admin.alterConfigs({ resources }));
    await audit.flush({ timeoutMs: 30_000 });
    expect(sequences(await entriesIn(kafka, topic))).toEqual(range(3));
  },
);

test('a writer goes on in a topic that was deleted and made again', async () => {
  const topic = await kafka.createTopic();
  const { audit } = await open({ exporters: [exporterTo(topic)] });
  audit.sink(record({ sequence: 0 }));
  await audit.flush();
  await kafka.withAdmin((admin) => admin.deleteTopics({ topics: [topic] }));
  await kafka.createTopic({ topic });
  audit.sink(record({ sequence: 1 }));
  await audit.flush({ timeoutMs: 30_000 });
  expect(sequences(await entriesIn(kafka, topic))).toEqual([1]);
});

test('a call that is aborted in flight writes nothing afterwards', async () => {
  const topic = await kafka.createTopic();
  const [exporter, abort] = [exporterTo(topic), new AbortController()];
  const sending = send(exporter, entries(1), abort.signal);
  abort.abort();
  await expect(sending).rejects.toThrow();
  await send(exporter, entries(1, 1));
  expect(sequences(await entriesIn(kafka, topic))).toEqual([1]);
});

test('a dead first broker in the list is passed over', async () => {
  const topic = await kafka.createTopic();
  const { audit } = await open({
    exporters: [exporterTo(topic, { brokers: [`127.0.0.1:${await freePort()}`, ...kafka.brokers] })],
  });
  audit.sink(record());
  expect((await audit.flush()).remaining).toBe(0);
});

test('a script that just ends delivers, exits and prints nothing', async () => {
  const topic = await kafka.createTopic();
  const { status, stdout, stderr } = await script(`
    import { kafkaExporter } from 'verdictlog/exporters/kafka';
    const exporters = [kafkaExporter({ brokers: ['${kafka.brokers[0]}'], topic: '${topic}' })];
    const audit = await openPipeline({ directory: ${JSON.stringify(scratch())}, exporters });
    const emit = agent(audit);
    await emit();
    await audit.flush();
    await emit();`);
  expect([status, stderr, stdout]).toEqual([0, '', '']);
  expect(sequences(await entriesIn(kafka, topic))).toEqual([0, 1]);
});

test('the example with Kafka and OTLP, and the config of the docs, work as they are written', async () => {
  const [backend, topic] = [await otlpServer(), await kafka.createTopic({ topic: 'agent-audit' })];
  const { run, command, write, cwd } = project({ 9092: kafka.brokers[0], 4318: new URL(backend.url).host });
  const [[opening], [asking]] = ['js', 'sh'].map((language) => blocks('docs/pipeline.md', 'Exporters', language));
  const [agent] = blocks('README.md', 'Add it to any agent', 'js');
  expect(await run(opening + agent.replace('openPipeline, ', '').replace(/const audit.*/, ''))).toMatchObject({
    status: 0,
    stderr: '',
  });
  expect((await command(asking)).stdout).toContain(entriesOn(backend.spans)[0].id);

  write('verdictlog.yaml', blocks('docs/commands.md', 'The config', 'yaml')[0]);
  write('records.jsonl', toLines([record()]));
  expect((await command(blocks('docs/commands.md', 'ship', 'sh')[0])).status).toBe(0);
  expect(await entriesIn(kafka, topic)).toContainEqual(readLines(join(cwd, 'entries.jsonl'))[0]);
});

test('an idle connection fires no timers, where kafkajs alone fires 900 a second', async () => {
  quietIdleConnections();
  const producer = new TopicProducer(connectionSchema.parse({ brokers: kafka.brokers }), await kafka.createTopic());
  onTestFinished(() => producer.close());
  await producer.findLeaders(false);
  const init = vi.fn();
  const hook = createHook({ init }).enable();
  await sleep(500);
  hook.disable();
  expect(init.mock.calls.filter(([, type]) => type === 'Timeout').length).toBeLessThan(10);
});

describe('query', () => {
  async function produce(topic, values, options = {}) {
    const producer = kafka.client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...options });
    await producer.connect();
    const sender = options.transactionalId ? await producer.transaction() : producer;
    await sender.send({ topic, messages: values.map((value) => ({ key: 'k', value })) });
    await sender.commit?.();
    await producer.disconnect();
  }

  test('ends on an empty topic, and on one that ends with a transaction marker', async () => {
    const topic = await kafka.createTopic();
    expect(await query(topic)).toMatchObject({ status: 0, stdout: '' });
    await produce(topic, entries(2).map(encodeEntry), {
      transactionalId: topic,
      idempotent: true,
      maxInFlightRequests: 1,
    });
    await expect
      .poll(async () => sequences(jsonLines((await query(topic)).stdout)), { timeout: 20_000 })
      .toEqual([0, 1]);
  });

  test('names a foreign message by its place, prints none of it, and reads on', async () => {
    const topic = await kafka.createTopic({ numPartitions: 1 });
    await produce(topic, [CANARY, null, encodeEntry(entries(1)[0])]);
    const { status, stdout, stderr } = await query(topic);
    expect([status, sequences(jsonLines(stdout))]).toEqual([1, [0]]);
    expect(stderr).toContain('skipped partition 0, offset 0: it is neither JSON nor an entry in Avro');
    expect(stderr).not.toContain(CANARY);
  });

  test.each(['gzip', 'snappy', 'lz4', 'zstd'])('reads a topic that the broker compresses with %s', async (value) => {
    const topic = await kafka.createTopic({ configEntries: [{ name: 'compression.type', value }] });
    await send(exporterTo(topic), entries(2000));
    const { status, stdout, stderr } = await query(topic);
    expect([status, stderr, sequences(jsonLines(stdout))]).toEqual([0, '', range(2000)]);
  });
});

test('beside the real NodeSDK: spans arrive once with our events, the header names the trace, and exports make no spans', async () => {
  const [topic, own, ours] = [await kafka.createTopic(), await otlpServer(), await otlpServer()];
  const hostTopic = await kafka.createTopic();
  const { status, stdout, stderr } = await script(
    `import { createRequire } from 'node:module';
    import { setTimeout as sleep } from 'node:timers/promises';
    import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
    import { HttpInstrumentation } from '@opentelemetry/instrumentation-http';
    import { KafkaJsInstrumentation } from '@opentelemetry/instrumentation-kafkajs';
    import { NodeSDK } from '@opentelemetry/sdk-node';
    import { BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
    import { kafkaExporter } from 'verdictlog/exporters/kafka';
    import { otlpExporter } from 'verdictlog/exporters/otlp';

    const brokers = ['${kafka.brokers[0]}'];
    const audit = await openPipeline({
      directory: ${JSON.stringify(scratch())},
      exporters: [kafkaExporter({ brokers, topic: '${topic}' }), otlpExporter({ endpoint: '${ours.url}' })],
    });
    let started = 0;
    const counter = { onStart() { started++; }, onEnd() {}, async forceFlush() {}, async shutdown() {} };
    const ownExporter = verdictlog.payloadFree(new OTLPTraceExporter({ url: '${own.url}/v1/traces' }));
    const sdk = new NodeSDK({
      serviceName: 'shop',
      spanProcessors: [counter, new BatchSpanProcessor(ownExporter), audit.spanProcessor],
      instrumentations: [new HttpInstrumentation(), new KafkaJsInstrumentation()],
    });
    sdk.start();
    const require = createRequire(process.cwd() + '/');
    const [http, { Kafka }] = [require('node:http'), require('kafkajs')];

    const emit = agent(audit);
    const producer = new Kafka({ brokers, logLevel: 0 }).producer();
    await producer.connect();
    const server = http.createServer(async (_, response) => {
      await emit();
      await producer.send({ topic: '${hostTopic}', messages: [{ key: '${CANARY}', value: 'v' }] });
      response.end();
    });
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    await new Promise((resolve) => http.get('http://127.0.0.1:' + server.address().port + '/${CANARY}?q=${CANARY}', (answer) => answer.resume().on('end', resolve)));
    await audit.flush();
    await sleep(2500);
    console.log(started);
    server.close();
    await Promise.all([producer.disconnect(), sdk.shutdown()]);
    await audit.shutdown();`,
    { env: { OTEL_METRICS_EXPORTER: 'none', OTEL_LOGS_EXPORTER: 'none' } },
  );
  expect([status, stderr, stdout]).toEqual([0, '', '3\n']);
  const [{ headers, entry }] = await readBack(kafka, topic);
  expect([entry.facts.service, entriesOn(ours.spans)]).toEqual(['shop', [entry]]);
  for (const { spans } of [own, ours]) {
    const hosts = spans.filter(({ name }) => name !== 'agent_hooks.interception');
    expect(hosts.map(({ name }) => name).sort()).toEqual(['GET', 'GET', 'send']);
    const [server] = hosts.filter(({ events }) => events.length > 0);
    expect(server.events.map((event) => attributesOf(event)['verdictlog.id'])).toEqual([entry.id]);
    expect(headers).toEqual({ traceparent: `00-${server.traceId}-${server.spanId}-01` });
    expect(JSON.stringify(spans)).not.toContain(CANARY);
  }
});
