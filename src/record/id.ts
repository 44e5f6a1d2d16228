import { hash } from 'node:crypto';
import canonicalize from 'canonicalize';
import type { InterceptionRecord, RecordedVerdict, VerdictSummary, Warning } from './types.js';

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that JSON escapes
const ESCAPED = /["\\\u0000-\u001f]/;

const quote = (text: string | null): string =>
  text === null || ESCAPED.test(text) ? JSON.stringify(text) : `"${text}"`;
const member = (name: string, text: string | undefined): string => (text === undefined ? '' : name + quote(text));
const object = (members: string): string => `{${members.slice(1)}}`;

function warningJson({ message, reason }: Warning): string {
  return object(member(',"message":', message) + member(',"reason":', reason));
}

function summaryJson({ decision, index, name, reason }: VerdictSummary): string {
  return `{"decision":"${decision}","index":${index}${member(',"name":', name)}${member(',"reason":', reason)}}`;
}

function verdictJson(verdict: RecordedVerdict): string {
  let text = `{${verdict.approval ? '"approval":{},' : ''}"decision":"${verdict.decision}"`;
  if (verdict.evidence) text += `,"evidence":${canonicalize(verdict.evidence)}`;
  text += member(',"message":', verdict.message) + member(',"reason":', verdict.reason);
  if (verdict.result_labels) text += `,"result_labels":${JSON.stringify(verdict.result_labels)}`;
  if (verdict.transform) text += `,"transform":{"path":${quote(verdict.transform.path)}}`;
  if (verdict.warnings) text += `,"warnings":[${verdict.warnings.map(warningJson).join()}]`;
  return `${text}}`;
}

/**
 * The RFC 8785 form of a projected and truncated record. It runs for every record, so the members are
 * written in their known order; a property test holds the bytes to the `canonicalize` package.
 */
export function canonicalRecord(record: InterceptionRecord): string {
  const { composition, trace } = record;
  let text = '{"composition":{';
  if (composition.on_approval) text += `"on_approval":"${composition.on_approval}",`;
  if (composition.on_disagreement) text += `"on_disagreement":"${composition.on_disagreement}",`;
  if (composition.on_transform_conflict) text += `"on_transform_conflict":"${composition.on_transform_conflict}",`;
  text += `"profile":"${composition.profile}"},"decided_by":${record.decided_by}`;
  text += `${member(',"declaration":', record.declaration)},"enforced_identity":${quote(record.enforced_identity)}`;
  if (record.fold_truncated !== undefined) text += `,"fold_truncated":${record.fold_truncated}`;
  text += `,"identity_provider":${quote(record.identity_provider)},"input_identity":${quote(record.input_identity)}`;
  text += `,"interception_point":"${record.interception_point}"`;
  text += `,"interceptors_registered":${record.interceptors_registered},"mode":"${record.mode}"`;
  text += `${member(',"resolved_by":', record.resolved_by)},"sequence":${record.sequence}`;
  text += `,"session_id":${quote(record.session_id)}${member(',"timestamp":', record.timestamp)}`;
  if (trace)
    text += `,"trace":${object(member(',"span_id":', trace.span_id) + member(',"trace_id":', trace.trace_id))}`;
  text += `,"verdict":${verdictJson(record.verdict)}`;
  if (record.verdicts) text += `,"verdicts":[${record.verdicts.map(summaryJson).join()}]`;
  return `${text}}`;
}

/** The id of the entry whose record has this canonical form. */
export function entryId(canonical: string): string {
  return hash('sha256', canonical).slice(0, 32);
}

export const idOf = (record: InterceptionRecord): string => entryId(canonicalRecord(record));

export function isEntryId(value: unknown): value is string {
  return typeof value === 'string' && /^[0-9a-f]{32}$/.test(value);
}
