import type { Approvals } from '../journal/approvals/approvals.js';
import { type PendingApproval, withoutPayloads } from '../journal/approvals/request.js';
import { ConfigError } from '../support/config.js';
import { keysFrom, openJournalSource } from './journal-source.js';
import { EXIT, printLines, say } from './output.js';

interface CommandOptions {
  approve?: string;
  reject?: string;
  approver?: string;
  message?: string;
  session?: string;
  payloads?: boolean;
  format: string;
  key?: string[];
  acceptClear?: boolean;
}

function describe(request: PendingApproval): string[] {
  const { id, session, point, tool, reason, requestedAt, expiresAt, context } = request;
  const facts = (['tenant', 'actor', 'conversation'] as const).flatMap((name) =>
    request[name] ? `, ${name} ${request[name]}` : [],
  );
  return [
    `${id}  ${tool ?? ''}${tool ? ' at ' : ''}${point}${reason ? `: ${reason}` : ''}`,
    `  session ${session}${facts.join('')}`,
    `  asked ${requestedAt}, expires ${expiresAt}`,
    ...(context ? [`  ${JSON.stringify(context.target)}`] : []),
  ];
}

async function list(approvals: Approvals, { session, payloads, format }: CommandOptions): Promise<number> {
  let unreadable = 0;
  const all = await approvals.list({
    onError(error) {
      unreadable++;
      say(error.message);
    },
  });
  const chosen = all.filter((request) => (session ?? request.session) === request.session);
  const shown = payloads ? chosen : chosen.map(withoutPayloads);
  if (format === 'jsonl') await printLines(shown.map((request) => JSON.stringify(request)));
  else await printLines(shown.length + unreadable > 0 ? shown.flatMap(describe) : ['No approval waits.']);
  return unreadable > 0 ? EXIT.failed : EXIT.done;
}

async function answer(
  approvals: Approvals,
  { approve, reject, approver = '', message }: CommandOptions,
): Promise<number> {
  const { id, session } = await (approve === undefined
    ? approvals.reject(reject as string, { approver, message })
    : approvals.approve(approve, { approver }));
  await printLines([
    `${approve === undefined ? 'Rejected' : 'Approved'} ${id}. Session ${session} can now be resumed.`,
  ]);
  return EXIT.done;
}

export async function approvals(given: string, options: CommandOptions): Promise<number> {
  const { approve, reject, approver, message } = options;
  const isAnswer = (approve ?? reject) !== undefined;
  if (approve !== undefined && reject !== undefined) throw new ConfigError('give one of --approve and --reject');
  if (isAnswer && !approver) throw new ConfigError('say who decides, with --approver');
  if (!isAnswer && approver !== undefined) throw new ConfigError('--approver goes with --approve or --reject');
  if (message !== undefined && reject === undefined) throw new ConfigError('--message goes with --reject');
  const keys = keysFrom(options.key);
  const source = openJournalSource(given, !isAnswer);
  try {
    const store = source.approvals({ keys, acceptsClear: options.acceptClear });
    return await (isAnswer ? answer(store, options) : list(store, options));
  } finally {
    await source.close();
  }
}
