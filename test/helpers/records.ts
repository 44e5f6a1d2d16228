import fc from 'fast-check';
import { encodeEntries } from '../../src/formats/avro.js';
import { Sanitizer } from '../../src/pipeline/admit/sanitizer.js';
import { sanitizerSchema } from '../../src/pipeline/admit/sanitizer-schema.js';
import { DECISIONS, FACT_NAMES, INTERCEPTION_POINTS, MODES, PROFILES } from '../../src/record/types.js';
import { Log } from '../../src/support/log.js';

export const CANARY = 'CANARY7f3a';
export const TRACE = { trace_id: '4bf92f3577b34da6a3ce929d0e0e4736', span_id: '00f067aa0ba902b7' };

/** Its host has keyed its identities, so a pipeline leaves them as they are. */
export function record(overrides = {}) {
  return {
    interception_point: 'pre_tool_call',
    mode: 'enforce',
    verdict: { decision: 'allow' },
    input_identity: 'hmac-sha256:aa',
    enforced_identity: 'hmac-sha256:aa',
    identity_provider: 'hmac-sha256-test',
    session_id: 's-1',
    sequence: 0,
    decided_by: null,
    composition: { profile: 'sequential/first_deny', on_approval: 'stop' },
    interceptors_registered: 1,
    ...overrides,
  };
}

/** A record as the published SDKs make it by default: its identities have neither a salt nor a key. */
export const plainRecord = (overrides = {}) =>
  record({
    input_identity: 'sha256:aa',
    enforced_identity: 'sha256:aa',
    identity_provider: 'jcs-sha256',
    ...overrides,
  });

const silent = new Log({ info() {}, warn() {}, error() {} });
/** By default it keeps identities as they are. */
export const newSanitizer = (options = {}, key = undefined) =>
  new Sanitizer(sanitizerSchema.parse(options), key && (() => key), silent);

export const entryOf = (given, facts = {}) => newSanitizer().entry({ record: given, facts }).entry;
export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);
export const entries = (count, from = 0, overrides = {}) =>
  range(count, from).map((sequence) => entryOf(record({ sequence, ...overrides })));
export const sequences = (all) => all.map((entry) => entry.record.sequence);

const awkward = fc.constantFrom('"', '\\', '\n', '\0', '\u007f', '\u2028', 'é', '顧', '😀', '…', 'a', ' ');
const shortText = fc.oneof(fc.string({ unit: 'binary', maxLength: 12 }), fc.string({ unit: awkward, maxLength: 12 }));
const anyText = fc.oneof(
  { weight: 4, arbitrary: shortText },
  fc.string({ unit: fc.oneof(awkward, fc.constantFrom('\ud83d', '\ude00')), maxLength: 8 }),
  fc
    .tuple(fc.integer({ min: 50, max: 1100 }), awkward, shortText)
    .map(([count, unit, end]) => unit.repeat(count) + end),
);
const safeInteger = fc.oneof(fc.integer({ min: -1, max: 300 }), fc.maxSafeInteger());
const object = (shape, requiredKeys = []) => fc.record(shape, { requiredKeys, noNullPrototype: true });

function recordsWith(text, maxLength) {
  const pointerName = fc.oneof(text, fc.constantFrom('__proto__', 'constructor', 'toJSON', '10', '9'));
  const list = (item) => fc.array(item, { maxLength });
  const optional = {
    timestamp: fc.constantFrom('2027-01-02T09:14:03.120Z', '2027-01-02T09:14:03.123456789+01:00', 'yesterday'),
    trace: fc.oneof(fc.constant(TRACE), object({ trace_id: text, span_id: text })),
    declaration: fc.constant('agent-hooks-declaration/1.0'),
    verdicts: list(
      object({ index: fc.maxSafeNat(), decision: fc.constantFrom(...DECISIONS), reason: text, name: text }, [
        'index',
        'decision',
      ]),
    ),
    fold_truncated: fc.boolean(),
    resolved_by: fc.constantFrom('approval', 'rejection'),
  };
  const required = {
    interception_point: fc.constantFrom(...INTERCEPTION_POINTS),
    mode: fc.constantFrom(...MODES),
    verdict: object(
      {
        decision: fc.constantFrom(...DECISIONS),
        reason: text,
        message: text,
        warnings: list(object({ reason: text, message: text })),
        approval: fc.constant({}),
        transform: object({ path: text }, ['path']),
        evidence: object({
          artefact: text,
          verification_pointers: list(fc.tuple(pointerName, text)).map(Object.fromEntries),
        }),
        result_labels: list(text),
      },
      ['decision'],
    ),
    input_identity: fc.option(text),
    enforced_identity: fc.option(text),
    identity_provider: fc.option(text),
    session_id: text,
    sequence: safeInteger,
    decided_by: fc.option(fc.maxSafeNat()),
    composition: object(
      {
        profile: fc.constantFrom(...PROFILES),
        on_approval: fc.constantFrom('stop', 'resume'),
        on_disagreement: fc.constantFrom('deny', 'approval'),
        on_transform_conflict: fc.constantFrom('deny', 'approval'),
      },
      ['profile'],
    ),
    interceptors_registered: fc.maxSafeNat(),
  };
  return object({ ...required, ...optional }, Object.keys(required));
}

/** In the one spelling, and within every bound. */
export const cleanRecords = recordsWith(shortText, 4);
/** Well typed, but with text that may be overlong or ill-formed. */
export const wildRecords = recordsWith(anyText, 10);
export const anyFacts = object(Object.fromEntries(FACT_NAMES.map((name) => [name, anyText])));

const payload = fc.oneof(
  fc.constant(CANARY),
  fc.jsonValue({ maxDepth: 1 }).map((other) => ({ [CANARY]: [other, { deep: CANARY }] })),
);

/** A record with the canary wherever the contract says that a payload may be. */
export const recordsWithPayloads = fc
  .tuple(cleanRecords, payload, fc.constantFrom('extra', 'target', 'value', 'record', '__proto__', 'toJSON', CANARY))
  .map(([clean, secret, unknown]) => {
    const overlong = `${'x'.repeat(256)}${CANARY}`;
    const plant = (value) => {
      if (Array.isArray(value)) return value.map(plant);
      if (typeof value !== 'object' || value === null) return value;
      const members = Object.entries(value).map(([key, inner]) => [
        key,
        key === 'verification_pointers' ? inner : plant(inner),
      ]);
      return Object.fromEntries([[unknown, secret], ...members]);
    };
    const planted = plant(clean);
    Object.assign(planted.verdict, {
      message: overlong,
      warnings: [{ message: overlong }],
      approval: { ticket: secret },
      transform: { path: '$target.ssn', value: secret },
    });
    return planted;
  });

export const encodeEntry = (entry) => encodeEntries([entry]).bytes.subarray(4);
