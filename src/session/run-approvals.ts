/**
 * A run's side of pending approvals. The journal says what was asked and what was answered, and is written first. The store
 * of approvals is where others answer, and holds the payloads for as long as a request needs them.
 */
import { hash } from 'node:crypto';
import canonicalize from 'canonicalize';
import type { Consultation } from '../intercept/approval.js';
import { hostError, isHostError } from '../intercept/checked-verdict.js';
import {
  type Escalation,
  isWaiting,
  type PausedEmission,
  withoutContent,
  writtenOut,
} from '../intercept/escalation.js';
import type { Verdict } from '../intercept/verdict.js';
import { MemoryApprovals } from '../journal/approvals/memory.js';
import {
  type Answer,
  consultationOf,
  newRequestId,
  requestOf,
  rowKeyOf,
  type StoredRequest,
} from '../journal/approvals/request.js';
import type { RequestTable } from '../journal/approvals/request-table.js';
import type { ApprovalEntry, RefusalEntry, RequestEntry } from '../journal/format.js';
import type { Journal } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import { addRefusal, newOpenStep, type OpenStep, unansweredIn } from '../journal/recollection.js';
import type { Json, JsonObject } from '../record/json.js';
import { TimedOut } from '../support/deadline.js';
import { ignore, isError } from '../support/errors.js';

/** How often a run that waits for its resolver looks whether someone else has answered. */
const POLL_MS = 1000;

/** What a suspended step needs, so that nobody is asked again for what it has got already. */
export interface HeldStep {
  /** Absent at a `pre_` point, where the policies judge the action anew. */
  paused?: PausedEmission;
  message?: string;
  labels: string[];
  hasActed: boolean;
  /** A model's invalid answers so far, each with its correction. */
  repairs?: Json[];
  /** Of the request that holds it. */
  id?: string;
}

/** Where in a run an approval is asked. */
export interface Occasion {
  position: string;
  /** Tells the calls of an agent's step apart. */
  action?: string;
  message?: string;
  hold?(paused: () => PausedEmission): HeldStep | undefined;
}

/** One emission's part in a step's requests. */
export interface Attempt {
  /** The request whose held emission it goes on from. */
  resumedId: string | undefined;
  /** The requests that it has taken answers from. */
  consulted: Set<string>;
}

/** For journals that have no approvals of their own. */
const inMemory = new WeakMap<Journal, MemoryApprovals>();

const hashOf = (asked: JsonObject, { message, action }: Occasion): string =>
  hash('sha256', canonicalize({ ...asked, message: message ?? null, action }) ?? '');

const isWithdrawn = ({ refusals }: OpenStep, id: string): boolean => refusals.some((it) => it.id === id && !it.verdict);

export class RunApprovals {
  readonly #steps: Map<string, OpenStep>;
  /** The approvals that this run has used. */
  readonly #used = new Set<ApprovalEntry | RefusalEntry>();

  constructor(private readonly ledger: Ledger) {
    this.#steps = ledger.recalled.openSteps;
  }

