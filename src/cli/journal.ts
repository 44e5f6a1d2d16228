import { EncryptedJournal } from '../journal/encrypted.js';
import { exportJournal, type JournalExport } from '../journal/export.js';
import type { SessionStatus } from '../journal/postgres/index.js';
import { messageOf } from '../support/errors.js';
import { keysFrom, openJournalSource } from './journal-source.js';
import { counted, EXIT, printLines, say } from './output.js';

interface JournalOptions {
  session?: string;
  payloads?: boolean;
  format: string;
  key?: string[];
  acceptClear?: boolean;
}

const by = (approver: string | undefined): string => (approver ? ` by ${approver}` : '');

function describe(recalled: JournalExport & { status?: SessionStatus }): string[] {
  const { session, protocol, status, runs, decisions, actions, waiting, refusals, approvals, denials } = recalled;
  const width = decisions.reduce((widest, { position }) => Math.max(widest, position.length), 0);
  return [
    `Session ${session}, protocol ${protocol}${status ? `, ${status}` : ''}`,
    ...runs.map(({ at, trace_id }, index) => `Run ${index} began ${at}${trace_id ? `, trace ${trace_id}` : ''}`),
    `It can recall ${counted(decisions.length, 'decision')}${decisions.length > 0 ? ':' : '.'}`,
    ...decisions.map(({ position, from, to, message, payload }) =>
      `  ${position.padEnd(width)}  ${from} → ${to}  ${message} ${JSON.stringify(payload) ?? ''}`.trimEnd(),
    ),
    ...actions.map(({ position, action }) => `Step ${position} has finished its call ${action}.`),
    ...waiting.map(
      ({ position, id, expires }) => `Step ${position} has asked for the approval ${id}, until ${expires}.`,
    ),
    ...refusals.map(
      ({ position, id, reason, approver }) => `Step ${position} was refused ${id}${by(approver)} (${reason}).`,
    ),
    ...approvals.map(({ position, approver }) => `Step ${position} has an unspent approval${by(approver)}.`),
    ...denials.map(
      ({ position, reason }) =>
        `Step ${position} may not run again: its result was denied${reason ? ` (${reason})` : ''}.`,
    ),
  ];
}

export async function journal(given: string, options: JournalOptions): Promise<number> {
  const keys = keysFrom(options.key);
  const source = openJournalSource(given, true);
  const redact = (payload: unknown): unknown => (options.payloads ? payload : undefined);
  try {
    const statuses = new Map((await source.sessions?.())?.map(({ sessionId, status }) => [sessionId, status]));
    let shown = 0;
    let damaged = 0;
    for (const stored of await source.journals(options.session)) {
      const one = keys ? new EncryptedJournal(stored, { keys, acceptsClear: options.acceptClear }) : stored;
      const exported = await exportJournal(one, { redact }).catch((error) => {
        damaged++;
        say(messageOf(error));
      });
      if (exported?.session === undefined || (options.session ?? exported.session) !== exported.session) continue;
      const recalled = { ...exported, status: statuses.get(exported.session) };
      const gap = shown++ > 0 ? [''] : [];
      await printLines(options.format === 'jsonl' ? [JSON.stringify(recalled)] : [...gap, ...describe(recalled)]);
    }
    if (shown + damaged === 0)
      say(`${source.name} has no ${options.session === undefined ? 'session' : 'such session'}`);
    return shown === 0 || damaged > 0 ? EXIT.failed : EXIT.done;
  } finally {
    await source.close();
  }
}
