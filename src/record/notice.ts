import { hash } from 'node:crypto';
import { isObject } from './json.js';

export const NOTICE_KINDS = ['heartbeat', 'gap', 'conflict', 'dropped', 'refused'] as const;
export const COUNT_NAMES = [
  'accepted',
  'refused',
  'filtered',
  'dropped',
  'backlog',
  'failing_seconds',
  'gaps',
  'conflicts',
  'unjudged',
  'untold',
] as const;

export type Counts = Record<(typeof COUNT_NAMES)[number], number>;

/** What a pipeline says of itself. It holds ids, names and numbers, and no free text. */
export interface Notice {
  /** 32 hex digits. A duplicate has the same id. */
  id: string;
  observed_at: string;
  notice: (typeof NOTICE_KINDS)[number];
  pipeline: string;
  /** New at each start of a pipeline. */
  instance: string;
  /** How many records are missing, dropped or refused. */
  count?: number;
  /** The exporter that lost them, or whose destination refused them. */
  exporter?: string;
  session_id?: string;
  /** The first missing number, or the contested one. */
  sequence?: number;
  /** Of the entry after the gap, or of the second one under its number. */
  entry_id?: string;
  trace_id?: string;
  /** A heartbeat's, since the start of the instance. */
  counts?: Counts;
  /** The id that the next heartbeat will have. The last one, at a clean end, has none. */
  next_id?: string;
}

/** No entry's id begins so, but by a chance of one in 2^48. The last digit is the kind of notice. */
const idPrefix = (kind: Notice['notice']): string => `00000000000${NOTICE_KINDS.indexOf(kind)}`;

/** The same for the same parts. Where a SIEM overwrites events by id, a notice can replace only one of its own kind. */
export function noticeId(kind: Notice['notice'], ...parts: unknown[]): string {
  return (idPrefix(kind) + hash('sha256', parts.join(' '))).slice(0, 32);
}

/** A sender's notice, with ids of its kind. They change alike at every hop, so a heartbeat still has the id that the last one announced. */
export function withIdsOfItsKind(notice: Notice): Notice {
  const own = (id: string): string => (id.startsWith(idPrefix(notice.notice)) ? id : noticeId(notice.notice, id));
  return { ...notice, id: own(notice.id), ...(notice.next_id && { next_id: own(notice.next_id) }) };
}

/** Tells a notice from an entry or a record, before either is checked. */
export function isNotice(value: unknown): boolean {
  return isObject(value) && 'notice' in value && !('record' in value) && !('interception_point' in value);
}

/** For a reader that may not know of the session. The entry's id still leads there, for one that may. */
export const withoutPlace = ({ session_id: _, trace_id: __, ...notice }: Notice): Notice => notice;
