import { dirname, join } from 'node:path';
import kafkajs from 'kafkajs';
import { afterAll, beforeAll, expect } from 'vitest';
import { connectionSchema } from '../../src/kafka/config.js';
import { readTopic } from '../../src/kafka/read-topic.js';
import { jsonLines, ROOT } from '../helpers/files.js';
import { start } from '../helpers/processes.js';
import { installed } from '../servers/installed.mjs';
import { startKafka } from '../servers/kafka.mjs';

/** A cluster for the tests of one file. */
export function useKafka(options) {
  const cluster = {};
  beforeAll(async () => void Object.assign(cluster, await startKafka(options)));
  afterAll(() => cluster.stop?.());
  return cluster;
}

const ALWAYS_PRESENT = ['input_identity', 'enforced_identity', 'identity_provider', 'decided_by'];
export const withoutAvroNulls = (value) =>
  JSON.parse(JSON.stringify(value), (key, member) =>
    member === null && !ALWAYS_PRESENT.includes(key) ? undefined : member,
  );

/** Each message as `{ key, partition, headers, entry }`, read by Python's confluent-kafka and fastavro. */
export async function readBack({ brokers }, topic) {
  const args = [join(ROOT, 'test/interop/read_topic.py'), brokers.join(), topic, join(ROOT, 'schemas/entry.avsc')];
  const { status, stdout, stderr } = await start(installed('python'), args).ended;
  expect(status, stderr).toBe(0);
  return withoutAvroNulls(jsonLines(stdout));
}

export const entriesIn = async (cluster, topic) => (await readBack(cluster, topic)).map(({ entry }) => entry);

/** By session, the sequence numbers of the first copies, in the order in which they are stored. */
export function firstCopies(entries) {
  const [seen, sessions] = [new Set(), {}];
  for (const { id, record } of entries) {
    if (seen.has(id)) continue;
    seen.add(id);
    sessions[record.session_id] ??= [];
    sessions[record.session_id].push(record.sequence);
  }
  return sessions;
}

/** The names of the Sigma rules that fire on a file of events. */
export async function rulesFiring(encoding, path) {
  const args = [join(ROOT, 'test/interop/run_rules.py'), join(ROOT, 'siem'), encoding, path];
  const { status, stdout, stderr } = await start(installed('python'), args).ended;
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

export async function produce({ client }, topic, messages) {
  const producer = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages }).finally(() => producer.disconnect());
}

/** The values of a topic, as bytes. */
export async function valuesIn({ brokers }, topic) {
  const values = [];
  const visit = async (messages) => void values.push(...messages.map(({ value }) => value));
  await readTopic(connectionSchema.parse({ brokers }), topic, { visit });
  return values;
}

/** Runs the example agent as its first lines say. All but the collector's address is a default of the SDK. */
export function runPythonAgent(grpcEndpoint, moreEnv) {
  const python = installed('python');
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://${grpcEndpoint}`, OTEL_SERVICE_NAME: 'support-bot', ...moreEnv };
  const instrument = join(dirname(python), 'opentelemetry-instrument');
  return start(instrument, [python, join(ROOT, 'examples/collector/agent.py')], { env }).ended;
}
