export { PostgresApprovals } from './approvals.js';
export type { PostgresPool } from './database.js';
export { PostgresJournal, type PostgresJournalOptions } from './journal.js';
export { POSTGRES_SCHEMA } from './schema.js';
export type { SessionFilter, SessionListing, SessionStatus } from './sessions.js';
