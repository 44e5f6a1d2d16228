import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import kafkajs from 'kafkajs';
import { makeCertificate } from './certificates.mjs';
import { installed } from './installed.mjs';
import { freePort, untilListening } from './ports.mjs';

export const PASSWORD = 'right-secret';
const SECURITY = 'org.apache.kafka.common.security';

/** Users `writer` and `CN=tester` may do anything; `guest` only what an ACL grants. */
function securityProperties({ certFile, keyFile }, folder) {
  const keystore = join(folder, 'keystore.pem');
  writeFileSync(keystore, readFileSync(keyFile, 'utf8') + readFileSync(certFile, 'utf8'));
  const scram = `${SECURITY}.scram.ScramLoginModule required;`;
  return {
    'listener.security.protocol.map': 'CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL',
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': keystore,
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': certFile,
    'listener.name.ssl.ssl.client.auth': 'required',
    'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
    'listener.name.sasl_ssl.plain.sasl.jaas.config': `${SECURITY}.plain.PlainLoginModule required user_writer="${PASSWORD}" user_guest="${PASSWORD}";`,
    'listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config': scram,
    'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': scram,
    'listener.name.sasl_ssl.oauthbearer.sasl.jaas.config': `${SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="writer";`,
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': 'User:ANONYMOUS;User:writer;User:CN=tester',
  };
}

/** Apache Kafka on loopback. Broker 1 is also the controller. `secure` adds an SSL and a SASL_SSL listener, and `settings` are further properties. */
export async function startKafka({ brokers: count = 1, secure = false, settings = {} } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'verdictlog-kafka-'));
  const java = [
    '-cp',
    `${installed('kafka')}/*`,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    '-XX:+UseSerialGC',
    '-Dfile.encoding=UTF-8',
  ];
  const runJava = (...args) =>
    promisify(execFile)('java', [...java, '-XX:TieredStopAtLevel=1', ...args], { maxBuffer: 2 ** 28 });
  const address = async () => `127.0.0.1:${await freePort()}`;
  const controller = await address();
  const tls = secure ? makeCertificate(folder) : undefined;

  const nodes = [];
  for (let id = 1; id <= count; id++) {
    const listeners = {
      PLAINTEXT: await address(),
      ...(secure && { SSL: await address(), SASL_SSL: await address() }),
    };
    const advertised = Object.entries(listeners).map(([name, at]) => `${name}://${at}`);
    const properties = {
      'node.id': id,
      'process.roles': id === 1 ? 'broker,controller' : 'broker',
      listeners: id === 1 ? [...advertised, `CONTROLLER://${controller}`] : advertised,
      'advertised.listeners': advertised,
      'controller.listener.names': 'CONTROLLER',
      'controller.quorum.voters': `1@${controller}`,
      'log.dirs': join(folder, `${id}`),
      'num.partitions': 6,
      'offsets.topic.replication.factor': 1,
      'offsets.topic.num.partitions': 1,
      'transaction.state.log.replication.factor': 1,
      'transaction.state.log.min.isr': 1,
      'transaction.state.log.num.partitions': 1,
      'group.initial.rebalance.delay.ms': 0,
      'broker.session.timeout.ms': 4000,
      'broker.heartbeat.interval.ms': 500,
      ...(secure && securityProperties(tls, folder)),
      ...settings,
    };
    const path = join(folder, `${id}.properties`);
    writeFileSync(
      path,
      Object.entries(properties)
        .map(([key, value]) => `${key}=${value}\n`)
        .join(''),
    );
    const scram = secure
      ? [256, 512].flatMap((bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=writer,password=${PASSWORD}]`])
      : [];
    await runJava('kafka.tools.StorageTool', 'format', '-t', 'dmVyZGljdGxvZy1wZWVycw', '-c', path, ...scram);
    nodes.push({ path, listeners, log: join(folder, `${id}.log`) });
  }

  const brokers = nodes.map(({ listeners }) => listeners.PLAINTEXT);
  const client = new kafkajs.Kafka({
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { retries: 20, initialRetryTime: 100, maxRetryTime: 1000 },
  });
  const withAdmin = async (work) => {
    const admin = client.admin();
    await admin.connect();
    return work(admin).finally(() => admin.disconnect());
  };
  let topics = 0;
  const cluster = {
    brokers,
    client,
    tls,
    listeners: nodes[0].listeners,
    withAdmin,
    tool: (name, ...args) => runJava(`org.apache.kafka.tools.${name}`, '--bootstrap-server', brokers[0], ...args),
    newTopicName: () => `topic-${++topics}`,
    /** Resolves when every partition's leader answers. */
    createTopic: (options = {}) =>
      withAdmin(async (admin) => {
        const { topic = cluster.newTopicName() } = options;
        await admin.createTopics({ topics: [{ ...options, topic }], waitForLeaders: false });
        while (!(await admin.fetchTopicOffsets(topic).catch(() => false))) await sleep(50);
        return topic;
      }),
    async start(index = 0) {
      const node = nodes[index];
      const log = openSync(node.log, 'a');
      node.child = spawn('java', [...java, '-Xmx1g', 'kafka.Kafka', node.path], { stdio: ['ignore', log, log] });
      closeSync(log);
      await untilListening(Number(brokers[index].split(':')[1]), node.child, () => readFileSync(node.log, 'utf8'));
    },
    signal: (name) => nodes[0].child.kill(name),
    async kill(index = 0) {
      const { child } = nodes[index];
      if (child?.kill('SIGKILL')) await once(child, 'exit');
    },
    async stop() {
      await Promise.all(nodes.map((_, index) => cluster.kill(index)));
      rmSync(folder, { recursive: true, force: true });
    },
  };
  process.once('exit', () => nodes.map(({ child }) => child?.kill('SIGKILL')));
  await Promise.all(nodes.map((_, index) => cluster.start(index)));
  return cluster;
}
