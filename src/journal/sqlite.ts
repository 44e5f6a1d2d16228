import { hash } from 'node:crypto';
import { ConfigError } from '../support/config.js';
import { tryTransientLock } from '../support/locks.js';
import type { Approvals } from './approvals/approvals.js';
import { SqliteApprovals } from './approvals/sqlite.js';
import { inUse } from './errors.js';
import type { Journal, JournalWriter } from './journal.js';
import {
  column,
  fileOf,
  hasTable,
  prepareForWrites,
  refuseTransaction,
  type SqliteConnection,
  type SqliteOptions,
} from './sqlite-connection.js';

const TABLE = 'verdictlog_journal';
const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  session_id TEXT NOT NULL, line INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (session_id, line)
) WITHOUT ROWID`;

/** The sessions that are running on each database in memory, which has no file to lock. */
const running = new WeakMap<SqliteConnection, Set<string>>();

export function sessionsIn(connection: SqliteConnection): string[] {
  return hasTable(connection, TABLE)
    ? (column(connection, 'session_id', `SELECT DISTINCT session_id FROM ${TABLE}`) as string[])
    : [];
}

/** One session's rows in the table `verdictlog_journal`, on a connection that the caller opens and closes. */
export class SqliteJournal implements Journal {
  readonly place: string;
  #approvals: Approvals | undefined;

  constructor(
    private readonly connection: SqliteConnection,
    readonly sessionId: string,
    private readonly options: SqliteOptions = {},
  ) {
    if (typeof sessionId !== 'string' || sessionId === '')
      throw new ConfigError('SqliteJournal: give the id of its session');
    this.place = `the SQLite journal of session ${JSON.stringify(sessionId)}`;
  }

  get approvals(): Approvals {
    this.#approvals ??= new SqliteApprovals(this.connection, this.options);
    return this.#approvals;
  }

  async read(): Promise<string[]> {
    if (!hasTable(this.connection, TABLE)) return [];
    return column(
      this.connection,
      'entry',
      `SELECT entry FROM ${TABLE} WHERE session_id = ? ORDER BY line`,
      this.sessionId,
    ).map(String);
  }

  async open(): Promise<JournalWriter> {
    const { connection, sessionId } = this;
    const file = fileOf(connection);
    const unlock = file
      ? tryTransientLock(`${file}-${hash('sha256', sessionId).slice(0, 16)}.lock`)
      : this.#lockInMemory();
    if (!unlock) throw inUse(this);
    try {
      const lines = await this.read();
      let [count, insert]: [number, ReturnType<SqliteConnection['prepare']>?] = [lines.length];
      const append = (line: string): void => {
        refuseTransaction(connection);
        insert ??= this.#prepare();
        insert.run(sessionId, ++count, line);
      };
      return { lines, append, close: unlock };
    } catch (error) {
      unlock();
      throw error;
    }
  }

  #lockInMemory(): (() => void) | undefined {
    const sessions = running.get(this.connection) ?? new Set();
    if (sessions.has(this.sessionId)) return undefined;
    running.set(this.connection, sessions.add(this.sessionId));
    return () => sessions.delete(this.sessionId);
  }

  #prepare(): ReturnType<SqliteConnection['prepare']> {
    prepareForWrites(this.connection, CREATE, this.options);
    return this.connection.prepare(`INSERT INTO ${TABLE} VALUES (?, ?, ?)`);
  }
}
