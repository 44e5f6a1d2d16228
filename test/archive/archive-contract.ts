import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { summarize } from '../../src/archive/writer/summarize.js';
import { encodeEntries } from '../../src/formats/avro.js';
import { batchOfEntries } from '../../src/pipeline/delivery/exported-batch.js';
import { send } from '../exporters/contract.js';
import { entriesOf, ofTenant, session, sessionsOf, told } from '../helpers/archive.js';
import { entries, range, sequences } from '../helpers/records.js';

const CALLS = ['get', 'put', 'create', 'remove', 'append', 'finish', 'replaceHead', 'extend', 'setHold'];

/** Makes the storage's call with the number `at` fail, before it has any effect or after it has had all of it. */
function faultsIn(Storage) {
  const faults = { at: Infinity, when: 'before', calls: 0 };
  const isDue = () => faults.calls++ === faults.at;
  for (const name of CALLS.filter((it) => it in Storage.prototype)) {
    const original = Storage.prototype[name];
    const spy = vi.spyOn(Storage.prototype, name).mockImplementation(async function (...given) {
      const fails = isDue();
      if (fails && faults.when === 'before') throw new Error('injected');
      const result = await original.apply(this, given);
      if (fails) throw new Error('injected');
      return result;
    });
    onTestFinished(() => spy.mockRestore());
  }
  const { list } = Storage.prototype;
  const spy = vi.spyOn(Storage.prototype, 'list').mockImplementation(async function* (...given) {
    if (isDue()) throw new Error('injected');
    yield* list.apply(this, given);
  });
  onTestFinished(() => spy.mockRestore());
  /** Runs `work` with a fault at its first call, then at its second, and so on, until it meets none. Gives the number of runs. */
  return async (work) => {
    for (let runs = 0; ; runs++) {
      Object.assign(faults, { at: runs >> 1, when: runs % 2 ? 'after' : 'before', calls: 0 });
      await work(runs);
      const wasMet = faults.calls > faults.at;
      faults.at = Infinity;
      if (!wasMet) return runs;
    }
  };
}

const unlessInjected = (error) => {
  if (!error.message.includes('injected')) throw error;
};

