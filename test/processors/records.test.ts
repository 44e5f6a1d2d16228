import { createHash } from 'node:crypto';
import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MalformedRecord } from '../../processors/projection/record.js';
import { FACT_NAMES } from '../../src/record/types.js';
import {
  anyFacts,
  CANARY,
  cleanRecords,
  encodeEntry,
  entryOf,
  newSanitizer,
  range,
  record,
  wildRecords,
} from '../helpers/records.js';

const verdictOf = (verdict) => entryOf(record({ verdict: { decision: 'deny', ...verdict } })).record.verdict;

describe('projection', () => {
  test('leaves a clean record unchanged', () => {
    fc.assert(
      fc.property(cleanRecords, (clean) => void expect(canonicalize(entryOf(clean).record)).toBe(canonicalize(clean))),
    );
  });

  test('is idempotent with truncation, and never changes what it is given', () => {
    fc.assert(
      fc.property(wildRecords, anyFacts, (given, facts) => {
        const before = JSON.stringify([given, facts]);
        const once = entryOf(given, facts);
        const again = newSanitizer();
        const { received_at: _, ...twice } = again.entry(once).entry;
        expect(JSON.stringify(twice)).toBe(JSON.stringify(once));
        expect(again.counts.truncated).toBe(0);
        expect(JSON.stringify([given, facts])).toBe(before);
      }),
      { numRuns: 500 },
    );
  });

  test("drops a transform's value and an approval's members, and keeps that they were there", () => {
    expect(
      verdictOf({ transform: { path: '$target.ssn', value: CANARY }, approval: { ticket: CANARY } }),
    ).toStrictEqual({
      decision: 'deny',
      transform: { path: '$target.ssn' },
      approval: {},
    });
  });

  test('gives one spelling: four members are always there, other nulls go, and empty lists stay', () => {
    const { input_identity, enforced_identity, identity_provider, decided_by, ...sparse } = record();
    const verdict = { decision: 'allow', reason: null, warnings: [], result_labels: null };
    expect(entryOf({ ...sparse, verdict, resolved_by: null, trace: null, verdicts: [] }).record).toStrictEqual({
      ...sparse,
      verdict: { decision: 'allow', warnings: [] },
      verdicts: [],
      input_identity: null,
      enforced_identity: null,
      identity_provider: null,
      decided_by: null,
    });
  });

  test.each([
    ['2027-01-02T09:14:03.120123456789012345678901234Z', '2027-01-02T09:14:03.120Z'],
    ['2027-01-02T09:14:03.1201234567+01:00', '2027-01-02T09:14:03.120+01:00'],
    ['2027-01-02T09:14:03.120123456Z', '2027-01-02T09:14:03.120123456Z'],
  ])('keeps no salt of the timestamp %s', (timestamp, kept) => {
    expect(entryOf(record({ timestamp })).record.timestamp).toBe(kept);
  });

  test.each([
    ['a declaration', { declaration: 'agent-hooks-declaration/1.0' }],
    ['a host failure', { session_id: '', sequence: -1 }],
    ['no verdicts under a parallel profile', { composition: { profile: 'parallel/strictest' } }],
    ['labels on a deny', { verdict: { decision: 'deny', result_labels: ['pii'] } }],
    ['a message of 259 bytes', { verdict: { decision: 'deny', message: `${'x'.repeat(256)}…` } }],
  ])('takes what the published SDKs write: %s', (_, members) => {
    expect(entryOf(record(members)).record).toStrictEqual(record(members));
  });

  test.each([
    ['interception_point', { interception_point: CANARY }],
    ['mode', { mode: undefined }],
    ['verdict', { verdict: CANARY }],
    ['verdict.decision', { verdict: { decision: CANARY } }],
    ['verdict.reason', { verdict: { decision: 'deny', reason: { [CANARY]: 1 } } }],
    ['verdict.warnings[].message', { verdict: { decision: 'deny', warnings: [{ message: [CANARY] }] } }],
    [
      'verdict.evidence.verification_pointers.*',
      { verdict: { decision: 'deny', evidence: { verification_pointers: { [CANARY]: 1 } } } },
    ],
    ['session_id', { session_id: 7 }],
    ['sequence', { sequence: CANARY }],
    ['sequence', { sequence: 2 ** 53 }],
    ['decided_by', { decided_by: -1 }],
    ['composition.on_approval', { composition: { profile: 'sequential/first_deny', on_approval: CANARY } }],
    ['declaration', { declaration: CANARY }],
    ['verdicts[].index', { verdicts: [{ index: CANARY, decision: 'deny' }] }],
    ['fold_truncated', { fold_truncated: CANARY }],
  ])('refuses a wrong %s by name, without its value', (member, members) => {
    const refusal = expect.objectContaining({ member, message: expect.not.stringContaining(CANARY) });
    expect(() => entryOf(record(members))).toThrow(refusal);
  });

  test('gives an entry or a MalformedRecord, whatever stands in a member', () => {
    fc.assert(
      fc.property(fc.constantFrom(...Object.keys(record()), 'trace', 'verdicts'), fc.anything(), (member, value) => {
        try {
          expect(encodeEntry(entryOf(record({ [member]: value }))).length).toBeGreaterThan(10);
        } catch (error) {
          expect(error).toBeInstanceOf(MalformedRecord);
        }
      }),
    );
  });

  test('keeps only the known facts that are strings', () => {
    expect(entryOf(record(), { tool: 'lookup', prompt: CANARY, actor: { name: CANARY } }).facts).toStrictEqual({
      tool: 'lookup',
    });
  });

  test('keeps the id and the time of a saved entry, but no id that is not one', () => {
    const saved = { ...entryOf(record()), observed_at: '2027-01-01T00:00:00.000Z' };
    expect(newSanitizer().received(saved)).toStrictEqual({ ...saved, received_at: expect.any(String) });
    const forged = newSanitizer().received({
      ...saved,
      id: CANARY,
      observed_at: CANARY,
      facts: { claimed_id: CANARY },
    });
    expect(forged.id).toBe(entryOf(record()).id);
    expect(JSON.stringify(forged)).not.toContain(CANARY);
  });
});

