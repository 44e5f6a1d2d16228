import { isEntryId } from '../../src/record/id.js';
import { isObject } from '../../src/record/json.js';
import { withoutSalt } from '../../src/record/salt.js';
import {
  APPROVAL_POLICIES,
  CONFLICT_POLICIES,
  type Composition,
  DECISIONS,
  type Entry,
  type Evidence,
  FACT_NAMES,
  type Facts,
  INTERCEPTION_POINTS,
  type InterceptionRecord,
  MODES,
  PROFILES,
  RESOLUTIONS,
  type RecordedVerdict,
  type TraceIds,
  type VerdictSummary,
  type Warning,
} from '../../src/record/types.js';

/** Names a member and what it must be, never what it is. */
export class MalformedRecord extends Error {
  override readonly name = 'MalformedRecord';

  constructor(
    readonly member: string,
    expected: string,
  ) {
    super(`${member} must be ${expected}`);
  }
}

function object(value: unknown, member: string): Record<string, unknown> {
  if (isObject(value)) return value;
  throw new MalformedRecord(member, 'an object');
}

function text(value: unknown, member: string): string {
  if (typeof value === 'string') return value;
  throw new MalformedRecord(member, 'a string');
}

function oneOf<Name extends string>(value: unknown, member: string, names: readonly Name[]): Name {
  const name = names[names.indexOf(value as Name)];
  if (name !== undefined) return name;
  throw new MalformedRecord(member, `one of ${names.join(', ')}`);
}

function integer(value: unknown, member: string): number {
  // Adding zero turns -0, which JSON reads but does not write, into 0.
  if (Number.isSafeInteger(value)) return (value as number) + 0;
  throw new MalformedRecord(member, 'an integer below 2^53');
}

function count(value: unknown, member: string): number {
  const number = integer(value, member);
  if (number >= 0) return number;
  throw new MalformedRecord(member, 'zero or more');
}

function list<Item>(value: unknown, member: string, project: (item: unknown) => Item): Item[] {
  if (!Array.isArray(value)) throw new MalformedRecord(member, 'a list');
  const items: Item[] = [];
  for (const item of value) items.push(project(item));
  return items;
}

function projectWarning(value: unknown): Warning {
  const { reason, message } = object(value, 'verdict.warnings[]');
  const warning: Warning = {};
  if (reason != null) warning.reason = text(reason, 'verdict.warnings[].reason');
  if (message != null) warning.message = text(message, 'verdict.warnings[].message');
  return warning;
}

function projectEvidence(value: unknown): Evidence {
  const { artefact, verification_pointers: pointers } = object(value, 'verdict.evidence');
  const evidence: Evidence = {};
  if (artefact != null) evidence.artefact = text(artefact, 'verdict.evidence.artefact');
  if (pointers != null) {
    evidence.verification_pointers = Object.fromEntries(
      Object.entries(object(pointers, 'verdict.evidence.verification_pointers'))
        .filter(([, uri]) => uri != null)
        .map(([name, uri]) => [name, text(uri, 'verdict.evidence.verification_pointers.*')]),
    );
  }
  return evidence;
}

const projectLabel = (value: unknown): string => text(value, 'verdict.result_labels[]');

export function projectVerdict(value: unknown): RecordedVerdict {
  const { decision, reason, message, warnings, approval, transform, evidence, result_labels } = object(
    value,
    'verdict',
  );
  const verdict: RecordedVerdict = { decision: oneOf(decision, 'verdict.decision', DECISIONS) };
  if (reason != null) verdict.reason = text(reason, 'verdict.reason');
  if (message != null) verdict.message = text(message, 'verdict.message');
  if (warnings != null) verdict.warnings = list(warnings, 'verdict.warnings', projectWarning);
  if (approval != null && object(approval, 'verdict.approval')) verdict.approval = {};
  if (transform != null) {
    verdict.transform = { path: text(object(transform, 'verdict.transform').path, 'verdict.transform.path') };
  }
  if (evidence != null) verdict.evidence = projectEvidence(evidence);
  if (result_labels != null) verdict.result_labels = list(result_labels, 'verdict.result_labels', projectLabel);
  return verdict;
}

function projectComposition(value: unknown): Composition {
  const { profile, on_approval, on_disagreement, on_transform_conflict: onConflict } = object(value, 'composition');
  const composition: Composition = { profile: oneOf(profile, 'composition.profile', PROFILES) };
  if (on_approval != null) composition.on_approval = oneOf(on_approval, 'composition.on_approval', APPROVAL_POLICIES);
  if (on_disagreement != null) {
    composition.on_disagreement = oneOf(on_disagreement, 'composition.on_disagreement', CONFLICT_POLICIES);
  }
  if (onConflict != null) {
    composition.on_transform_conflict = oneOf(onConflict, 'composition.on_transform_conflict', CONFLICT_POLICIES);
  }
  return composition;
}

