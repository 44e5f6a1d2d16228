import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import kafkajs from 'kafkajs';
import { expect, onTestFinished, test } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { send } from '../exporters/contract.js';
import { jsonLines, scratch, toLines } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { open } from '../helpers/pipeline.js';
import { cli } from '../helpers/processes.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { PASSWORD } from '../servers/kafka.mjs';
import { entriesIn, useKafka } from './helpers.js';

const kafka = useKafka({ secure: true });
const overSasl = (sasl) => ({ brokers: [kafka.listeners.SASL_SSL], tls: { caFile: kafka.tls.caFile }, sasl });
const withPassword = (mechanism) => () => overSasl({ mechanism, username: 'writer', password: PASSWORD });

/** The broker's test validator takes unsigned tokens. */
function token() {
  const now = Math.floor(Date.now() / 1000);
  const parts = [{ alg: 'none' }, { sub: 'writer', iat: now - 60, exp: now + 3600 }];
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`;
}

async function tokenServer(give = () => ({ access_token: token() })) {
  const server = createServer(({ headers }, response) => {
    const known = headers.authorization === `Basic ${btoa(`app:${PASSWORD}`)}`;
    response.writeHead(known ? 200 : 401).end(JSON.stringify(known ? give() : {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/token`;
}

test.each([
  ['a client certificate', () => ({ brokers: [kafka.listeners.SSL], tls: kafka.tls })],
  ['PLAIN', withPassword('plain')],
  ['SCRAM-SHA-256', withPassword('scram-sha-256')],
  ['SCRAM-SHA-512', withPassword('scram-sha-512')],
  ['an OAUTHBEARER token', () => overSasl({ mechanism: 'oauthbearer', token: token() })],
  [
    'OAuth client credentials',
    async () =>
      overSasl({ mechanism: 'oauthbearer', client: { tokenUrl: await tokenServer(), id: 'app', secret: PASSWORD } }),
  ],
])('one config with %s serves the library, ship and query', async (_, connect) => {
  const [cwd, options] = [scratch(), { ...(await connect()), topic: await kafka.createTopic() }];
  const exporter = kafkaExporter(options);
  await send(exporter, entries(1));
  await exporter.close();
  writeFileSync(
    join(cwd, 'c.yaml'),
    JSON.stringify({ exporters: { kafka: options }, service: { pipelines: { audit: { exporters: ['kafka'] } } } }),
  );
  const shipped = await cli(['ship', '-', '--config', 'c.yaml', '--timeout', '20'], {
    cwd,
    input: toLines([record({ sequence: 1 })]),
  });
  expect(shipped.status, shipped.stderr).toBe(0);
  const found = await cli(
    ['query', `kafka://${options.brokers[0]}/${options.topic}`, '--config', 'c.yaml', '--format', 'jsonl'],
    { cwd },
  );
  expect([found.stderr, sequences(jsonLines(found.stdout))]).toEqual(['', [0, 1]]);
});

test('a token is fetched again only if a broker refuses it, however often the exporter connects', async () => {
  const given = ['revoked', token(), token()];
  const tokenUrl = await tokenServer(() => ({ access_token: given.shift(), expires_in: 3600 }));
  const sasl = { mechanism: 'oauthbearer', client: { tokenUrl, id: 'app', secret: PASSWORD } };
  const exporter = kafkaExporter({ ...overSasl(sasl), topic: kafka.newTopicName() });
  onTestFinished(() => exporter.close());
  await expect(send(exporter, entries(1))).rejects.toThrow('authentication failed');
  for (const _ of range(3)) await expect(send(exporter, entries(1))).rejects.toThrow('does not exist');
  expect(given).toHaveLength(1);
});

async function held(options) {
  const topic = await kafka.createTopic();
  const pipeline = await open({ exporters: [kafkaExporter({ ...options, topic })] });
  for (const sequence of range(50)) pipeline.audit.sink(record({ sequence }));
  const stats = () => pipeline.audit.stats().exporters.kafka;
  await expect.poll(() => stats().failures, { timeout: 30_000 }).toBeGreaterThan(1);
  expect(stats()).toMatchObject({ backlog: 50, setAside: 0, lost: 0 });
  return { topic, stats, ...pipeline };
}