describe('truncation', () => {
  test.each([
    ['x'.repeat(256), 'x'.repeat(256)],
    ['x'.repeat(257), `${'x'.repeat(256)}…`],
    ['é'.repeat(200), `${'é'.repeat(128)}…`],
    [`${'x'.repeat(255)}顧客`, `${'x'.repeat(255)}…`],
    [`${'x'.repeat(254)}😀tail`, `${'x'.repeat(254)}…`],
    ['half \ud83d', 'half \ufffd'],
  ])('cuts a message at 256 bytes, between characters (%#)', (message, cut) => {
    expect(verdictOf({ message, warnings: [{ message }] })).toMatchObject({
      message: cut,
      warnings: [{ message: cut }],
    });
  });

  test('ends an overlong id with the hash of the whole, so two sessions never merge', () => {
    const ids = ['a', 'b', '\ud800', '\ud801']
      .map((end) => 's'.repeat(300) + end)
      .concat('s\ud800', 's\ud801', 's\ufffd');
    const cut = ids.map((session_id) => entryOf(record({ session_id })).record.session_id);
    expect(new Set(cut).size).toBe(ids.length);
    expect(cut[0]).toBe(`${'s'.repeat(191)}-${createHash('sha256').update(ids[0]).digest('hex')}`);
  });

  test('passes evidence whole up to 10,240 bytes, and over that keeps the pointers that fit', () => {
    const atCap = { artefact: 'x'.repeat(10_240 - '{"artefact":""}'.length) };
    expect(verdictOf({ evidence: atCap }).evidence).toStrictEqual(atCap);
    const pointers = { big: 'y'.repeat(20_000), log: 'https://example.com/1' };
    expect(verdictOf({ evidence: { artefact: 'sha256:ab', verification_pointers: pointers } }).evidence).toStrictEqual({
      artefact: 'sha256:ab',
      verification_pointers: { log: pointers.log },
    });
  });

  test('ships a record that breaks every bound, counted, in a message that Kafka takes by default', () => {
    const long = '\0'.repeat(3000);
    const many = (make) => range(1000).map(make);
    const verdict = {
      decision: 'deny',
      reason: long,
      message: long,
      warnings: many(() => ({ reason: long, message: long })),
      result_labels: many(() => long),
      transform: { path: long },
      evidence: { artefact: long, verification_pointers: Object.fromEntries(many((index) => [index, 'x'.repeat(99)])) },
    };
    const verdicts = many((index) => ({ index, decision: 'deny', reason: long, name: long }));
    const sanitizer = newSanitizer();
    const { entry } = sanitizer.entry({
      record: record({
        verdict,
        verdicts,
        session_id: long,
        timestamp: long,
        input_identity: long,
        trace: { trace_id: long },
      }),
      facts: Object.fromEntries(FACT_NAMES.map((name) => [name, long])),
    });
    const kept = entry.record.verdict;
    expect([kept.warnings.length, kept.result_labels.length, entry.record.verdicts.length]).toEqual([64, 64, 256]);
    expect([kept.reason.length, kept.transform.path.length, entry.facts.tool.length]).toEqual([513, 1025, 256]);
    expect(Buffer.byteLength(canonicalize(kept.evidence))).toBeLessThanOrEqual(10_240);
    expect(encodeEntry(entry).length).toBeLessThan(300_000);
    expect(JSON.stringify(entry).length).toBeLessThan(2 * 2 ** 20);
    expect(sanitizer.counts.truncated).toBe(1);
  });

  test('removes every message under messages: drop', () => {
    const given = record({
      verdict: { decision: 'deny', reason: 'r', message: 'm', warnings: [{ reason: 'w', message: 'm' }] },
    });
    const { entry } = newSanitizer({ messages: 'drop' }).entry({ record: given });
    expect(entry.record.verdict).toStrictEqual({ decision: 'deny', reason: 'r', warnings: [{ reason: 'w' }] });
  });
});
