import type { Redact } from '../record/json.js';
import { ConfigError } from '../support/config.js';
import { journalError } from './errors.js';
import type { Journal } from './journal.js';
import { checkSessionId } from './ledger.js';
import { Recollection, unansweredIn } from './recollection.js';

export interface JournalExport {
  /** Absent, like `protocol`, if nothing has been recorded. */
  session?: string;
  protocol?: string;
  runs: { at: string; trace_id?: string }[];
  decisions: { position: string; from: string; to: string; message: string; labels?: string[]; payload?: unknown }[];
  /** The finished calls of steps that have not ended. Their results are not exported. */
  actions: { position: string; action: string }[];
  /** The requests whose answers no run has taken yet. */
  waiting: { position: string; id: string; expires: string }[];
  /** Rejected or expired, for good. */
  refusals: { position: string; id: string; reason?: string; approver?: string }[];
  /** Granted, and not yet spent. */
  approvals: { position: string; approver?: string }[];
  denials: { position: string; reason?: string }[];
}

/** What a journal can recall, with each payload as `redact` gives it. It works beside a running session. */
export async function exportJournal(journal: Journal, options: { redact: Redact }): Promise<JournalExport> {
  if (typeof options?.redact !== 'function') throw new ConfigError('exportJournal: give a `redact` function');
  const lines = await journal.read().catch((error) => Promise.reject(journalError(journal, 'read', error)));
  const { header, runs, decisions, openSteps, denials } = new Recollection(lines, journal.place);
  checkSessionId(journal, header?.session);
  const steps = [...openSteps.values()];
  const refusals = steps.flatMap((step) => step.refusals).filter(({ verdict }) => verdict);
  return {
    ...header,
    runs: runs.map(({ at, trace_id }) => ({ at, trace_id })),
    decisions: [...decisions.values()].map(({ position, from, to, message, labels, payload }) => {
      return { position, from, to, message, labels, payload: options.redact(payload, { message, from, to }) };
    }),
    actions: steps.flatMap((step) => [...step.actions.values()]).map(({ position, action }) => ({ position, action })),
    waiting: steps.flatMap(unansweredIn).map(({ position, id, expires }) => ({ position, id, expires })),
    refusals: refusals.map(({ position, id, verdict, approver }) => {
      return { position, id, reason: verdict?.reason as string | undefined, approver };
    }),
    approvals: steps.flatMap((step) => step.approvals).map(({ position, approver }) => ({ position, approver })),
    denials: [...denials.values()].map(({ position, reason }) => ({ position, reason })),
  };
}
