/** Where `journal` and `approvals` find what they read: a JSONL journal or its folder, an SQLite database, or PostgreSQL. */
import { closeSync, existsSync, openSync, readSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join, resolve } from 'node:path';
import type { Approvals, ApprovalsOptions } from '../journal/approvals/approvals.js';
import { APPROVALS_FOLDER, FolderApprovals } from '../journal/approvals/folder.js';
import { SqliteApprovals } from '../journal/approvals/sqlite.js';
import type { Journal } from '../journal/journal.js';
import { JsonlJournal } from '../journal/jsonl.js';
import type { JournalKey } from '../journal/keyring.js';
import {
  PostgresApprovals,
  PostgresJournal,
  type PostgresPool,
  type SessionListing,
} from '../journal/postgres/index.js';
import { ALL_SESSIONS } from '../journal/postgres/sessions.js';
import { SqliteJournal, sessionsIn } from '../journal/sqlite.js';
import type { SqliteConnection } from '../journal/sqlite-connection.js';
import { ConfigError } from '../support/config.js';
import { codeOf } from '../support/errors.js';
import { Input } from './input.js';

export interface JournalSource {
  /** For messages. It has no password. */
  name: string;
  /** Every journal, or that of one session where the store can pick it. */
  journals(session: string | undefined): Promise<Journal[]>;
  /** Only PostgreSQL knows how each session stands. */
  sessions?(): Promise<SessionListing[]>;
  approvals(options: ApprovalsOptions): Approvals;
  close(): unknown;
}

const SQLITE_MAGIC = Buffer.from('SQLite format 3\0');
const CONNECT_MS = 10_000;

/** Each is ID=FILE. Throws `ConfigError`. */
export function keysFrom(pairs: string[] | undefined): JournalKey[] | undefined {
  return pairs?.map((pair) => {
    const [, keyId, keyFile] = /^([^=]+)=(.+)$/.exec(pair) ?? [];
    // What stands for the file may be the key itself, so it is not quoted.
    if (!keyId || !keyFile || !existsSync(keyFile))
      throw new ConfigError("--key: give ID=FILE, with the key's id and a file that has the key");
    return { keyId, keyFile };
  });
}

/** From the project in the working directory, or from beside this package. */
function loadDriver<Driver>(name: string): Driver | undefined {
  for (const from of [join(process.cwd(), '/'), import.meta.url]) {
    try {
      return createRequire(from)(name);
    } catch (error) {
      if (codeOf(error) !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  return undefined;
}

function isSqlite(path: string): boolean {
  const fd = openSync(path, 'r');
  const start = Buffer.alloc(SQLITE_MAGIC.length);
  readSync(fd, start);
  closeSync(fd);
  return start.equals(SQLITE_MAGIC);
}

type SqliteDriver = new (path: string, options: object) => SqliteConnection & { close(): unknown };

function sqliteSource(path: string, isReadOnly: boolean): JournalSource {
  const Better = loadDriver<SqliteDriver>('better-sqlite3');
  const Own = Better
    ? undefined
    : (process.getBuiltinModule('node:sqlite') as { DatabaseSync: SqliteDriver } | undefined)?.DatabaseSync;
  const database = Better ? new Better(path, { readonly: isReadOnly }) : Own && new Own(path, { readOnly: isReadOnly });
  if (!database)
    throw new ConfigError(`${path} is an SQLite database: install better-sqlite3 here, or use Node 22.13 or newer`);
  database.exec('PRAGMA busy_timeout = 5000');
  return {
    name: path,
    journals: async (session) =>
      (session === undefined ? sessionsIn(database) : [session]).map((id) => new SqliteJournal(database, id)),
    approvals: (options) => new SqliteApprovals(database, { ...options, adjustsFile: false }),
    close: () => database.close(),
  };
}

function postgresSource(address: string): JournalSource {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  // An "@" after the host means that a "/", "?" or "#" in the password has cut it short, and a part would show in messages.
  if (!url || (url.pathname + url.hash).includes('@') || (url.search.includes('@') && !url.username))
    throw new ConfigError('the address of PostgreSQL is no valid URL. Percent-encode its password, or set PGPASSWORD');
  const driver = loadDriver<{ Pool: new (options: object) => PostgresPool & { end(): Promise<void> } }>('pg');
  if (!driver) throw new ConfigError('PostgreSQL needs its driver: install the package pg here');
  const pool = new driver.Pool({ connectionString: address, connectionTimeoutMillis: CONNECT_MS });
  const sessions = (): Promise<SessionListing[]> => PostgresJournal.list(pool, ALL_SESSIONS);
  return {
    name: `${url.protocol}//${url.host}${url.pathname}`,
    async journals(session) {
      const ids = session === undefined ? (await sessions()).map(({ sessionId }) => sessionId) : [session];
      return ids.map((id) => new PostgresJournal(pool, id));
    },
    sessions,
    approvals: (options) => new PostgresApprovals(pool, options),
    close: () => pool.end(),
  };
}

function fileSource(path: string, isFolder: boolean): JournalSource {
  const isInside = !isFolder || basename(resolve(path)) === APPROVALS_FOLDER;
  return {
    name: path,
    async journals() {
      if (new Input(path).size === undefined) throw new ConfigError(`${path} is no regular file`);
      return [new JsonlJournal(path)];
    },
    approvals: (options) => new FolderApprovals(isInside ? join(path, '..') : path, options),
    close() {},
  };
}

/** Throws `ConfigError`. */
export function openJournalSource(source: string, isReadOnly: boolean): JournalSource {
  if (/^postgres(ql)?:\/\//i.test(source)) return postgresSource(source);
  if (/:\/\/|password\s*=/i.test(source))
    throw new ConfigError('give a path, or an address that starts with postgres://');
  const stats = statSync(source, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return fileSource(source, true);
  if (new Input(source).size === undefined) throw new ConfigError(`${source} is no regular file`);
  return isSqlite(source) ? sqliteSource(source, isReadOnly) : fileSource(source, false);
}
