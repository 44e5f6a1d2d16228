import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { EcsFlat, EcsVersion } from '@elastic/ecs';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { fileExporter } from '../../exporters/file/index.js';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS } from '../../src/formats/text-encodings.js';
import { allow, deny, escalate } from '../../src/index.js';
import { builder, emitterWith, throwing } from '../helpers/emitter.js';
import { ROOT, scratch } from '../helpers/files.js';
import { EVERY_NOTICE, EVERY_OUTCOME } from '../helpers/outcomes.js';
import { collector, open } from '../helpers/pipeline.js';
import { start } from '../helpers/processes.js';
import { anyFacts, entryOf, range, wildRecords } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { installed } from '../servers/installed.mjs';
import { rulesFiring } from './helpers.js';

const wild = fc.sample(fc.tuple(wildRecords, anyFacts), 200).map(([given, facts]) => entryOf(given, facts));
const eventsIn = ({ entry, notice }) => [
  ...[...Object.values(EVERY_OUTCOME), ...wild].map(entry),
  ...EVERY_NOTICE.map(notice),
];

test('every outcome, every notice and 200 wild entries are valid OCSF 1.8.0', async () => {
  const check = (lines) =>
    start(installed('python'), [join(ROOT, 'test/interop/check_ocsf.py')], { input: lines.join('\n') }).ended;
  const lines = eventsIn(TEXT_ENCODINGS.ocsf);
  expect(await check(lines)).toMatchObject({ status: 0, stdout: '', stderr: '' });
  expect((await check([lines[0].replace('"time"', '"tim"')])).stdout).toContain("'time' is a required property");
});

test('in ECS, every field but our own is one of @elastic/ecs, with its type and its allowed values', () => {
  const fits = { long: Number.isSafeInteger, date: (value) => new Date(value).toISOString() === value };
  const fields = (value, prefix = '') =>
    Object.entries(value).flatMap(([key, member]) =>
      member?.constructor === Object ? fields(member, `${prefix}${key}.`) : [[prefix + key, member]],
    );
  for (const { verdictlog: _, ...event } of eventsIn(TEXT_ENCODINGS.ecs).map((line) => JSON.parse(line))) {
    expect(event.ecs.version).toBe(EcsVersion);
    for (const [name, value] of fields(event)) {
      expect(EcsFlat, name).toHaveProperty([name]);
      const { type, normalize, allowed_values: allowed } = EcsFlat[name];
      expect(Array.isArray(value), name).toBe(normalize.includes('array'));
      for (const item of [value].flat()) {
        expect(fits[type]?.(item) ?? typeof item === 'string', name).toBe(true);
        if (allowed) expect(allowed.map((it) => it.name)).toContain(item);
      }
    }
    for (const category of event.event.category ?? []) {
      const { expected_event_types } = EcsFlat['event.category'].allowed_values.find(({ name }) => name === category);
      expect(expected_event_types).toEqual(expect.arrayContaining(event.event.type));
    }
  }
});

const approving = (identity) => ({
  resolve: ({ context_identity }) => ({
    outcome: 'approve',
    context_identity: identity ?? context_identity,
    verdict: allow(),
  }),
});
const hostError = throwing(new Error('down'));

/** `call(tool, interceptors, options)` is one emission of the session. `skip()` loses one. */
const SCENARIOS = {
  async clean({ call, newSession }) {
    await call('pay', [allow]);
    await call('pay', [() => deny('late')]);
    await call('lookup', [allow]);
    await call('refund', [() => escalate('large')], { resolver: approving() });
    for (const tool of range(3)) await call(`tool-${tool}`, [hostError]);
    const unresolved = { resolve: ({ context_identity }) => ({ outcome: 'unresolved', context_identity }) };
    for (const _ of range(6)) await call('wire', [() => escalate('large')], { resolver: unresolved });
    await call('wire', [() => escalate('large')], { resolver: approving() });
    newSession();
    await call('pay', [allow]);
    for (const interceptor of [deny, hostError])
      for (const _ of range(6)) await call('mail', [() => interceptor()], { mode: 'evaluate_only' });
    await call('mail', [allow]);
  },
  async 'host-error-burst'({ call, newSession }) {
    for (const _ of range(5)) await call('pay', [hostError]).then(newSession);
  },
  async 'deny-burst'({ call }) {
    for (const reason of ['no', 'no', undefined, undefined, 'no']) await call('pay', [() => deny(reason)]);
  },
  async 'deny-then-allow'({ call }) {
    await call('pay', [() => deny('no')]);
    await call('pay', [allow]);
  },
  'approval-skipped-interceptors': ({ call }) =>
    call('pay', [() => escalate('large'), () => deny('never')], {
      resolver: approving(),
      composition: { profile: 'sequential/first_deny' },
    }),
  'approval-identity-mismatch': ({ call }) => call('pay', [() => escalate('large')], { resolver: approving('other') }),
  async gap({ call, skip }) {
    await call('pay', [allow]).then(skip);
    await call('pay', [allow]);
  },
  loss: async ({ audit }) => void audit.sink({}),
  async stalled({ audit, call, stuck }) {
    stuck.down = true;
    await call('pay', [allow]);
    await eventually(() => expect(audit.stats().exporters.stuck.failing).toBe(true));
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 301_000);
    await sleep(100).finally(() => clock.mockRestore());
    stuck.down = false;
  },
  // What a kill would leave: the file as it is before the shutdown.
  'missing-heartbeat': async ({ audit, freeze }) => audit.flush().then(freeze),
};

test.each(Object.keys(SCENARIOS))('in each encoding, delivered twice, %s fires its own rule alone', async (name) => {
  const folder = scratch();
  const path = (encoding) => join(folder, encoding);
  const exporters = TEXT_ENCODING_NAMES.map((id) => fileExporter({ id, path: path(id), encoding: id, notices: true }));
  const stuck = collector('stuck');
  const { audit } = await open({ exporters: [...exporters, stuck], watch: { wholeSessions: true, heartbeatMs: 20 } });
  let [contexts, sessions, texts] = [builder(), 0, undefined];
  const freeze = () => {
    texts ??= TEXT_ENCODING_NAMES.map((encoding) => readFileSync(path(encoding), 'utf8'));
  };
  await SCENARIOS[name]({
    audit,
    freeze,
    stuck,
    skip: () => contexts.input('lost'),
    newSession() {
      contexts = builder({ sessionId: `s-${++sessions}-other` });
    },
    async call(tool, interceptors, options) {
      await emitterWith(interceptors, { sink: audit.sink, ...options }).emitUnchecked(
        contexts.preToolCall('c', tool, {}),
      );
      await sleep(3);
    },
  });
  await audit.shutdown().then(freeze);
  for (const [index, encoding] of TEXT_ENCODING_NAMES.entries()) {
    writeFileSync(path(encoding), texts[index].repeat(2));
    expect(await rulesFiring(encoding, path(encoding)), encoding).toEqual(name === 'clean' ? [] : [name]);
  }
});
