import {
  column,
  hasTable,
  prepareForWrites,
  refuseTransaction,
  type SqliteConnection,
  type SqliteOptions,
} from '../sqlite-connection.js';
import { Approvals, type ApprovalsOptions } from './approvals.js';
import type { ApprovalStore, Row } from './store.js';

const TABLE = 'verdictlog_approvals';
const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  key TEXT PRIMARY KEY, entry TEXT NOT NULL, waits_until INTEGER, kept_until INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS ${TABLE}_waiting ON ${TABLE} (waits_until) WHERE waits_until IS NOT NULL`;
const INSERT = `INSERT OR IGNORE INTO ${TABLE} (entry, waits_until, kept_until, key) VALUES (?, ?, ?, ?)`;
const UPDATE = `UPDATE ${TABLE} SET entry = ?, waits_until = ?, kept_until = ? WHERE key = ? AND entry = ?`;

class SqliteStore implements ApprovalStore {
  readonly place = 'the SQLite approvals';
  #isPrepared = false;

  constructor(
    private readonly connection: SqliteConnection,
    private readonly options: SqliteOptions,
  ) {}

  get home(): object {
    return this.connection;
  }

  async read(key: string): Promise<string | undefined> {
    if (!hasTable(this.connection, TABLE)) return undefined;
    return column(this.connection, 'entry', `SELECT entry FROM ${TABLE} WHERE key = ?`, key)[0] as string | undefined;
  }

  async replace(key: string, expected: string | undefined, { text, waitsUntil, keptUntil }: Row): Promise<boolean> {
    const values = [text, waitsUntil ?? null, keptUntil, key];
    if (expected === undefined) return this.#write(INSERT, values) > 0;
    const isWritten = this.#write(UPDATE, [...values, expected]) > 0;
    if (isWritten) this.#emptyLog();
    return isWritten;
  }

  async unanswered(): Promise<{ key: string; text: string }[]> {
    if (!hasTable(this.connection, TABLE)) return [];
    const rows = this.connection.prepare(`SELECT key, entry AS text FROM ${TABLE} WHERE waits_until IS NOT NULL`).all();
    return rows as { key: string; text: string }[];
  }

  async prune(now: number): Promise<void> {
    this.#write(`DELETE FROM ${TABLE} WHERE kept_until < ?`, [now]);
  }

  /** The write-ahead log still has the row's earlier texts. This waits for no other connection, and may then do nothing. */
  #emptyLog(): void {
    const { connection } = this;
    const [timeoutMs] = column(connection, 'timeout', 'PRAGMA busy_timeout');
    try {
      connection.exec('PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)');
    } catch {
      // The change itself is durable, and a later one tries again.
    } finally {
      connection.exec(`PRAGMA busy_timeout = ${Number(timeoutMs)}`);
    }
  }

  /** Gives how many rows changed. */
  #write(sql: string, values: (string | number | null)[]): number {
    const { connection } = this;
    refuseTransaction(connection);
    if (!this.#isPrepared) {
      prepareForWrites(connection, CREATE, this.options);
      // Otherwise what a settled request held would stay in the file's free pages.
      connection.exec('PRAGMA secure_delete = ON');
      this.#isPrepared = true;
    }
    return Number((connection.prepare(sql).run(...values) as { changes: number | bigint }).changes);
  }
}

/** The approvals of the journals in this database, in its table `verdictlog_approvals`. */
export class SqliteApprovals extends Approvals {
  constructor(connection: SqliteConnection, { adjustsFile, ...options }: ApprovalsOptions & SqliteOptions = {}) {
    super(new SqliteStore(connection, { adjustsFile }), options);
  }
}
