import { mkdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { session, site } from '../helpers/archive.js';
import { entryOf, record } from '../helpers/records.js';

test('a report on one session names no hold and no gap of another', async () => {
  const { store, run } = site();
  await store(['mine', 'theirs'].flatMap((name) => [session(name, 2), session(name, 1, 5)]));
  for (const name of ['mine', 'theirs']) await run(`hold archive --session ${name} --reason case-${name} --key key`);
  const [whole, one] = [
    await run('report archive --key key.pub'),
    await run('report archive --key key.pub --session mine'),
  ];
  expect(whole.stdout).toMatch(/Gap before sequence 5 of session theirs.*case-theirs/s);
  expect(one.stdout).toMatch(/Gap before sequence 5 of session mine.*case-mine/s);
  expect(one.stdout).not.toContain('theirs');
  expect((await run('report archive --session typo')).stderr).toContain('no entry matches');
});

test.each(['report archive', 'prove archive --session a'])(
  '%s replaces its own result, and no key',
  async (command) => {
    const { store, run, at } = site();
    await store([session('a', 1)]);
    const key = readFileSync(at('key'), 'utf8');
    const statuses = [];
    for (const out of ['result', 'result', 'key']) statuses.push((await run(`${command} --out ${out}`)).status);
    expect([statuses, readFileSync(at('key'), 'utf8')]).toEqual([[0, 0, 2], key]);
  },
);

test('checkpoints that are not there fail the check, and are not blamed on the archive', async () => {
  const { store, run, at } = site();
  await store([session('a', 1)]);
  mkdirSync(at('empty'));
  const verify = (place) => run(`verify archive --key key.pub --checkpoints ${place}`);
  expect([await verify('empty'), await verify('typo')]).toMatchObject([
    { status: 1, stdout: '', stderr: expect.stringContaining('empty has no checkpoint') },
    { status: 2, stdout: '', stderr: expect.stringContaining('the checkpoints are not at typo') },
  ]);
});

test('a report counts what each shadow policy would have done, also beside an enforced verdict', async () => {
  const { store, run } = site();
  const verdicts = [{ index: 0, decision: 'allow', name: 'trial', reason: 'shadow:deny:large' }];
  const withVerdict = (sequence, verdict) => entryOf(record({ sequence, verdict, verdicts }));
  await store([[withVerdict(0, { decision: 'allow' }), withVerdict(1, { decision: 'deny', reason: 'pii' })]]);
  const text = (await run('report archive --key key.pub')).stdout.replace(/(<[^>]+>|\s)+/g, ' ');
  expect(text).toContain('0 Allowed 0 Transformed 1 Denied 1 Shadow deny');
  expect(text).toMatch(
    / large 0 0 0 1 0 0 pii 0 0 1 0 0 0 .*Shadow policies Policy Shadow deny Shadow transform trial 2 0/,
  );
});
