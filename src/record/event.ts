import { canonicalRecord } from './id.js';
import type { SpanAttributes } from './span.js';
import type { Entry } from './types.js';

/** The names of the span event that carries a record, and of its attributes. */
export const EVENT = {
  name: 'agent_hooks.interception',
  record: 'agent_hooks.record',
  facts: 'verdictlog.facts',
  id: 'verdictlog.id',
  observedAt: 'verdictlog.observed_at',
  salted: 'verdictlog.salted',
  copy: 'verdictlog.copy',
} as const;

/** The record as JSON, with flat attributes beside it to search by. */
export function eventAttributes(
  { record, facts, salted }: Pick<Entry, 'record' | 'facts' | 'salted'>,
  canonical: string = canonicalRecord(record),
): SpanAttributes {
  const attributes: SpanAttributes = {
    [EVENT.record]: canonical,
    'agent_hooks.interception_point': record.interception_point,
    'agent_hooks.decision': record.verdict.decision,
    'agent_hooks.mode': record.mode,
    'agent_hooks.session_id': record.session_id,
    'agent_hooks.sequence': record.sequence,
  };
  if (record.verdict.reason !== undefined) attributes['agent_hooks.reason'] = record.verdict.reason;
  attributes[EVENT.facts] = JSON.stringify(facts);
  if (salted) attributes[EVENT.salted] = true;
  return attributes;
}
