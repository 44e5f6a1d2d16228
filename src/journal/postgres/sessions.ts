import { z } from 'zod';
import { KEY_DIGITS } from '../approvals/request.js';
import type { Database } from './database.js';

const STATUSES = ['running', 'unfinished', 'waiting', 'failed', 'finished'] as const;
export type SessionStatus = (typeof STATUSES)[number];

export interface SessionListing {
  sessionId: string;
  status: SessionStatus;
  /** The ids of the approvals that it waits for. */
  waitsFor: string[];
  /** Whether a run would get further now: it is unfinished, or a request that it waits for is answered or has expired. */
  isReady: boolean;
  /** When its last run began or ended, in RFC 3339. */
  updatedAt: string;
}

export const filterSchema = z.strictObject({
  status: z
    .union([z.enum(STATUSES).transform((one) => [one]), z.array(z.enum(STATUSES))])
    .default(['unfinished', 'waiting']),
  /** Only those that are ready, or only those that are not. */
  ready: z.boolean().optional(),
  limit: z.union([z.int().positive(), z.custom<number>((value) => value === Infinity)]).default(1000),
});

export type SessionFilter = z.input<typeof filterSchema>;

/** A running session is stored as unfinished, since that is what it is when its replica dies. */
const LIST = `SELECT session_id AS "sessionId", shown.status, is_ready AS "isReady",
  CASE shown.status WHEN 'waiting' THEN waits_for ELSE '{}' END AS "waitsFor",
  to_char(updated_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS "updatedAt"
FROM verdictlog_sessions s,
LATERAL (SELECT CASE WHEN lease_until > now() THEN 'running' ELSE s.status END AS status) shown,
LATERAL (SELECT shown.status = 'unfinished' OR shown.status = 'waiting' AND EXISTS (
  SELECT FROM unnest(waits_for) id LEFT JOIN verdictlog_approvals ON key = left(id, ${KEY_DIGITS})
  WHERE coalesce(waits_until, 0) <= extract(epoch FROM now()) * 1000
) AS is_ready) readiness
WHERE s.status = ANY (array_replace($1::text[], 'running', 'unfinished')) AND shown.status = ANY ($1)
  AND ($2::boolean IS NULL OR is_ready = $2)
ORDER BY updated_at, session_id LIMIT $3`;

export function listSessions(
  database: Database,
  { status, ready, limit }: z.output<typeof filterSchema>,
): Promise<SessionListing[]> {
  return database.read(LIST, [status, ready ?? null, limit === Infinity ? null : limit]);
}

export const ALL_SESSIONS: SessionFilter = { status: [...STATUSES], limit: Infinity };
