import { hash } from 'node:crypto';
import { chmodSync, existsSync } from 'node:fs';
import { ConfigError } from '../support/config.js';
import { tryTransientLock } from '../support/locks.js';
import { inUse, type Journal, type JournalWriter } from './journal.js';

/** What `better-sqlite3` and `node:sqlite` have in common. */
export interface SqliteConnection {
  exec(sql: string): unknown;
  prepare(sql: string): {
    run(...values: (string | number)[]): unknown;
    all(...values: (string | number)[]): unknown[];
  };
  readonly inTransaction?: boolean;
  readonly isTransaction?: boolean;
}

export interface SqliteJournalOptions {
  /** `false` leaves the database's journal mode and file permissions to the caller. */
  adjustsFile?: boolean;
}

const TABLE = 'verdictlog_journal';
const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  session_id TEXT NOT NULL, line INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (session_id, line)
) WITHOUT ROWID`;
const SYNCHRONOUS_FULL = 2;

/** The sessions that are running on each database in memory, which has no file to lock. */
const running = new WeakMap<SqliteConnection, Set<string>>();

function column(connection: SqliteConnection, name: string, sql: string, ...values: string[]): unknown[] {
  return connection
    .prepare(sql)
    .all(...values)
    .map((row) => (row as Record<string, unknown>)[name]);
}

const hasTable = (connection: SqliteConnection): boolean =>
  column(connection, 'name', 'SELECT name FROM sqlite_master WHERE name = ?', TABLE).length > 0;

export function sessionsIn(connection: SqliteConnection): string[] {
  return hasTable(connection)
    ? (column(connection, 'session_id', `SELECT DISTINCT session_id FROM ${TABLE}`) as string[])
    : [];
}

/** One session's rows in the table `verdictlog_journal`, on a connection that the caller opens and closes. */
export class SqliteJournal implements Journal {
  readonly place: string;

  constructor(
    private readonly connection: SqliteConnection,
    readonly sessionId: string,
    private readonly options: SqliteJournalOptions = {},
  ) {
    if (typeof sessionId !== 'string' || sessionId === '')
      throw new ConfigError('SqliteJournal: give the id of its session');
    this.place = `the SQLite journal of session ${JSON.stringify(sessionId)}`;
  }

  async read(): Promise<string[]> {
    if (!hasTable(this.connection)) return [];
    return column(
      this.connection,
      'entry',
      `SELECT entry FROM ${TABLE} WHERE session_id = ? ORDER BY line`,
      this.sessionId,
    ).map(String);
  }

  async open(): Promise<JournalWriter> {
    const { connection, sessionId } = this;
    const file = String(column(connection, 'file', 'PRAGMA database_list')[0] ?? '');
    const unlock = file
      ? tryTransientLock(`${file}-${hash('sha256', sessionId).slice(0, 16)}.lock`)
      : this.#lockInMemory();
    if (!unlock) throw inUse(this);
    try {
      const lines = await this.read();
      let [count, insert]: [number, ReturnType<SqliteConnection['prepare']>?] = [lines.length];
      const append = (line: string): void => {
        if (connection.inTransaction ?? connection.isTransaction) {
          throw new Error('its connection is in a transaction, so a decision would not be durable');
        }
        insert ??= this.#prepare(file);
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

  #prepare(file: string): ReturnType<SqliteConnection['prepare']> {
    const { connection } = this;
    const pragma = (name: string): unknown => column(connection, name, `PRAGMA ${name}`)[0];
    if (file && this.options.adjustsFile !== false) {
      for (const path of [file, `${file}-wal`, `${file}-shm`]) if (existsSync(path)) chmodSync(path, 0o600);
      // SQLite's default mode syncs several times a commit, and WAL once.
      if (pragma('journal_mode') === 'delete') connection.exec('PRAGMA journal_mode = WAL');
    }
    connection.exec(CREATE);
    // Under WAL, a driver's default may skip the sync of a commit.
    if (Number(pragma('synchronous')) < SYNCHRONOUS_FULL) connection.exec('PRAGMA synchronous = FULL');
    return connection.prepare(`INSERT INTO ${TABLE} VALUES (?, ?, ?)`);
  }
}
