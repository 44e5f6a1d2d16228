import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openStorage } from '../../src/archive/storage/open.js';
import { S3Storage } from '../../src/archive/storage/s3.js';
import { archiveContract } from '../archive/archive-contract.js';
import { storageContract } from '../archive/storage-contract.js';
import { exporterContract, send } from '../exporters/contract.js';
import { entriesOf, ofTenant, session, sessionsOf, site, told, withClockOff } from '../helpers/archive.js';
import { blocks, project } from '../helpers/docs.js';
import { fixture } from '../helpers/files.js';
import { open } from '../helpers/pipeline.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { s3Environment, startS3, startS3Proxy } from '../servers/s3.mjs';

const s3 = {};
beforeAll(async () => {
  Object.assign(s3, await startS3());
});
afterAll(() => s3.stop?.());

const VERIFY = 'verify archive --key key.pub --checkpoints published';
const lockedSite = (options) => site({ url: s3.newUrl(), objectLock: 'compliance', ...options });

/** This process, and those that it starts, then reach the store through a proxy. */
async function behindProxy() {
  const proxy = await startS3Proxy(s3.endpoint);
  for (const [name, value] of Object.entries(s3Environment(proxy.endpoint))) vi.stubEnv(name, value);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    proxy.stop();
  });
  return proxy;
}

describe.each(['locked', 'plain'])('the storage, in a %s bucket', (bucket) =>
  storageContract(() => {
    const url = s3.newUrl(bucket);
    return () => openStorage(url, 'off');
  }),
);
describe('the archive', () => archiveContract(lockedSite, S3Storage));
describe('the exporter', () =>
  exporterContract(async ({ broken }) => {
    const proxy = await behindProxy();
    const { exporter, stored } = lockedSite({ batchAgeMs: 20 });
    if (broken)
      proxy.decide = ({ method, url }) => (method === 'PUT' && url.includes('segments') ? 'refuse' : undefined);
    return {
      exporter: exporter(),
      received: () => stored(' --duplicates'),
      mend: () => (proxy.decide = () => undefined),
    };
  }));

test("the S3 page's example runs", async () => {
  const { write, shell } = project();
  const [[config], [commands]] = ['yaml', 'sh'].map((it) => blocks('docs/archive-s3.md', 'The archive on S3', it));
  const url = s3.newUrl();
  write('archive.yaml', config.replace('s3://audit/trail', url));
  write('records.jsonl', JSON.stringify(record()));
  expect(await shell(commands.replace('s3://audit/trail', url))).toMatch(/Verified.*Entries: 1\./);
});

test('each object is locked for its period, and after all that the bucket allows is deleted, nothing has changed', async () => {
  const made = lockedSite({ minimumRetention: '1d', retention: '1y', tenantRetention: { acme: '30d' } });
  await made.store(range(70).map((turn) => [...ofTenant('acme', 'a', 1, turn), ...ofTenant(undefined, 'b', 1, turn)]));
  for (const { name, at } of await s3.versionsAt(made.location)) {
    const { ObjectLockMode, ObjectLockRetainUntilDate } = await s3.admin.headObject(at);
    const days = Math.round((ObjectLockRetainUntilDate - Date.now()) / 86_400_000);
    const expected = name.includes('-30d') ? [30] : name.startsWith('segments') ? [365, 366] : [456, 457, 458];
    expect([ObjectLockMode, expected], name).toEqual(['COMPLIANCE', expect.arrayContaining([days])]);
  }
  const before = await made.stored();
  expect(await s3.deleteAllThatItMay(made.location)).toEqual([]);
  expect(told(await made.run(VERIFY))).toMatch(/^0 Verified.*Entries: 140\..*Hidden by a delete marker/s);
  expect(await made.stored()).toEqual(before);
  await made.store([session('later', 1)]);
  expect((await made.run(VERIFY)).stdout).toContain('Entries: 141.');
});