/** What an archive does in a folder and on S3 alike. `newSite` takes an exporter's options, as `site` does. */
export function archiveContract(newSite, Storage) {
  const VERIFY = 'verify archive --key key.pub --checkpoints published';

  test('three writers make one trail, in which a session that moves between them is whole', async () => {
    const made = newSite();
    const writers = range(3).map(() => made.exporter());
    // Each takes every third entry of the session, and they race for every commit.
    await Promise.all(
      writers.map(async (writer, at) => {
        for (const turn of range(25))
          await send(writer, [...session('moved', 1, 3 * turn + at), ...session(`own-${at}`, 2, 2 * turn)]);
        await writer.close();
      }),
    );
    expect(told(await made.run(VERIFY))).toMatch(/^0 Verified.*Entries: 225\..*gaps 0, conflicts 0, duplicates 0/s);
    expect((await made.load()).pages.length).toBeGreaterThan(0);
    expect(sequences(await made.stored(' --session moved')).sort((a, b) => a - b)).toEqual(range(75));
    await made.run('prove archive --session moved --out bundle');
    expect((await made.run('verify bundle --key key.pub')).stdout.match(/ pre_tool_call /g)).toHaveLength(75);
  });

  test('with a fault at each storage call in turn, all that was acknowledged is stored once, and verifies', async () => {
    const made = newSite({ tenantRetention: { acme: '1y' }, minimumRetention: '1h', segmentBytes: 12_000 });
    const atEachCall = faultsIn(Storage);
    const { signal } = new AbortController();
    const deliver = (writer, run) => {
      const batch = [...ofTenant('acme', 'a', 1, run), ...ofTenant(undefined, 'b', 1, run)];
      return writer.export(batchOfEntries(encodeEntries(batch)), { signal, position: { spool: 's', index: 2 * run } });
    };
    const bystander = made.exporter();
    let count = 0;
    // A writer starts, stores a batch and closes. After a fault, another one gets the same batch.
    const runs = await atEachCall(async (run) => {
      const writer = made.exporter();
      await deliver(writer, run).catch(async (error) => {
        unlessInjected(error);
        await deliver(run % 3 ? writer : bystander, run);
      });
      await writer.close();
      count++;
    });
    await bystander.close();
    expect(runs).toBeGreaterThan(30);
    const archive = await made.load();
    for (const name of ['a', 'b']) expect(sequences(await entriesOf(archive, { session: name }))).toEqual(range(count));
    expect(told(await made.run(VERIFY))).toMatch(/^0 Verified.*gaps 0, conflicts 0, duplicates 0/s);
  }, 240_000);

  test('a summary that meets a fault at any call is made at the next attempt', async () => {
    const made = newSite();
    await made.store([entries(2), entries(2, 2)]);
    const writer = await made.writer();
    while (writer.archive.tail.length < 64) await writer.change(() => writer.record({ type: 'tick' }));
    expect(await faultsIn(Storage)(() => summarize(writer).catch(unlessInjected))).toBeGreaterThan(8);
    expect([(await made.load()).pages.length, (await made.verify()).faults.first]).toEqual([1, []]);
    expect(sequences(await made.stored(' --session s-1'))).toEqual(range(4));
  });

  test("each tenant's entries go when its own period ends, and a hold keeps only its own segments", async () => {
    const made = newSite({ tenantRetention: { brief: '2s', lasting: '1y' }, minimumRetention: '1s', segmentBytes: 1 });
    const mixed = (name, count) =>
      ['brief', 'lasting', undefined].flatMap((tenant) => ofTenant(tenant, `${name}-${tenant}`, count));
    await made.store([mixed('first', 3), [...mixed('held', 2), ...ofTenant('brief', 'beside', 5)], mixed('last', 1)]);
    await made.run('hold archive --session held-brief --key key');
    await sleep(3200);
    const { stdout } = await made.run('retain archive --yes --key key');
    expect(stdout).toMatch(/Hold \d+ covers 2 records in these segments, and keeps 5 other records with them/);
    const others = ['first', 'held', 'last'].flatMap((name) => [`${name}-lasting`, `${name}-undefined`]);
    expect(sessionsOf(await made.stored())).toEqual([...others, 'beside', 'held-brief'].sort());

    await made.run('retain archive --older-than 1s --yes --key key');
    const hold = (await made.load()).state.holds[0].id;
    await made.run(`hold archive --release ${hold} --key key`);
    await sleep(1200);
    expect(told(await made.run('retain archive --yes --key key'))).toMatch(/^0 Deleted [^\n]*\n$/);
    expect(sessionsOf(await made.stored())).toEqual(['first-lasting', 'held-lasting', 'last-lasting']);
    await made.run('prove archive --session held-lasting --out bundle');
    expect((await made.run('verify bundle --key key.pub')).status).toBe(0);
    const verified = told(await made.run(VERIFY));
    expect(verified).toMatch(/^0 Verified.*Entries: 6\..*receipt: 17\./s);
    expect(verified).not.toContain('Not signed');
  });

  test('a copy goes on where the last one ended, and a restore learns its lost hold before it deletes', async () => {
    const made = newSite({ segmentBytes: 1e9 });
    const { run, store, at } = made;
    await store([session('case', 3), session('other', 2)], { segmentBytes: 1 });
    await store([session('open', 2)]);
    expect(told(await run('copy archive backup'))).toMatch(/^0 Copied/);
    await store([session('open', 2, 2)]);
    const second = await run('copy archive backup');
    expect(Number(/Copied (\d+) file/.exec(second.stdout)[1])).toBeLessThanOrEqual(3);
    expect((await run('copy archive backup')).stdout).toContain('Copied 0 files');
    expect((await run('verify backup --key key.pub --checkpoints published')).stdout).toContain('Entries: 9.');
    await run('hold archive --session case --reason lawsuit --key key');
    await store([session('lost', 4)]);

    const restored = newSite({ segmentBytes: 1e9, publish: { directory: at('published') } });
    const there = (line) => run(line.replace('restored', restored.location));
    expect(
      (await there(`copy backup restored${restored.location.startsWith('s3') ? ' --object-lock compliance' : ''}`))
        .status,
    ).toBe(0);
    const DELETE = 'retain restored --older-than 0s --yes --key key';
    expect(told(await there(DELETE))).toMatch(/^1 .*settle/s);
    await expect(restored.store([session('new', 1)])).rejects.toThrow('verdictlog settle');
    expect(told(await there('settle restored'))).toMatch(
      /^0 .*9 entries.*13 .*hold on session case: lawsuit.*Nothing was changed/s,
    );
    const [, number] = /Settled as restore (\d+), with 1 hold/.exec(
      (await there('settle restored --yes --key key')).stdout,
    );
    expect((await there(DELETE)).status).toBe(0);
    await restored.store([session('new', 9)]);
    expect(sessionsOf(await restored.stored())).toEqual(['case', 'new']);
    const check = 'verify restored --key key.pub --checkpoints published';
    expect(told(await there(check))).toMatch(/^1 .*rolled back by restore/s);
    expect(told(await there(`${check} --accept-restore ${number}`))).toMatch(
      /^0 Verified.*Restore \d+, .* kept 9 entries/s,
    );
    expect(told(await there('copy restored backup'))).toMatch(/^0 /);
    expect(told(await run('copy archive backup'))).toMatch(/^2 .*would be lost/s);
  });
}
