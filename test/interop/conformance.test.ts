import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import Ajv from 'ajv/dist/2020.js';
import canonicalize from 'canonicalize';
import { describe, expect, test } from 'vitest';
import { contextIdentity, InterceptionEmitter } from '../../src/index.js';
import { filesIn, readLines } from '../helpers/files.js';
import { shared } from '../servers/installed.mjs';
import { runVector, valueAt } from './conformance-host.js';
import { runStreamingVector } from './conformance-stream.js';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const ajv = new Ajv({
  strict: false,
  validateFormats: false,
  schemas: filesIn(shared('conformance/schema'), '.schema.json').map(readJson),
});

function expectValid(name, value) {
  const validate = ajv.getSchema(`https://responsibleai.github.io/agent-hooks/schema/v0.1/${name}.schema.json`);
  expect(validate(value) || validate.errors).toBe(true);
}

/** Finds each expectation's item after that of the one before. */
function inOrder(expectations, items) {
  let from = 0;
  return expectations.map((expected) => {
    from =
      1 + items.findIndex((item, index) => index >= from && item.interception_point === expected.interception_point);
    expect(from, `no ${expected.interception_point}`).toBeGreaterThan(0);
    return [expected, items[from - 1]];
  });
}

const points = (items) => items.map((item) => item.interception_point);

const CHECKS = {
  interceptions(all, { seen }, { sequence_strict = true }) {
    if (sequence_strict) expect(points(seen)).toEqual(points(all));
    for (const [{ context = {}, context_must_contain = [], context_must_not_contain = [] }, given] of inOrder(
      all,
      seen,
    )) {
      expectValid('agent-context', given);
      for (const [path, value] of Object.entries(context)) expect(valueAt(given, path), path).toEqual(value);
      for (const text of context_must_contain) expect(JSON.stringify(given)).toContain(text);
      for (const text of context_must_not_contain) expect(JSON.stringify(given)).not.toContain(text);
    }
  },
  records(all, { records }) {
    for (const [{ assert = {}, absent = [], present = [] }, record] of inOrder(all, records)) {
      for (const [path, value] of Object.entries(assert)) expect(valueAt(record, path), path).toEqual(value);
      for (const path of absent) expect(valueAt(record, path), path).toBeUndefined();
      for (const path of present) expect(valueAt(record, path), path).toBeDefined();
    }
  },
  interceptions_absent: (absent, { seen }) =>
    expect(points(seen).filter((point) => absent.includes(point))).toEqual([]),
  tool_invocations: (calls, { invocations }) => expect(invocations).toEqual(calls),
  tool_not_invoked: (names, { invocations }) =>
    expect(invocations.filter(({ name }) => names.includes(name))).toEqual([]),
  released_output: (expected, { released }) => expect(released).toBe(expected),
  persisted_must_not_contain: (texts, { persisted }) =>
    expect(texts.filter((text) => persisted.includes(text))).toEqual([]),
  final_output: (expected, { output }) => expect(output).toEqual(expected),
  run_outcome: (expected, { outcome }) => expect(outcome).toBe(expected),
  run_outcome_by_posture: ({ outcomes }, { outcome }) => expect(outcome).toBe(outcomes.continue),
  identities_equal: (equal, { records }) =>
    expect(records.every((it) => it.input_identity === it.enforced_identity)).toBe(equal),
};

describe('the conformance vectors', () => {
  const vectors = filesIn(shared('conformance/vectors')).map((path) => [basename(path, '.json'), readJson(path)]);
  const lacking = ({ capabilities = [] }) =>
    capabilities.find((capability) => !['model_calls', 'tool_calls', 'incremental_output'].includes(capability));

  test.each(vectors.filter(([, vector]) => !lacking(vector)))('%s', async (_, vector) => {
    const run = await (vector.part === 'streaming/incremental' ? runStreamingVector : runVector)(vector);
    const { sequence_strict, ...expectations } = vector.expect;
    for (const [name, expected] of Object.entries(expectations)) CHECKS[name](expected, run, vector.expect);
    for (const record of run.records) expectValid('interception-record', record);
  });

  test('those that do not apply are the ones that the docs list, with the capability that each needs', () => {
    const docs = readFileSync(new URL('../../docs/interception.md', import.meta.url), 'utf8');
    const listed = [...docs.matchAll(/^\| (AH-CTK-[^|]+) \| `(\w+)`/gm)].flatMap(([, ids, capability]) =>
      ids.split(', ').map((id) => [id, capability]),
    );
    const inapplicable = vectors
      .filter(([, vector]) => lacking(vector))
      .map(([name, vector]) => [name.slice(0, 10), lacking(vector)]);
    expect(listed.sort()).toEqual(inapplicable);
  });
});

describe('the golden identities', () => {
  const { fixtures } = readJson(shared('conformance/golden-identity.json'));
  const misread = fixtures.find(({ id }) => id === 'G-15-rfc8785-numbers');

  test.each(fixtures.filter((fixture) => fixture !== misread))('$id', ({ ctx, expect: golden }) => {
    if (golden.error) expect(() => contextIdentity(ctx)).toThrow(/must be|beyond 2\^53/);
    else expect(contextIdentity(ctx)).toBe(golden.context_identity);
  });

  test('G-15 is that of a neighbouring double, not of the number in its context', () => {
    const { ctx, expect: golden } = misread;
    const hashed = JSON.parse(golden.canonical_json);
    expect([ctx.target.f, hashed.target.f]).toEqual([9.999999999999997e22, 9.999999999999996e22]);
    expect(contextIdentity(hashed)).toBe(golden.context_identity);
    expect(contextIdentity(ctx)).toBe(`sha256:${hash('sha256', canonicalize(ctx))}`);
  });
});

test("all 1,000 random emissions end as the published SDK's did, in records that the schema accepts", async () => {
  const { replay } = await import(shared('conformance/emissions.mjs'));
  const records = [];
  class Recording extends InterceptionEmitter {
    constructor(options) {
      super({ ...options, sink: (record) => records.push(record) });
    }
  }
  for (const emission of readLines(shared('conformance/emissions.jsonl'))) await replay(Recording, emission);
  expect(records).toHaveLength(1000);
  for (const record of records) expectValid('interception-record', record);
});

test('the records of contexts that are not even objects are valid too', async () => {
  const emitter = new InterceptionEmitter({ composition: { profile: 'parallel/unanimous' }, identityProvider: null });
  for (const context of [null, 7, {}, { interception_point: 'x', trace: { trace_id: 1 }, sequence: 0.5 }])
    await emitter.emitUnchecked(context);
  emitter.recordHostFailure('input');
  expect(emitter.records).toHaveLength(5);
  for (const record of emitter.records) expectValid('interception-record', record);
});