test('newer versions and foreign notes change nothing, and a writer that lags cannot take a hidden number', async () => {
  const made = lockedSite({ minimumRetention: '1d' });
  const [lagging, quick] = [made.exporter(), made.exporter()];
  await send(lagging, session('a', 1));
  await send(quick, session('a', 1, 1));
  const objects = await s3.versionsAt(made.location);
  const locked = { ObjectLockMode: 'COMPLIANCE', ObjectLockRetainUntilDate: new Date(Date.now() + 3_600_000) };
  const put = ({ Bucket, Key }, name) =>
    s3.admin.putObject({ Bucket, Key: Key.replace(/(?<=trail-\d+\/).*/, name), Body: 'junk', ...locked });
  for (const { name, at } of objects) await put(at, name);
  for (const name of [
    'ledger/00000003.note',
    'ledger/00009999.note',
    'summaries/00000000-0000000000000000.json',
    'checkpoint',
  ])
    await put(objects[0].at, name);
  await s3.deleteAllThatItMay(made.location);
  await Promise.all([send(lagging, session('a', 1, 2)), send(quick, session('a', 1, 3))]);
  await Promise.all([lagging.close(), quick.close()]);
  expect(sequences(await made.stored()).sort()).toEqual(range(4));
  expect(told(await made.run(VERIFY))).toMatch(/^0 Verified.*Hidden .* ledger\/00000001\.note.*Hidden .*\.avro/s);
});

test('a hold keeps its objects beyond their period, also ones that come later, and a longer period locks earlier ones', async () => {
  const made = lockedSite({ minimumRetention: '2s' });
  await made.store([session('case', 1), session('other', 1)]);
  await made.run('hold archive --session case --key key');
  await made.store([session('case', 1, 1)]);
  await sleep(3500);
  await made.run('retain archive --older-than 2s --yes --key key');
  expect(await s3.deleteAllThatItMay(made.location)).toEqual([]);
  expect([sequences(await made.stored()), sessionsOf(await made.stored())]).toEqual([[0, 1], ['case']]);

  await made.run(`hold archive --release ${(await made.load()).state.holds[0].id} --key key`);
  await made.store([[]], { minimumRetention: '1y' });
  await sleep(2500);
  for (const { name, at } of await s3.versionsAt(made.location)) {
    const { ObjectLockRetainUntilDate, ObjectLockLegalHoldStatus } = await s3.admin.headObject(at);
    expect([ObjectLockRetainUntilDate - Date.now() > 360 * 86_400_000, ObjectLockLegalHoldStatus], name).toEqual([
      true,
      'OFF',
    ]);
  }
});

test('locks that are turned on later cover what is stored, and are not turned off again', async () => {
  const made = lockedSite({ minimumRetention: '1d' });
  await made.store([entries(2)], { objectLock: 'off' });
  await made.store([entries(2, 2)]);
  expect(await s3.deleteAllThatItMay(made.location)).toEqual([]);
  await expect(made.store([entries(1, 4)], { objectLock: 'off' })).rejects.toThrow('locked in compliance mode');
});

test('without Object Lock, a changed, a missing and a rolled-back object are found, and a live writer stops', async () => {
  const made = site({ url: s3.newUrl('plain'), objectLock: 'off' });
  await made.store(range(3).map((turn) => entries(2, 2 * turn)));
  const objects = (await s3.versionsAt(made.location)).filter(({ name }) => name !== 'probe');
  for (const { name, at } of objects) {
    const { Bucket, Key } = at;
    const Body = await (await s3.admin.getObject(at)).Body.transformToByteArray();
    const faults = () =>
      made.verify().then(
        (it) => it.faults.first.join(),
        (error) => error.message,
      );
    await s3.admin.putObject({ Bucket, Key, Body: Body.with(70, Body[70] ^ 1) });
    expect(await faults()).toContain(name);
    await s3.admin.deleteObject({ Bucket, Key });
    if (name === 'ledger/00000003.note') expect(told(await made.run(VERIFY))).toMatch(/^1 .*rolled back/s);
    else expect(await faults()).toContain(`${name} is missing`);
    await s3.admin.putObject({ Bucket, Key, Body });
  }
  const writer = made.exporter();
  await send(writer, entries(1, 6));
  await s3.deleteAllThatItMay(made.location);
  await expect(send(writer, entries(1, 7))).rejects.toThrow('rolled back or emptied');
  await expect(made.store([entries(1)])).rejects.toThrow('is empty');
});

