/**
 * One run's hold on a session. The lease says when another run may take over. It does not make that safe: the fence in
 * schema.ts does, whatever the clocks say.
 */
import { randomUUID } from 'node:crypto';
import { codeOf, ignore } from '../../support/errors.js';
import { inUse, JournalInUse } from '../errors.js';
import type { RunEnding } from '../journal.js';
import type { Database } from './database.js';
import { TAKEN_OVER } from './schema.js';

const UNTIL = `clock_timestamp() + $3 * interval '1 millisecond'`;
const TAKE = `WITH before AS (SELECT status, waits_for FROM verdictlog_sessions WHERE session_id = $1)
INSERT INTO verdictlog_sessions AS s (session_id, status, holder, lease_until)
SELECT $1, 'unfinished', $2, ${UNTIL} WHERE verdictlog_durable()
ON CONFLICT (session_id) DO UPDATE SET status = 'unfinished', holder = $2, lease_until = ${UNTIL}, updated_at = now()
WHERE s.holder IS NULL OR s.holder = $2 OR s.lease_until < clock_timestamp()
RETURNING (SELECT status FROM before), (SELECT waits_for FROM before) AS "waitsFor"`;
const IS_MINE = 'session_id = $1 AND holder = $2';
const RENEW = `UPDATE verdictlog_sessions SET lease_until = ${UNTIL} WHERE ${IS_MINE}`;
const RELEASE = `UPDATE verdictlog_sessions
SET status = $3, waits_for = $4, holder = NULL, lease_until = NULL, updated_at = now() WHERE ${IS_MINE}`;
const DELETE = `WITH gone AS (DELETE FROM verdictlog_sessions WHERE ${IS_MINE} RETURNING session_id),
requests AS (DELETE FROM verdictlog_approvals WHERE session_id IN (TABLE gone))
DELETE FROM verdictlog_journal WHERE session_id IN (TABLE gone)`;
const UNIQUE_VIOLATION = '23505';

export interface LeaseTerms {
  place: string;
  sessionId: string;
  leaseMs: number;
}

export class Lease {
  /** How the last run left the session. Absent for a new one. */
  before: RunEnding | undefined;
  readonly #holder = randomUUID();
  readonly #lost = new AbortController();
  /** By this process's clock, which goes on while the process is paused. */
  #safeUntil = 0;
  #renewing: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly database: Database,
    private readonly terms: LeaseTerms,
  ) {}

  /** Rejects with `JournalInUse` while another run's lease lasts. */
  static async take(database: Database, terms: LeaseTerms): Promise<Lease> {
    const lease = new Lease(database, terms);
    const [before] = (await lease.#extend(TAKE)) as [RunEnding | { status: null }] | [];
    if (!before) throw inUse(terms);
    if (before.status !== null) lease.before = before;
    lease.#timer = setInterval(() => lease.#renew().catch(ignore), terms.leaseMs / 4).unref();
    return lease;
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Asks the database only if the lease may have run out, as after a pause. */
  confirm(): Promise<void> | void {
    if (this.#isSafe) return;
    // The first renewal may be one that was under way before the pause.
    return this.#renew().then(() => (this.#isSafe ? undefined : this.#renew()));
  }

  get #isSafe(): boolean {
    return performance.now() < this.#safeUntil;
  }

  append(number: number, line: string): Promise<void> {
    const values = [this.terms.sessionId, this.#holder, number, line];
    return this.database.write('CALL verdictlog_append($1, $2, $3, $4)', values).then(ignore, async (error) => {
      if (codeOf(error) === TAKEN_OVER) throw this.#lose();
      // An attempt whose answer was lost has stored it.
      if (codeOf(error) !== UNIQUE_VIOLATION || !(await this.#hasLine(number, line))) throw error;
    });
  }

  /** With no ending, the session is left as it was found, and a new one has failed. Never rejects: a lease that is not given back runs out. */
  async release(ending = this.before): Promise<void> {
    const { status, waitsFor } = ending ?? { status: 'failed', waitsFor: [] };
    clearInterval(this.#timer);
    await this.database.write(RELEASE, [this.terms.sessionId, this.#holder, status, waitsFor]).catch(ignore);
  }

  async deleteSession(): Promise<void> {
    clearInterval(this.#timer);
    await this.database.write(DELETE, [this.terms.sessionId, this.#holder]);
  }

  async #hasLine(number: number, line: string): Promise<boolean> {
    const sql = 'SELECT FROM verdictlog_journal WHERE session_id = $1 AND line = $2 AND entry = $3';
    return (await this.database.read(sql, [this.terms.sessionId, number, line])).length > 0;
  }

  #renew(): Promise<void> {
    this.#renewing ??= this.#extend(`${RENEW} RETURNING holder`)
      .then((rows) => {
        if (rows.length === 0) throw this.#lose();
      })
      .finally(() => {
        this.#renewing = undefined;
      });
    return this.#renewing;
  }

  /** Only half of the lease counts as safe here, which leaves an action time to begin. */
  async #extend(sql: string): Promise<unknown[]> {
    const { sessionId, leaseMs } = this.terms;
    const began = performance.now();
    const { rows } = await this.database.write(sql, [sessionId, this.#holder, leaseMs]);
    if (rows.length > 0) this.#safeUntil = began + leaseMs / 2;
    return rows;
  }

  #lose(): JournalInUse {
    clearInterval(this.#timer);
    this.#safeUntil = 0;
    this.#lost.abort(new JournalInUse(`${this.terms.place} has been taken over by another run`));
    return this.lost.reason;
  }
}
