import { z } from 'zod';
import { milliseconds, parseConfig } from '../../support/config.js';
import type { Approvals } from '../approvals/approvals.js';
import { JournalError, journalError } from '../errors.js';
import type { Journal, JournalWriter } from '../journal.js';
import { PostgresApprovals } from './approvals.js';
import { Database, type PostgresPool } from './database.js';
import { Lease } from './lease.js';
import { filterSchema, listSessions, type SessionFilter, type SessionListing } from './sessions.js';

/** An index of PostgreSQL takes about 2,700 bytes, and its text no NUL. */
const sessionIdSchema = z
  .string('give the id of its session')
  .min(1)
  .max(512)
  .refine((id) => id.isWellFormed() && !id.includes('\0'), 'must have no NUL and no lone surrogate');

const optionsSchema = z.strictObject({
  /** How long after a replica's last sign of life another may take its session over. */
  leaseMs: milliseconds.min(100).default(30_000),
});

export type PostgresJournalOptions = z.input<typeof optionsSchema>;

/** One session's rows in a database that replicas share, on a pool that the caller opens and ends. */
export class PostgresJournal implements Journal {
  readonly place: string;
  readonly leaseMs: number;
  readonly #pool: PostgresPool;
  readonly #database: Database;
  #approvals: Approvals | undefined;

  /** Throws `ConfigError`. */
  constructor(
    pool: PostgresPool,
    readonly sessionId: string,
    options: PostgresJournalOptions = {},
  ) {
    this.#pool = pool;
    this.#database = new Database(pool, 'PostgresJournal');
    parseConfig(sessionIdSchema, sessionId, 'PostgresJournal.sessionId');
    this.leaseMs = parseConfig(optionsSchema, options, 'PostgresJournal').leaseMs;
    this.place = `the PostgreSQL journal of session ${JSON.stringify(sessionId)}`;
  }

  /** By default those that are unfinished or waiting, the longest untouched first. */
  static async list(pool: PostgresPool, filter: SessionFilter = {}): Promise<SessionListing[]> {
    const name = 'PostgresJournal.list';
    return listSessions(new Database(pool, name), parseConfig(filterSchema, filter, name)).catch((error) => {
      throw journalError({ place: 'the sessions in PostgreSQL' }, 'list', error);
    });
  }

  get approvals(): Approvals {
    this.#approvals ??= new PostgresApprovals(this.#pool);
    return this.#approvals;
  }

  async read(): Promise<string[]> {
    const sql = 'SELECT entry FROM verdictlog_journal WHERE session_id = $1 ORDER BY line';
    return (await this.#database.read<{ entry: string }>(sql, [this.sessionId])).map(({ entry }) => entry);
  }

  async open(): Promise<JournalWriter> {
    const lease = await Lease.take(this.#database, this);
    try {
      const lines = await this.read();
      let count = lines.length;
      return {
        lines,
        lost: lease.lost,
        append: (line) => lease.append(++count, line),
        confirm: () => lease.confirm(),
        close: (ending) => lease.release(ending),
      };
    } catch (error) {
      await lease.release();
      throw error;
    }
  }

  /**
   * Removes the session's lines and its requests, and gives whether there was such a session. One that has not finished
   * needs `force`, and one that is running is refused with `JournalInUse`.
   */
  async delete({ force = false }: { force?: boolean } = {}): Promise<boolean> {
    try {
      const lease = await Lease.take(this.#database, this);
      const { before } = lease;
      if (before && before.status !== 'finished' && !force) {
        await lease.release();
        throw new JournalError(`${this.place} has the status ${before.status}, so deleting it needs force: true`);
      }
      await lease.deleteSession();
      return before !== undefined;
    } catch (error) {
      throw journalError(this, 'delete', error);
    }
  }
}
