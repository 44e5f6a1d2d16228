/** What journals and approvals do alike on a caller's SQLite connection. */
import { chmodSync, existsSync } from 'node:fs';

/** What `better-sqlite3` and `node:sqlite` have in common. */
export interface SqliteConnection {
  exec(sql: string): unknown;
  prepare(sql: string): {
    run(...values: (string | number | null)[]): unknown;
    all(...values: (string | number | null)[]): unknown[];
  };
  readonly inTransaction?: boolean;
  readonly isTransaction?: boolean;
}

export interface SqliteOptions {
  /** `false` leaves the database's journal mode and file permissions to the caller. */
  adjustsFile?: boolean;
}

const SYNCHRONOUS_FULL = 2;

export function column(connection: SqliteConnection, name: string, sql: string, ...values: string[]): unknown[] {
  return connection
    .prepare(sql)
    .all(...values)
    .map((row) => (row as Record<string, unknown>)[name]);
}

export const hasTable = (connection: SqliteConnection, table: string): boolean =>
  column(connection, 'name', 'SELECT name FROM sqlite_master WHERE name = ?', table).length > 0;

/** Empty for a database in memory. */
export const fileOf = (connection: SqliteConnection): string =>
  String(column(connection, 'file', 'PRAGMA database_list')[0] ?? '');

export function refuseTransaction(connection: SqliteConnection): void {
  if (connection.inTransaction ?? connection.isTransaction)
    throw new Error('its connection is in a transaction, so a decision would not be durable');
}

/** Makes the files private and the commits durable, and runs the statements that create the table. */
export function prepareForWrites(connection: SqliteConnection, create: string, { adjustsFile }: SqliteOptions): void {
  const file = fileOf(connection);
  const pragma = (name: string): unknown => column(connection, name, `PRAGMA ${name}`)[0];
  if (file && adjustsFile !== false) {
    for (const path of [file, `${file}-wal`, `${file}-shm`]) if (existsSync(path)) chmodSync(path, 0o600);
    // SQLite's default mode syncs several times a commit, and WAL once.
    if (pragma('journal_mode') === 'delete') connection.exec('PRAGMA journal_mode = WAL');
  }
  connection.exec(create);
  // Under WAL, a driver's default may skip the sync of a commit.
  if (Number(pragma('synchronous')) < SYNCHRONOUS_FULL) connection.exec('PRAGMA synchronous = FULL');
}
