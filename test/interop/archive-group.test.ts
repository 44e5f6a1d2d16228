import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { site, told } from '../helpers/archive.js';
import { scratch } from '../helpers/files.js';
import { plainRecord, range } from '../helpers/records.js';
import { eventually, runService } from '../helpers/service.js';
import { s3Environment, startS3, startS3Proxy } from '../servers/s3.mjs';
import { produce, useKafka } from './helpers.js';

const kafka = useKafka();
const s3 = {};
beforeAll(async () => void Object.assign(s3, await startS3()));
afterAll(() => s3.stop?.());

const SESSIONS = 12;

/** Every so many requests, the store fails or its answer is lost. */
async function faultyStore() {
  const proxy = await startS3Proxy(s3.endpoint);
  onTestFinished(proxy.stop);
  const fates = fc.sample(fc.noBias(fc.nat(24)), 1000).map((number) => ['refuse', 'forget'][number]);
  proxy.decide = () => fates[proxy.requests.length % fates.length];
  return s3Environment(proxy.endpoint);
}

// The folder and the bucket each have a group of their own, and run side by side to save time.
test('three writers in one group, killed and rebalanced at random, store each record, and it counts once', {
  timeout: process.env.SOAK ? 900_000 : 400_000,
}, async () => {
  const topic = await kafka.createTopic({ numPartitions: 6 });
  let sent = 0;
  const sendMore = async () => {
    const record = (number) =>
      plainRecord({ session_id: `s-${number % SESSIONS}`, sequence: Math.floor(number / SESSIONS) });
    const records = range(5 * SESSIONS, sent).map(record);
    await produce(
      kafka,
      topic,
      records.map((it) => ({ key: it.session_id, value: JSON.stringify(it) })),
    );
    sent += records.length;
  };

  async function startGroup(groupId, made, place, env) {
    const config = {
      receivers: { kafka: { brokers: kafka.brokers, topic, groupId, sessionTimeoutMs: 6000 } },
      exporters: {
        archive: { ...place, key: made.at('key'), publish: { directory: made.at('published') }, intervalMs: 500 },
      },
      service: { pipelines: { a: { receivers: ['kafka'], exporters: ['archive'] } } },
    };
    // A writer in a new folder has lost its spool, and has an identity key of its own.
    const startIn = async (cwd = scratch()) => {
      writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
      return { cwd, ...(await runService(cwd, { env })) };
    };
    const writers = [];
    for (const _ of range(3)) writers.push(await startIn());
    return { made, writers, startIn };
  }
  const [inFolder, onS3] = [site(), site({ url: s3.newUrl(), objectLock: 'compliance' })];
  const groups = await Promise.all([
    startGroup('folder', inFolder, { directory: inFolder.location, segmentBytes: 20_000 }),
    startGroup('s3', onS3, { url: onS3.location, objectLock: 'compliance', batchAgeMs: 700 }, await faultyStore()),
  ]);

  let isOver = false;
  const sending = (async () => {
    while (!isOver) await sleep(200, await sendMore());
  })();
  const blows = fc.sample(fc.noBias(fc.tuple(fc.nat(2), fc.nat(1500))), process.env.SOAK ? 16 : 4);
  for (const [turn, [victim, pause]] of blows.entries()) {
    const strike = async ({ made, writers, startIn }) => {
      // Each blow falls on a group that is at work again.
      const { size } = await made.load();
      await eventually(async () => expect((await made.load()).size).toBeGreaterThan(size), 60_000);
      await sleep(pause);
      await (turn % 4 === 1 ? writers[victim].stop() : writers[victim].kill());
      writers[victim] = await startIn(turn % 4 === 2 ? undefined : writers[victim].cwd);
    };
    await Promise.all(groups.map(strike));
  }
  isOver = true;
  await sending;

  const whole = new RegExp(`^0 Verified.*Entries: ${sent}\\..*only grown.*gaps 0, conflicts 0`, 's');
  const verify = async ({ run }) => told(await run('verify archive --key key.pub --checkpoints published'));
  for (const { made, writers } of groups) {
    await eventually(async () => expect(await made.stored()).toHaveLength(sent), 90_000);
    await Promise.all(writers.map(({ stop }) => stop()));
    expect(await verify(made)).toMatch(whole);
  }
  expect(await s3.deleteAllThatItMay(onS3.location)).toEqual([]);
  expect(await verify(onS3)).toMatch(whole);
});