function projectSummary(value: unknown): VerdictSummary {
  const { index, decision, reason, name } = object(value, 'verdicts[]');
  const summary: VerdictSummary = {
    index: count(index, 'verdicts[].index'),
    decision: oneOf(decision, 'verdicts[].decision', DECISIONS),
  };
  if (reason != null) summary.reason = text(reason, 'verdicts[].reason');
  if (name != null) summary.name = text(name, 'verdicts[].name');
  return summary;
}

function projectTrace(value: unknown): TraceIds {
  const { trace_id, span_id } = object(value, 'trace');
  const trace: TraceIds = {};
  if (trace_id != null) trace.trace_id = text(trace_id, 'trace.trace_id');
  if (span_id != null) trace.span_id = text(span_id, 'trace.span_id');
  return trace;
}

function projectDeclaration(value: unknown): string {
  if (typeof value === 'string' && /^agent-hooks-declaration\/\d{1,16}\.\d{1,16}$/.test(value)) return value;
  throw new MalformedRecord('declaration', 'agent-hooks-declaration/MAJOR.MINOR');
}

const nullableText = (value: unknown, member: string): string | null => (value == null ? null : text(value, member));

/** Builds a new record from the members that the contract names, and shares no object with `value`. */
export function projectRecord(value: unknown): InterceptionRecord {
  const given = object(value, 'the record');
  const record: InterceptionRecord = {
    interception_point: oneOf(given.interception_point, 'interception_point', INTERCEPTION_POINTS),
    mode: oneOf(given.mode, 'mode', MODES),
    verdict: projectVerdict(given.verdict),
    input_identity: nullableText(given.input_identity, 'input_identity'),
    enforced_identity: nullableText(given.enforced_identity, 'enforced_identity'),
    identity_provider: nullableText(given.identity_provider, 'identity_provider'),
    session_id: text(given.session_id, 'session_id'),
    sequence: integer(given.sequence, 'sequence'),
    decided_by: given.decided_by == null ? null : count(given.decided_by, 'decided_by'),
    composition: projectComposition(given.composition),
    interceptors_registered: count(given.interceptors_registered, 'interceptors_registered'),
  };
  const { timestamp, trace, declaration, verdicts, fold_truncated, resolved_by } = given;
  if (timestamp != null) record.timestamp = withoutSalt(text(timestamp, 'timestamp'));
  if (trace != null) record.trace = projectTrace(trace);
  if (declaration != null) record.declaration = projectDeclaration(declaration);
  if (verdicts != null) record.verdicts = list(verdicts, 'verdicts', projectSummary);
  if (fold_truncated != null) {
    if (typeof fold_truncated !== 'boolean') throw new MalformedRecord('fold_truncated', 'true or false');
    record.fold_truncated = fold_truncated;
  }
  if (resolved_by != null) record.resolved_by = oneOf(resolved_by, 'resolved_by', RESOLUTIONS);
  return record;
}

/** Keeps the known facts that are strings. A bad fact never costs its record. */
export function projectFacts(value: unknown): Facts {
  const facts: Facts = {};
  if (!isObject(value)) return facts;
  for (const name of FACT_NAMES) {
    const fact = value[name];
    if (typeof fact === 'string') facts[name] = fact;
  }
  if (facts.claimed_id !== undefined && !isEntryId(facts.claimed_id)) delete facts.claimed_id;
  return facts;
}

const UTC_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?Z$/;

/** Neighbouring entries mostly have the same time, and checking one costs as much as projecting a record (measured). */
let lastUtcTime = new Date(0).toISOString();

function utcTime(value: unknown, member: string): string {
  if (value === lastUtcTime) return lastUtcTime;
  if (typeof value === 'string' && UTC_TIME.test(value) && !Number.isNaN(Date.parse(value))) {
    lastUtcTime = value;
    return value;
  }
  throw new MalformedRecord(member, 'a time in UTC, such as 2027-01-31T09:00:00.000Z');
}

/** Builds a new entry from one that a pipeline has made, and keeps its id and times. It shares no object with `value`. */
export function projectEntry(value: unknown): Entry {
  const { id, observed_at, record, facts, received_at, salted } = object(value, 'the entry');
  if (!isEntryId(id)) throw new MalformedRecord('id', '32 hex digits');
  const entry: Entry = {
    id,
    observed_at: utcTime(observed_at, 'observed_at'),
    record: projectRecord(record),
    facts: projectFacts(facts),
  };
  if (received_at != null) entry.received_at = utcTime(received_at, 'received_at');
  if (salted === true) entry.salted = true;
  return entry;
}