  get #table(): RequestTable {
    const { journal } = this.ledger;
    const approvals = journal.approvals ?? inMemory.get(journal) ?? new MemoryApprovals();
    if (!journal.approvals) inMemory.set(journal, approvals);
    return approvals.table;
  }

  hasRequests(position: string): boolean {
    return (this.#steps.get(position)?.requests.length ?? 0) > 0;
  }

  /** By action, what the latest request of each holds. */
  async held(position: string): Promise<Map<string | undefined, HeldStep>> {
    const held = new Map<string | undefined, HeldStep>();
    const step = this.#steps.get(position) ?? newOpenStep();
    for (const { id, action } of step.requests) {
      const stored = isWithdrawn(step, id) ? undefined : await this.#table.read(rowKeyOf(id));
      if (stored?.held) held.set(action, { ...(stored.held as HeldStep), id });
    }
    return held;
  }

  /** Removes what the step's requests hold, when its result is journaled or will never be. */
  async release(position: string): Promise<void> {
    const step = this.#steps.get(position);
    await this.#spend(step?.requests.map(({ id }) => id) ?? []);
  }

  /** Finishes what the last run may have left undone. */
  async releaseClosed(): Promise<void> {
    await this.#spend(this.ledger.recalled.lastClosed);
  }

  /** An approver's transform may be why the step has failed. It would fail again, so the next run asks anew. */
  async revokeTransforms(position: string): Promise<void> {
    const step = this.#steps.get(position) ?? newOpenStep();
    for (const { id, content, verdict } of step.approvals)
      if (id && verdict.transform) await this.#journal(step, { position, content, id });
  }

  /** The earlier requests about this action whose answers have not been used. They count even if no policy asks any more. */
  outstanding(subjects: JsonObject[], at: Occasion, { resumedId, consulted }: Attempt): RequestEntry[] {
    const step = this.#steps.get(at.position);
    if (!step?.requests.length) return [];
    const hashes = subjects.map((subject) => hashOf(subject, at));
    const isUsed = (id: string): boolean =>
      consulted.has(id) || step.approvals.some((it) => it.id === id && this.#used.has(it));
    return step.requests.filter(
      ({ id, subject }) => (id === resumedId || hashes.includes(subject)) && !isUsed(id) && !isWithdrawn(step, id),
    );
  }

  /**
   * The content hash under which to look for this escalation's answer. An earlier request about the action serves if it has
   * the same question, or the same policy and reason, or was refused. Otherwise this is the hash for a new request.
   */
  async #contentFor(escalation: Escalation, at: Occasion, step: OpenStep, attempt: Attempt): Promise<string> {
    const own = hashOf(escalation.question, at);
    const earlier = this.outstanding([escalation.subject], at, attempt);
    const { policy, reason } = escalation;
    const same =
      earlier.find(({ content }) => content === own) ??
      earlier.find((it) => it.policy === policy && it.reason === reason);
    if (same) return same.content;
    for (const { id, content } of earlier) {
      const isRefused =
        step.refusals.some((it) => it.id === id) || (await this.#table.settle(id))?.answer?.verdict.decision === 'deny';
      if (isRefused) return content;
    }
    return own;
  }

  /** Gives the answer, or `unresolved` while there is none. An answer is journaled before it is given. */
  async consult(
    escalation: Escalation,
    at: Occasion,
    attempt: Attempt,
    required?: RequestEntry,
  ): Promise<Consultation> {
    const step = this.#steps.get(at.position) ?? newOpenStep();
    this.#steps.set(at.position, step);
    const content = required?.content ?? (await this.#contentFor(escalation, at, step, attempt));
    const known = [...step.refusals, ...step.approvals].find(
      (entry) => entry.content === content && entry.verdict && !this.#used.has(entry),
    );
    if (known) {
      if (known.type === 'approval') this.#used.add(known);
      return consultationOf({ verdict: known.verdict as unknown as Verdict, approver: known.approver }, known.id);
    }

    const { id, held, answer: early } = await this.#ask(escalation, at, step, content);
    const asked = early ? undefined : await this.#askResolver(escalation, id);
    const isDecided = asked && !isHostError(asked.verdict.recorded);
    const own = isDecided ? { verdict: writtenOut(asked.verdict), approver: asked.approver } : undefined;
    const answer = early ?? (await this.#table.settle(id, own))?.answer;
    if (!answer) {
      const hasFailed = asked && !isWaiting(asked) && !isError(asked.thrown, TimedOut);
      return hasFailed ? asked : { verdict: hostError('approval_unresolved'), id };
    }
    const entry = await this.#journal(step, { position: at.position, content, id }, answer, answer !== own);
    if (entry.type === 'approval') this.#used.add(entry);
    if (!held) await this.#table.spend(id);
    return consultationOf(answer, id);
  }

  /** Gives the request for this content as the store has it: the one that waits, or a new one. */
  async #ask(escalation: Escalation, at: Occasion, step: OpenStep, content: string): Promise<StoredRequest> {
    const { position, action } = at;
    for (const open of unansweredIn(step).filter((request) => request.action === action)) {
      const stored = open.content === content ? await this.#store(escalation, at, open) : undefined;
      if (stored && !stored.isSpent) return stored;
      // The action is no longer the one that its approver is shown. An answer that has come is kept for that content.
      const answer = stored ? undefined : (await this.#table.settle(open.id))?.answer;
      await this.#journal(step, { position, content: open.content, id: open.id }, answer, true);
      await this.#table.spend(open.id);
    }
    const subject = hashOf(escalation.subject, at);
    const { policy, reason } = escalation;
    const about = { id: newRequestId(), content, subject, policy, reason, expires: escalation.expiry() };
    const entry: RequestEntry = { type: 'request', position, action, ...about };
    await this.ledger.append(entry);
    step.requests.push(entry);
    return this.#store(escalation, at, entry);
  }

  async #store(escalation: Escalation, at: Occasion, { id, expires }: RequestEntry): Promise<StoredRequest> {
    const held = at.hold?.(escalation.pause);
    const heldIfRefused = held?.paused ? { ...held, repairs: undefined, paused: withoutContent(held.paused) } : held;
    const stored = await this.#table.add({ ...requestOf(escalation, id, expires), held, heldIfRefused });
    return (await this.#table.withExpiryNoted(stored)) as StoredRequest;
  }

  /** Stops waiting for the resolver when the request is answered in the store, or expires. */
  async #askResolver(escalation: Escalation, id: string): Promise<Consultation | undefined> {
    if (!escalation.hasResolver) return undefined;
    const answered = new AbortController();
    const look = async (): Promise<void> => {
      if ((await this.#table.settle(id))?.answer) answered.abort();
    };
    const timer = setInterval(() => look().catch(ignore), POLL_MS);
    return escalation.askResolver(id, answered.signal).finally(() => clearInterval(timer));
  }

  /** With no answer, the request is withdrawn. A refusal that `stands` also holds in later runs; a resolver's own does not. */
  async #journal(
    step: OpenStep,
    about: { position: string; content: string; id: string },
    answer?: Answer,
    stands = false,
  ): Promise<ApprovalEntry | RefusalEntry> {
    const verdict = answer?.verdict as unknown as JsonObject;
    const approver = answer?.approver;
    const entry: ApprovalEntry | RefusalEntry =
      answer && answer.verdict.decision !== 'deny'
        ? { type: 'approval', ...about, verdict, approver }
        : { type: 'refusal', ...about, verdict: stands ? verdict : undefined, approver };
    await this.ledger.append(entry);
    if (entry.type === 'refusal') addRefusal(step, entry);
    else step.approvals.push(entry);
    return entry;
  }

  async #spend(ids: readonly string[]): Promise<void> {
    for (const id of ids) await this.#table.spend(id);
  }
}
