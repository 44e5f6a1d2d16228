import { readFileSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkBundle } from '../../src/archive/bundle/check.js';
import { completenessOf } from '../../src/archive/bundle/completeness.js';
import { makeBundle } from '../../src/archive/bundle/make.js';
import { session, site, told } from '../helpers/archive.js';
import { entryOf, range, record } from '../helpers/records.js';

const pointAt = (at, count) => (at === 0 ? 'agent_startup' : at === count - 1 ? 'agent_shutdown' : 'pre_tool_call');
const steps = (count, from = 0) =>
  range(count).map((at) => ({ sequence: from + at, interception_point: pointAt(at, count) }));
const wholeSession = (session_id, count) =>
  steps(count).map((step) =>
    entryOf(record({ ...step, session_id, verdict: { decision: step.sequence === 2 ? 'deny' : 'allow' } })),
  );

test.each([
  [steps(4), [], false],
  [[...steps(3), ...steps(3, 1e9)], [], false],
  [steps(5).slice(2), ['agent_startup', 'sequences 0 to 1'], false],
  [steps(5).slice(0, 3), ['agent_shutdown after sequence 2'], false],
  [steps(6).toSpliced(2, 1), ['sequence 2'], true],
  [[...steps(4).slice(0, 2), ...steps(3, 1e9)], ['agent_shutdown after sequence 1'], false],
  [[...steps(3), ...steps(3, 3e9)], ['every run from sequence 1000000000 until sequence 3000000000'], false],
  [[...steps(3), ...steps(3, 1e9).slice(1)], ['sequence 1000000000'], true],
])('what a session lacks is named (%#)', (given, missing, hasHole) => {
  expect(completenessOf(given)).toEqual({ missing, hasHole });
});

test('no part of a session with several runs is complete, unless it is its first runs', () => {
  const all = [...steps(4), ...steps(3, 1e9), ...steps(2, 2e9)];
  fc.assert(
    fc.property(fc.subarray(all, { maxLength: all.length - 1 }), (part) => {
      const isFirstRuns = [4, 7].includes(part.length) && part.every((step, at) => step === all[at]);
      expect(completenessOf(part).missing.length === 0).toBe(isFirstRuns);
    }),
  );
});

test("a session's bundle says that it is complete, and fails without any one entry", async () => {
  const { store, run, at, key, load } = site();
  const whole = wholeSession('case', 5);
  await store([whole.slice(0, 3), session('other', 2), whole]);
  await run('prove archive --session case --out bundle');
  expect(told(await run('verify bundle --key key.pub'))).toMatch(/^0 Verified.*\nComplete: session case/);
  const { bundle } = await makeBundle(await load(), { session: 'case' });
  expect([bundle.session, bundle.entries.length]).toEqual([{ id: 'case', complete: true, missing: [] }, 5]);
  for (const place of range(5)) {
    const cut = { ...bundle, entries: bundle.entries.toSpliced(place, 1) };
    const recounted = { ...cut, selection: { ...cut.selection, count: 4 } };
    for (const changed of [cut, recounted, { ...cut, version: 2, selection: undefined, session: undefined }])
      expect(() => checkBundle(changed, key.publicKey)).toThrow('was changed');
  }

  // Whoever also rewrites what the bundle says of itself still cannot make it pass.
  const forged = JSON.parse(readFileSync(at('bundle'), 'utf8'));
  forged.entries.splice(2, 1);
  Object.assign(forged, {
    selection: { filters: '', count: 4 },
    session: { id: 'case', complete: false, missing: ['sequence 2'] },
  });
  writeFileSync(at('forged'), JSON.stringify(forged));
  expect(told(await run('verify forged --key key.pub'))).toMatch(/^1 FAILED.*lacks sequence 2/);
  writeFileSync(at('forged'), JSON.stringify({ ...forged, session: undefined }));
  expect(told(await run('verify forged --key key.pub'))).toMatch(/INCOMPLETE.*lacks sequence 2/);
});

test('a session that still runs, or a part that was asked for, verifies and names what it lacks', async () => {
  const { store, run } = site();
  await store([wholeSession('running', 5).slice(0, 4)]);
  expect((await run('prove archive --session running --out bundle')).stderr).toContain('not complete');
  expect(told(await run('verify bundle --key key.pub'))).toMatch(/^0 .*INCOMPLETE.*agent_shutdown after sequence 3/s);
  await run('prove archive --session running --decision allow --out bundle');
  expect(told(await run('verify bundle --key key.pub'))).toMatch(/^0 .*INCOMPLETE.*sequence 2/s);
});

test('the first key verifies every bundle, and so does the last with the published checkpoints', async () => {
  const { store, run, at } = site();
  const keys = ['key', 'second', 'third'];
  for (const [turn, name] of keys.entries()) {
    if (turn > 0) await run(`keygen ${name}`);
    await store([session(name, 1)], { key: at(name), previousKey: keys[turn - 1] && at(keys[turn - 1]) });
    await run(`prove archive --session ${name} --out ${name}.json`);
  }
  for (const trust of ['key.pub', 'third.pub --checkpoints published'])
    for (const name of keys) expect(told(await run(`verify ${name}.json --key ${trust}`))).toMatch(/^0 /);
  expect(told(await run('verify key.json --key third.pub'))).toMatch(/^1 .*give the earlier one/s);
  const [origin, ...lines] = readFileSync(at('archive/checkpoint'), 'utf8').split('\n');
  expect(readFileSync(at('key.pub'), 'utf8').split('+')[0]).toBe(origin);
  expect(lines.filter((line) => line.startsWith(`— ${origin} `))).toHaveLength(1);
});
