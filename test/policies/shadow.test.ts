import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ecsEntry } from '../../src/formats/siem/ecs.js';
import { ocsfEntry } from '../../src/formats/siem/ocsf.js';
import { allow, deny, escalate, transform } from '../../src/index.js';
import { allowTools, redact, shadow } from '../../src/policies/index.js';
import { PROFILES } from '../../src/record/types.js';
import { builder, emitterOf, never, throwing, toolCall } from '../helpers/emitter.js';
import { scratch } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { cli } from '../helpers/processes.js';
import { CANARY } from '../helpers/records.js';

const TRIALS = [
  [() => deny('large', 'over the limit'), 'shadow:deny:large'],
  [() => deny(), 'shadow:deny'],
  [async () => escalate('large'), 'shadow:escalate:large'],
  [() => transform('$target.q', CANARY, 'masked'), 'shadow:transform:masked'],
  [throwing(new Error(CANARY)), 'shadow:error:interceptor_failed'],
  [never, 'shadow:error:interceptor_timeout'],
  [() => 'nonsense', 'shadow:error:verdict_invalid'],
  [() => ({ decision: 'allow', result_labels: ['tainted'] }), undefined],
];

test.each(PROFILES)('under %s, whatever a shadow answers is recorded and changes nothing', async (profile) => {
  for (const [intercept, reason] of TRIALS) {
    const resolver = { resolve: throwing(new Error('asked')) };
    const emitter = emitterOf([{ intercept: allow }, shadow({ intercept })], {
      composition: { profile },
      timeoutMs: 50,
      resolver,
    });
    const { target, record } = await emitter.emit(toolCall({ q: 'x' }));
    expect([target, record.verdict.decision, record.verdicts[1].reason]).toEqual([{ q: 'x' }, 'allow', reason]);
    expect(JSON.stringify(record)).not.toMatch(new RegExp(`${CANARY}|tainted`));
  }
});

test('called by other code, it gives the same allow, and keeps to the points of its policy', async () => {
  const trial = shadow(allowTools([]));
  expect(await trial.intercept(toolCall())).toMatchObject({
    decision: 'allow',
    reason: 'shadow:deny:tool_not_allowed',
  });
  expect(await trial.intercept(builder().input('hi'))).toEqual(allow());
  expect((await shadow({ intercept: throwing(new Error()) }).intercept(toolCall())).decision).toBe('allow');
});

test('its verdicts show in query and in the SIEM encodings, beside what was enforced', async () => {
  const exporter = collector();
  const { audit } = await open({ exporters: [exporter] });
  const emitter = emitterOf([redact(), shadow(allowTools(['lookup']))], { sink: audit.sink });
  const contexts = builder();
  await emitter.emit(contexts.preToolCall('c', 'lookup', {}));
  await emitter.emit(contexts.preToolCall('c', 'refund', {}));
  await emitter.emit(contexts.preToolCall('c', 'mail', { to: 'jane@example.com' }));
  await audit.shutdown();
  const path = join(scratch(), 'entries.jsonl');
  writeFileSync(path, exporter.entries.map((entry) => JSON.stringify(entry)).join('\n'));

  const table = (await cli(['query', path, '--shadow', 'deny'])).stdout.trim().split('\n');
  expect(table.slice(1)).toEqual([
    expect.stringMatching(/ allow \(shadow deny\) +tool_not_allowed +refund/),
    expect.stringMatching(/ transform \(shadow deny\) +redacted:email +mail/),
  ]);
  expect((await cli(['query', path, '--format', 'csv'])).stdout).toMatch(
    /shadow_reason,outcome,.*\n.*,,,,allowed,.*\n.*,deny,i1,tool_not_allowed,allowed,/,
  );
  const shown = [undefined, ...new Array(2).fill([{ policy: 'i1', decision: 'deny', reason: 'tool_not_allowed' }])];
  expect(exporter.entries.map((entry) => ocsfEntry(entry).unmapped.shadow)).toEqual(shown);
  expect(exporter.entries.map((entry) => ecsEntry(entry).verdictlog.shadow)).toEqual(shown);
  expect(exporter.entries.map((entry) => ocsfEntry(entry).disposition)).toEqual(['Allowed', 'Allowed', 'Corrected']);
});