test('a store that ignores conditions or locks is refused at the start, and one that is down is not', async () => {
  const proxy = await behindProxy();
  const start = (options) => open({ exporters: [lockedSite(options).exporter()] });
  await expect(start({ url: s3.newUrl('plain') })).rejects.toThrow('does not enforce Object Lock');
  await expect(start({ url: 's3://absent/trail' })).rejects.toThrow('the bucket does not exist');
  const agreeing = (answer) => answer.writeHead(200, { etag: '"1"' }).end();
  proxy.decide = ({ headers }) => (headers['if-none-match'] ? agreeing : undefined);
  await expect(start()).rejects.toThrow('does not honour conditional writes');
  proxy.decide = ({ method }) => (method === 'DELETE' ? (answer) => answer.writeHead(204).end() : undefined);
  await expect(start()).rejects.toThrow('does not enforce Object Lock');

  proxy.decide = () => 'refuse';
  const made = lockedSite();
  const { audit, log } = await open({ exporters: [made.exporter()] });
  audit.sink(record());
  proxy.decide = () => undefined;
  await audit.flush();
  expect([log(), (await made.stored()).length]).toEqual([expect.stringContaining('tries again'), 1]);
});

test('a commit whose answer is lost counts once, and a wrong clock changes neither a date nor a lock', async () => {
  const proxy = await behindProxy();
  const made = lockedSite({ minimumRetention: '1d' });
  const writer = made.exporter();
  await send(writer, entries(1));
  let isLost = false;
  proxy.decide = ({ method, url }) => {
    if (isLost || method !== 'PUT' || !url.includes('.note')) return undefined;
    isLost = true;
    return 'forget';
  };
  await send(writer, entries(1, 1));
  // The store refuses a signature from a clock that is more than a quarter of an hour off.
  await withClockOff(10 / 1440, () => send(writer, entries(1, 2)));
  const archive = await made.load();
  expect([isLost, sequences(await entriesOf(archive))]).toEqual([true, range(3)]);
  expect(Math.abs(Date.parse(archive.checkpoint.time) - Date.now())).toBeLessThan(60_000);
});

test('a batch waits for its age and takes six requests, an idle writer sends none, and a cached query few', async () => {
  const proxy = await behindProxy();
  const made = lockedSite({ minimumRetention: '1d' });
  await made.store(range(140).map((turn) => session(`s-${turn}`, 1)));
  const { audit } = await open({ exporters: [made.exporter({ batchAgeMs: 1000 })] });
  const requestsOf = async (work) => {
    proxy.requests.length = 0;
    await work();
    return proxy.requests.length;
  };
  await eventually(async () => expect(await requestsOf(() => sleep(500))).toBe(0));
  const storeSome = async (from) => {
    for (const sequence of range(20, from)) audit.sink(record({ session_id: 'live', sequence }));
    await eventually(() => expect(audit.stats().exporters.archive.delivered).toBe(from + 20));
  };
  await storeSome(0);
  expect(await requestsOf(() => storeSome(20))).toBe(6);

  await made.stored(' --session s-1');
  expect(
    await requestsOf(async () => expect(await made.stored(' --session s-77')).toHaveLength(1)),
  ).toBeLessThanOrEqual(12);
});

test('an archive of format 1 is copied to S3, takes entries there, and comes back whole', async () => {
  const made = lockedSite({ publish: undefined, minimumRetention: undefined });
  const old = fixture('archive-1-times');
  // The key that signed the fixture has a seed of 32 ones.
  const label = readFileSync(`${old}/key.pub`, 'utf8').split('+', 2).join('+');
  writeFileSync(made.at('old.key'), `PRIVATE+KEY+${label}+${Buffer.alloc(33, 1).toString('base64')}`);
  expect(told(await made.run(`copy ${old}/archive archive`))).toMatch(/^2 .*--object-lock/s);
  expect(told(await made.run(`copy ${old}/archive archive --object-lock compliance`))).toMatch(/^0 /);
  expect((await made.run(`verify archive --key ${old}/key.pub`)).stdout).toMatch(/Entries: 3\..*Holds: 1/s);
  await made.store([entries(1, 3, { session_id: 's' })], { key: made.at('old.key') });
  await made.run('copy archive back');
  expect((await made.run(`verify back --key ${old}/key.pub`)).stdout).toMatch(/Entries: 4\..*Holds: 1/s);
  expect(readFileSync(made.at('back/ledger/00000001.note'))).toEqual(
    readFileSync(`${old}/archive/ledger/00000001.note`),
  );
});
