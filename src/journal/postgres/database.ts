/** Every statement is a transaction of its own, with no state on its connection. So any pooler may stand in between. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigError } from '../../support/config.js';
import { TimedOut, within } from '../../support/deadline.js';
import { codeOf, ignore, isError, messageOf } from '../../support/errors.js';
import { POSTGRES_SCHEMA } from './schema.js';

/** What is used of a `Pool` of `pg`. */
export interface PostgresPool {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
  on?(event: 'error', listener: (error: Error) => void): unknown;
}

type Result = Awaited<ReturnType<PostgresPool['query']>>;

/** Long enough for a connection that the server has dropped, or for a quick restart. */
const RETRY_AFTER_MS = [20, 200, 800, 2000];
const TIMEOUT_MS = 30_000;
/** No such table, or no such function. */
const NO_SCHEMA = new Set<unknown>(['42P01', '42883']);

const listenedTo = new WeakSet<PostgresPool>();

/** Whether the server has refused the statement for good. Anything else is a fault of the connection, or passes. */
function isRefused(error: unknown): boolean {
  const isFromServer = typeof (error as { severity?: unknown } | undefined)?.severity === 'string';
  return isFromServer && !/^(08|40|53300|57P)/.test(codeOf(error) ?? '');
}

/** The driver's error has the row in its `detail` and the address in its `input`, and a data error quotes its value. */
function withoutContent(error: unknown): Error {
  const code = codeOf(error);
  const message = code?.startsWith('22') ? `the database refused a value, with the code ${code}` : messageOf(error);
  return Object.assign(new Error(message), { code });
}

export class Database {
  /** Throws `ConfigError`. */
  constructor(
    readonly pool: PostgresPool,
    name: string,
  ) {
    // A client may be inside the caller's transaction, where nothing is durable.
    if (typeof pool?.query !== 'function' || 'connectionParameters' in pool)
      throw new ConfigError(`${name}: give a Pool of pg, and not a Client or an address`);
    // With no listener, an idle connection that the server drops would end the process. The pool replaces it by itself.
    if (!listenedTo.has(pool)) pool.on?.('error', ignore);
    listenedTo.add(pool);
  }

  /** Makes no tables: where there are none, there are no rows. */
  async read<Row>(sql: string, values: unknown[] = []): Promise<Row[]> {
    try {
      return (await this.#run(sql, values, false)).rows as Row[];
    } catch (error) {
      if (NO_SCHEMA.has(codeOf(error))) return [];
      throw error;
    }
  }

  /** It is tried again after a passing fault, so it must be safe to repeat. */
  write(sql: string, values: unknown[]): Promise<Result> {
    return this.#run(sql, values, true);
  }

  #run(sql: string, values: unknown[] | undefined, makesSchema: boolean, attempt = 0): Promise<Result> {
    return within(this.pool.query(sql, values), TIMEOUT_MS).catch(async (error) => {
      if (makesSchema && NO_SCHEMA.has(codeOf(error))) {
        await this.#run(POSTGRES_SCHEMA, undefined, false);
        return this.#run(sql, values, false);
      }
      const waitMs = RETRY_AFTER_MS[attempt];
      if (waitMs === undefined || isRefused(error) || isError(error, TimedOut)) throw withoutContent(error);
      await sleep(waitMs);
      return this.#run(sql, values, makesSchema, attempt + 1);
    });
  }
}
