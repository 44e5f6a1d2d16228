import { Approvals, type ApprovalsOptions } from '../approvals/approvals.js';
import type { ApprovalStore, Row } from '../approvals/store.js';
import { Database, type PostgresPool } from './database.js';

/** Each also succeeds if the row has the new text already. No two writes have the same text, so that was an earlier attempt. */
const INSERT = `INSERT INTO verdictlog_approvals AS a (key, entry, session_id, waits_until, kept_until)
SELECT $1, $2, $3, $4, $5 WHERE verdictlog_durable()
ON CONFLICT (key) DO UPDATE SET entry = $2 WHERE a.entry = $2`;
const UPDATE = `UPDATE verdictlog_approvals SET entry = $2, session_id = $3, waits_until = $4, kept_until = $5
WHERE key = $1 AND entry IN ($6, $2) AND verdictlog_durable()`;

class PostgresStore implements ApprovalStore {
  readonly place = 'the approvals in PostgreSQL';

  constructor(private readonly database: Database) {}

  get home(): object {
    return this.database.pool;
  }

  async read(key: string): Promise<string | undefined> {
    const [row] = await this.database.read<{ entry: string }>('SELECT entry FROM verdictlog_approvals WHERE key = $1', [
      key,
    ]);
    return row?.entry;
  }

  async replace(key: string, expected: string | undefined, row: Row): Promise<boolean> {
    const values = [key, row.text, row.session ?? null, row.waitsUntil ?? null, row.keptUntil];
    const written =
      expected === undefined ? this.database.write(INSERT, values) : this.database.write(UPDATE, [...values, expected]);
    return (await written).rowCount === 1;
  }

  unanswered(): Promise<{ key: string; text: string }[]> {
    return this.database.read('SELECT key, entry AS text FROM verdictlog_approvals WHERE waits_until IS NOT NULL');
  }

  async prune(now: number): Promise<void> {
    await this.database.write('DELETE FROM verdictlog_approvals WHERE kept_until < $1', [now]);
  }
}

/** The approvals of the journals in this database, and of any guard that is given them. */
export class PostgresApprovals extends Approvals {
  constructor(pool: PostgresPool, options?: ApprovalsOptions) {
    super(new PostgresStore(new Database(pool, 'PostgresApprovals')), options);
  }
}
