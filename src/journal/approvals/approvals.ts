import { z } from 'zod';
import { checkVerdict, isHostError, permits } from '../../intercept/checked-verdict.js';
import { writtenOut } from '../../intercept/escalation.js';
import { pointNamed } from '../../intercept/points.js';
import { replaceAt } from '../../intercept/transform-path.js';
import { allow, type Verdict } from '../../intercept/verdict.js';
import type { Json } from '../../record/json.js';
import { EXPIRED_REASON } from '../../record/outcome.js';
import { ConfigError, parseConfig } from '../../support/config.js';
import type { JournalError } from '../errors.js';
import { type JournalKey, Keyring } from '../keyring.js';
import {
  type Answer,
  answered,
  isOverdue,
  isRequestId,
  type PendingApproval,
  rejection,
  rowKeyOf,
  type StoredRequest,
} from './request.js';
import { RequestTable } from './request-table.js';
import type { ApprovalStore } from './store.js';

export interface ApprovalsOptions {
  /** Encrypts the requests, as `EncryptedJournal` does a journal. */
  keys?: readonly JournalKey[];
  /** Beside `keys`, also reads the requests that were made in clear. */
  acceptsClear?: boolean;
}

/** The request does not wait, so it takes no answer. Nothing has been changed. */
export class ApprovalNotPending extends Error {
  override readonly name = 'ApprovalNotPending';

  constructor(
    readonly id: string,
    readonly state: 'unknown' | 'settled' | 'expired',
    details: string,
  ) {
    super(`the approval ${id} ${details}`);
  }
}

const optionsSchema = z.strictObject({
  keys: z.custom<JournalKey[]>().optional(),
  acceptsClear: z.boolean().optional(),
});
const approverSchema = z.strictObject({ approver: z.string().min(1) });
const approveSchema = approverSchema.extend({ verdict: z.custom<Verdict>().optional() });
const rejectSchema = approverSchema.extend({ message: z.string().optional() });

/** Throws `ApprovalNotPending`. */
function checkWaiting(id: string, request: StoredRequest | undefined): asserts request is StoredRequest {
  if (!request) throw new ApprovalNotPending(id, 'unknown', 'is unknown');
  if (request.id !== id) throw new ApprovalNotPending(id, 'settled', 'is settled: a later request has taken its place');
  const { answer, isSpent, expiresAt } = request;
  if (isOverdue(request) || answer?.verdict.reason === EXPIRED_REASON)
    throw new ApprovalNotPending(id, 'expired', `expired at ${expiresAt}`);
  if (!answer && !isSpent) return;
  const outcome = answer?.verdict.decision === 'deny' ? 'rejected' : 'approved';
  const how = answer
    ? `it was ${outcome}${answer.approver ? ` by ${answer.approver}` : ''}`
    : 'its run has withdrawn it';
  throw new ApprovalNotPending(id, 'settled', `is settled: ${how}`);
}

/** Throws `ConfigError` if the verdict is a transform of something that the approver was not shown. */
function checkFits(verdict: Verdict, { context }: StoredRequest): void {
  const { replacement } = checkVerdict(verdict);
  if (!replacement || !context) return;
  const isThere = replaceAt(context.target as Json, replacement.steps, null) !== undefined;
  if (!isThere || !pointNamed(context.interception_point).allowsTransform)
    throw new ConfigError("approve.verdict: the transform's path leads to no value of the request that can be changed");
}

/** Pasted ids come with spaces. Other text than one word may be a payload, so it is not quoted. */
function checkedId(given: unknown): string {
  const id = String(given).trim().toLowerCase();
  if (isRequestId(id)) return id;
  throw new ApprovalNotPending(
    /^[\w-]{1,64}$/.test(id) ? id : '(not shown)',
    'unknown',
    'is unknown: an id has 32 hex digits',
  );
}

function pendingOf(stored: StoredRequest): PendingApproval {
  const { held: _held, heldIfRefused: _heldIfRefused, hasProof: _hasProof, ...request } = stored;
  return request;
}

/** The requests that runs wait for. Any process may list and answer them. A store's failure is a `JournalError`. */
export class Approvals {
  /** @internal The side of the runs that ask. */
  table: RequestTable;

  /** @internal */
  constructor(store: ApprovalStore, options: ApprovalsOptions = {}) {
    const { keys, acceptsClear } = parseConfig(optionsSchema, options, 'Approvals');
    this.table = new RequestTable(store, keys && new Keyring(keys, 'Approvals.keys'), acceptsClear);
  }

  /** Those that wait, oldest first. With `onError`, a request that cannot be read goes to it, and does not fail the list. */
  async list({ onError }: { onError?: (error: JournalError) => void } = {}): Promise<PendingApproval[]> {
    const requests = await this.table.unanswered((error) => {
      if (!onError) throw error;
      onError(error);
    });
    const waiting = requests.filter((request) => !request.answer && !request.isSpent && !isOverdue(request));
    return waiting.map(pendingOf).sort((a, b) => a.requestedAt.localeCompare(b.requestedAt));
  }

  /** Rejects with `ApprovalNotPending` unless it waits, as `approve` and `reject` do. */
  async get(given: string): Promise<PendingApproval> {
    const id = checkedId(given);
    const request = await this.table.read(rowKeyOf(id));
    checkWaiting(id, request);
    return pendingOf(request);
  }

  /** `verdict` may be a transform, such as a lower amount. Gives the request, whose run can now be resumed. */
  async approve(id: string, answer: z.input<typeof approveSchema>): Promise<PendingApproval> {
    const { approver, verdict = allow() } = parseConfig(approveSchema, answer, 'approve');
    const checked = checkVerdict(verdict);
    if (isHostError(checked.recorded)) throw new ConfigError(`approve.verdict: ${checked.recorded.message}`);
    if (!permits(checked)) throw new ConfigError('approve.verdict: give an allow or a transform');
    return this.#answer(id, { verdict: writtenOut(checked), approver });
  }

  /** `message` reaches the trail as it is written, so keep payloads out of it. */
  async reject(id: string, answer: z.input<typeof rejectSchema>): Promise<PendingApproval> {
    const { approver, message } = parseConfig(rejectSchema, answer, 'reject');
    return this.#answer(id, { verdict: rejection(message?.toWellFormed()), approver });
  }

  /** Removes what expired requests showed, and the requests that ended 90 days ago. A process that asks does so each hour. */
  tidy(): Promise<void> {
    return this.table.tidy();
  }

  /** @internal The same store, under these keys. */
  encryptedWith(keyring: Keyring, acceptsClear: boolean): Approvals {
    const encrypted = new Approvals(this.table.store);
    encrypted.table = new RequestTable(this.table.store, keyring, acceptsClear);
    return encrypted;
  }

  async #answer(given: string, answer: Answer): Promise<PendingApproval> {
    const id = checkedId(given);
    let asked!: PendingApproval;
    await this.table.change(rowKeyOf(id), (current) => {
      checkWaiting(id, current);
      asked = pendingOf(current);
      checkFits(answer.verdict, current);
      return answered(current, answer);
    });
    return asked;
  }
}
