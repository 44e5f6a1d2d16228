import { cutText, MESSAGE_BYTES } from '../record/text.js';
import type { InterceptionRecord } from '../record/types.js';
import { messageOf } from '../support/errors.js';
import { printable } from '../support/printable.js';
import { isHostError } from './checked-verdict.js';

/** The verdict is a deny, so the action must not run. If an interceptor has thrown, that error is the `cause`. */
export class InterceptionBlocked extends Error {
  override readonly name: string = 'InterceptionBlocked';

  constructor(
    readonly record: InterceptionRecord,
    cause?: unknown,
  ) {
    const { reason = 'no reason given', message } = record.verdict;
    const why = message && isHostError(record.verdict) ? `${reason} (${message})` : cutText(reason, MESSAGE_BYTES);
    super(printable(`${record.interception_point} was denied: ${why}`), cause === undefined ? undefined : { cause });
  }
}

/** Nobody has answered yet, so the action must not run now. Run again when the requests with these ids are answered. */
export class ApprovalPending extends InterceptionBlocked {
  override readonly name = 'ApprovalPending';

  constructor(
    record: InterceptionRecord,
    readonly ids: readonly string[],
  ) {
    super(record);
    this.message = `the run waits for the approval of ${ids.join(', ')}`;
  }
}

/** Under `durable: true`, the sink failed or timed out, so the action must not run, whatever the verdict. */
export class AuditUnavailable extends Error {
  override readonly name = 'AuditUnavailable';

  constructor(
    readonly record: InterceptionRecord,
    cause: unknown,
  ) {
    super(`the record of ${record.interception_point} is not safe: ${messageOf(cause)}`, { cause });
  }
}
