// Each test follows one guide, with the guide's own code, config and commands. The developer's guide needs no server, and is in docs.test.ts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { pseudonymise } from '../../processors/pseudonymise/index.js';
import { blocks, project } from '../helpers/docs.js';
import { allText, jsonLines, readLines } from '../helpers/files.js';
import { attributesOf, otlpServer } from '../helpers/otlp.js';
import { open } from '../helpers/pipeline.js';
import { range, record } from '../helpers/records.js';
import { address, eventually, runService } from '../helpers/service.js';
import { rulesFiring, runPythonAgent, useKafka, valuesIn } from './helpers.js';

const kafka = useKafka();
const linesOf = (block) => block.trim().split('\n');
const isDeny = (event) => attributesOf(event)['agent_hooks.decision'] === 'deny';

test('a platform engineer collects from a Python agent, loses Kafka, and goes from an alert to the trace', async () => {
  const guide = (heading, language) => blocks('docs/guides/platform.md', heading, language)[0];
  const [backend, endpoint] = [await otlpServer(), await address()];
  const addresses = {
    4317: endpoint,
    4318: await address(),
    14318: new URL(backend.url).host,
    9464: await address(),
    9092: kafka.brokers[0],
  };
  const { cwd, write, shell } = project(addresses);
  write('verdictlog.yaml', guide('Run the collector', 'yaml'));
  const [makeKey, validate, run] = linesOf(guide('Run the collector', 'sh'));
  await shell(`${makeKey}\n${validate}`);
  const collector = await runService(cwd, { config: run.split(' ').at(-1) });
  const siem = async () => {
    const text = (await valuesIn(kafka, 'agent-siem')).join('\n');
    write('siem.jsonl', text);
    return { events: jsonLines(text), alerts: await rulesFiring('ocsf', join(cwd, 'siem.jsonl')) };
  };
  await eventually(async () => expect(await valuesIn(kafka, 'agent-siem')).toHaveLength(2));
  const heartbeats = await siem();
  expect(heartbeats.events.map(({ unmapped }) => unmapped.pipeline).sort()).toEqual(['audit', 'siem']);
  expect(heartbeats.alerts, 'were nothing more to come').toEqual(['missing-heartbeat']);

  await kafka.kill();
  const agent = await runPythonAgent(endpoint);
  expect([agent.stderr, agent.stdout]).toEqual(['', `lookup: allowed\n${'transfer: denied\n'.repeat(5)}`]);
  const backlog = () => shell(guide('When Kafka is down', 'sh'));
  expect(await backlog()).toMatch(/exporter="kafka",kind="records"} 6/);
  await eventually(() => expect(collector.log()).toContain('cannot reach Kafka'));
  await kafka.start();
  await eventually(async () => expect(await backlog()).not.toMatch(/ [1-9]/), 90_000);
  await collector.stop();

  const { events, alerts } = await siem();
  expect(alerts).toEqual(['deny-burst']);
  const TRACE = events.find(({ disposition }) => disposition === 'Blocked').trace.uid;
  const denied = backend.spans.find(({ traceId, events }) => traceId === TRACE && events.some(isDeny));
  expect(backend.spans.find(({ spanId }) => spanId === denied.parentSpanId).name).toBe('execute_tool transfer');
  expect(await shell(guide('From an alert to the trace', 'sh'), { TRACE })).toMatch(/ py-\w+ .* transfers_forbidden/);
  expect(JSON.stringify(events)).not.toContain('py-');
  expect(JSON.stringify([events, backend.spans]) + allText(join(cwd, 'state'))).not.toContain('000-12-3456');
});

/** Has a process believe that it runs so many days ago. */
const daysAgo = (days) => ({
  NODE_OPTIONS: `--import data:text/javascript,${encodeURIComponent(`
    const Real = Date, now = () => Real.now() - ${days} * 864e5;
    globalThis.Date = class extends Real {
      static now = now;
      constructor(...given) { super(...(given.length ? given : [now()])); }
    };`)}`,
});

test('a compliance owner archives a topic, holds, retains, and proves a pseudonymised event', async () => {
  const guide = (heading, language = 'sh') => blocks('docs/guides/compliance.md', heading, language);
  const { cwd, write, shell } = project({ 9092: kafka.brokers[0] });
  const topic = await kafka.createTopic();
  write('archive.yaml', guide('Archive the topic', 'yaml')[0].replace('agent-audit', topic));
  const [keygen, run] = linesOf(guide('Archive the topic')[0]);
  await shell(keygen);

  const processors = [pseudonymise({ key: 'k'.repeat(32) })];
  const siem = await open({ processors, exporters: [fileExporter({ path: join(cwd, 'siem'), encoding: 'ocsf' })] });
  const whole = await open({ exporters: [kafkaExporter({ brokers: kafka.brokers, topic })] });
  let archiver = null;
  for (const [session_id, days] of Object.entries({ expired: 3000, disputed: 2900, recent: 0 })) {
    await archiver?.stop();
    for (const { audit } of [siem, whole]) {
      for (const sequence of range(3)) audit.sink(record({ session_id, sequence }), { actor: 'u-17' });
      await audit.flush();
    }
    archiver = await runService(cwd, { config: run.split(' ').at(-1), env: daysAgo(days) });
    await eventually(async () => expect(await shell('npx verdictlog query archive')).toContain(session_id));
  }

  const event = readLines(join(cwd, 'siem'))[4];
  expect(JSON.stringify(event)).not.toMatch(/disputed|u-17/);
  const [find, hold] = linesOf(guide('Place a hold')[0]);
  const known = { EVENT: event.metadata.uid };
  known.SESSION = linesOf(await shell(find, known))[1].split(/ +/)[1];
  expect(await shell(hold, known)).toMatch(/Placed hold .*disputed/);
  expect(await shell(guide('Apply retention')[0])).toMatch(/Would delete.*Kept by hold.*Deleted.*Kept by hold/s);
  expect(await shell('npx verdictlog query archive')).not.toContain('expired');

  const [handOver, check] = guide('Hand over a proof and a report');
  await shell(handOver, known);
  const auditor = project();
  for (const name of ['proof.json', 'signing.key.pub']) auditor.write(name, readFileSync(join(cwd, name), 'utf8'));
  expect(await auditor.shell(check)).toMatch(new RegExp(`^Verified.* disputed .*${known.EVENT}`, 's'));
  expect(readFileSync(join(cwd, 'report.html'), 'utf8')).toMatch(/Verified.*disputed.*case-7/s);
});
