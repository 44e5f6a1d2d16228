import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Counts } from '../../src/query/counts.js';
import { SeenTable } from '../../src/query/seen-table.js';
import { IdentityKey } from '../../src/record/identity-key.js';
import { LineSorter } from '../../src/support/line-sorter.js';
import { flipped, segment, site, told } from '../helpers/archive.js';
import { jsonLines, toLines } from '../helpers/files.js';
import { entries, entryOf, newSanitizer, plainRecord, range, record } from '../helpers/records.js';

const denies = () => entries(5, 0, { verdict: { decision: 'deny', reason: 'pii' } });

test('a replay counts once in every count and listing, of an archive and of a file', async () => {
  const { store, run, at } = site();
  const sanitizer = newSanitizer();
  const failure = record({
    session_id: '',
    sequence: -1,
    verdict: { decision: 'deny', reason: 'host_error:context_invalid' },
  });
  const sent = [...denies(), ...range(2).map(() => sanitizer.received(failure))];
  await store([sent, sent]);
  writeFileSync(at('file'), toLines([...sent, ...sent]));
  for (const source of ['archive', 'file']) {
    expect((await run(`query ${source} --count-by outcome --format csv`)).stdout).toBe(
      'outcome,count\ndenied,5\nerror,2\n',
    );
    expect(jsonLines((await run(`query ${source} --format jsonl`)).stdout)).toEqual(sent);
    expect(jsonLines((await run(`query ${source} --format jsonl --duplicates`)).stdout)).toHaveLength(14);
  }
  expect((await run('report archive --key key.pub')).stdout).toMatch(
    /Entries: 7\..*duplicates 7.*<b>5<\/b>Denied.*<b>2<\/b>Host error/s,
  );
});

test('one record under two identity keys counts once; a conflict, and the same record of two tenants, count twice', async () => {
  const { run, at } = site();
  const under = (secret, more) => newSanitizer({}, new IdentityKey(secret)).received(plainRecord(more));
  const boundTo = (tenant) => entryOf(record({ session_id: 'shared' }), { tenant, session_scope: 'tenant' });
  const conflict = under('a', { input_identity: 'sha256:bb' });
  writeFileSync(
    at('file'),
    toLines([under('a'), under('b'), conflict, conflict, boundTo('x'), boundTo('y'), boundTo('x')]),
  );
  expect((await run('query file --count-by session --format csv')).stdout).toBe('session,count\ns-1,2\nshared,2\n');
});

test('it counts by day, policy, reason and facts, and what it prints stays text', async () => {
  const { store, run } = site();
  const judged = (sequence, timestamp, tool) => {
    const verdicts = [{ index: 0, decision: 'deny', name: 'limits' }];
    return entryOf(
      record({ sequence, timestamp, verdict: { decision: 'deny', reason: 'cap' }, decided_by: 0, verdicts }),
      { tool },
    );
  };
  await store([
    [
      judged(0, '2026-03-01T23:30:00-02:00', '=pay'),
      judged(1, '2026-03-02T09:00:00Z', '=pay'),
      judged(2, '2026-03-01T09:00:00Z'),
    ],
  ]);
  expect(jsonLines((await run('query archive --count-by day,policy --count-by reason --format jsonl')).stdout)).toEqual(
    [
      { day: '2026-03-01', policy: 'limits', reason: 'cap', count: 1 },
      { day: '2026-03-02', policy: 'limits', reason: 'cap', count: 2 },
    ],
  );
  expect((await run('query archive --count-by tool --format csv')).stdout).toBe("tool,count\n'=pay,2\n,1\n");
  expect((await run('query archive --count-by tool')).stdout).toMatch(/COUNT +TOOL\n +2 +=pay\n +1 +-\n/);
  expect(told(await run('query archive --count-by colour'))).toMatch(/^2 .*give any of day/);
});

test('the index finds an actor, a tenant and a conversation, and so reads no other block', async () => {
  const { store, run, edit } = site();
  await store([
    entries(50),
    [entryOf(record({ session_id: 'x' }), { actor: 'ann', tenant: 'acme', conversation: 'c-1' })],
  ]);
  edit(segment(0), flipped(-40));
  for (const fact of ['actor=ann', 'tenant=acme', 'conversation=c-1'])
    expect(told(await run(`query archive --fact ${fact} --count-by session --format csv`))).toBe(
      '0 session,count\nx,1\n',
    );
});

test('the table of what was seen is exact after it has moved to a file', () => {
  const table = new SeenTable(4);
  onTestFinished(() => table.close());
  const names = range(20_000).map((number) => String(number).padStart(32, '0'));
  expect(names.filter((name, at) => table.add(name, [at, 1]))).toEqual([]);
  expect(names.map((name) => table.add(name)[0])).toEqual(range(20_000));
});

test('lines are sorted alike, however few fit in memory', () => {
  fc.assert(
    fc.property(
      fc.array(fc.string({ unit: 'binary' }), { size: 'large' }),
      fc.integer({ min: 1, max: 9000 }),
      (lines, bytes) => {
        const sorter = new LineSorter(bytes);
        for (const line of lines) sorter.add(line);
        expect([...sorter.sorted()]).toEqual(lines.toSorted());
        sorter.close();
      },
    ),
  );
});

test('counts are exact when there are more combinations than it keeps in memory', () => {
  const counts = new Counts(['actor']);
  for (const number of range(180_000)) counts.add({ facts: { actor: `a-${number % 60_000}` } });
  const all = [...counts.all()];
  expect([all.length, new Set(all.map(({ count }) => count))]).toEqual([60_000, new Set([3])]);
});