test.each(['plain', 'scram-sha-512'])(
  'a wrong %s password holds the records and names the fix; the right one delivers them',
  async (mechanism) => {
    const passwordFile = join(scratch(), 'password');
    writeFileSync(passwordFile, 'wrong-secret\n');
    const { audit, topic, log } = await held(overSasl({ mechanism, username: 'writer', passwordFile }));
    expect(log()).toContain('authentication failed: check the mechanism, and the username and password');
    expect(log()).not.toContain('wrong-secret');
    writeFileSync(passwordFile, `\ufeff${PASSWORD}\r\n`);
    await audit.flush({ timeoutMs: 30_000 });
    expect(sequences(await entriesIn(kafka, topic))).toEqual(range(50));
  },
);

test('records held under a wrong password are delivered after a restart with the right one', async () => {
  const { audit, topic, directory } = await held(
    overSasl({ mechanism: 'plain', username: 'writer', password: 'wrong' }),
  );
  await audit.shutdown({ timeoutMs: 0 });
  await (await open({ directory, exporters: [kafkaExporter({ ...withPassword('plain')(), topic })] })).audit.flush();
  expect(sequences(await entriesIn(kafka, topic))).toEqual(range(50));
});

test('an ACL holds the records and names the fix, and WRITE on the topic is enough', async () => {
  const { audit, topic, stats, log } = await held(
    overSasl({ mechanism: 'plain', username: 'guest', password: PASSWORD }),
  );
  expect(stats().lastError).toMatch(/an ACL denies "guest" .* grant WRITE/);
  const acl = {
    resourceType: kafkajs.AclResourceTypes.TOPIC,
    resourceName: topic,
    resourcePatternType: kafkajs.ResourcePatternTypes.LITERAL,
    principal: 'User:guest',
    host: '*',
    operation: kafkajs.AclOperationTypes.WRITE,
    permissionType: kafkajs.AclPermissionTypes.ALLOW,
  };
  await kafka.withAdmin((admin) => admin.createAcls({ acl: [acl] }));
  await audit.flush({ timeoutMs: 30_000 });
  expect(log()).toContain('grant DESCRIBE_CONFIGS');
  expect(sequences(await entriesIn(kafka, topic))).toEqual(range(50));
});

test.each([
  ['an unknown certificate', () => ({ ...withPassword('plain')(), tls: true }), 'self-signed certificate'],
  ['no TLS', () => ({ brokers: [kafka.listeners.SASL_SSL], timeoutMs: 1000 }), 'brokers, tls and sasl'],
  [
    'no client certificate',
    () => ({ brokers: [kafka.listeners.SSL], tls: { caFile: kafka.tls.caFile } }),
    'brokers, tls and sasl',
  ],
  ['no SASL', () => overSasl(undefined), 'sasl'],
  [
    'a token that is none',
    () => overSasl({ mechanism: 'oauthbearer', token: async () => 'wrong-secret' }),
    'authentication failed',
  ],
])('%s holds the records', async (_, connect, fix) => {
  const { stats } = await held(connect());
  expect(stats().lastError).toContain(fix);
  expect(stats().lastError).not.toContain('secret');
});

test('the otlp exporter checks the certificate of its server, and shows its own', async () => {
  const [cert, key] = [kafka.tls.certFile, kafka.tls.keyFile].map((path) => readFileSync(path, 'utf8'));
  const backend = await otlpServer({ cert, key, ca: cert, requestCert: true });
  const sendWith = (tls) => send(otlpExporter({ endpoint: backend.url, tls }), entries(1));
  await expect(sendWith(undefined)).rejects.toThrow('self-signed certificate');
  await expect(sendWith({ ca: cert })).rejects.toThrow('cannot reach');
  await sendWith(kafka.tls);
  expect(backend.spans).toHaveLength(1);
});
