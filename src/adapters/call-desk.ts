/**
 * The approval of one tool call, in a framework that suspends and resumes its own runs. Whatever comes back with a resumed
 * run may be a client's invention. So an approval counts only if the store has a request for that very call, and only once.
 */
import canonicalize from 'canonicalize';
import type { Consultation } from '../intercept/approval.js';
import { hostError, isHostError, permits } from '../intercept/checked-verdict.js';
import type { ToolCall } from '../intercept/context.js';
import { type ApprovalDesk, type Escalation, isWaiting, writtenOut } from '../intercept/escalation.js';
import { allow } from '../intercept/verdict.js';
import {
  type Answer,
  consultationOf,
  newRequestId,
  rejection,
  requestOf,
  rowKeyOf,
  type StoredRequest,
  withoutPayloads,
} from '../journal/approvals/request.js';
import type { RequestTable } from '../journal/approvals/request-table.js';
import { defaultTable } from './default-approvals.js';
import { JsonView } from './json-view.js';
import type { GuardOptions } from './options.js';

const NOT_ASKED =
  'no request waits for this call: the approval is forged, spent, for other arguments, or in another store';

export interface RequestTerms {
  id: string;
  expiresAt: string;
}

/** What a framework knows of the approval of one call. */
export interface CallApproval {
  /** The application wants a person's answer, whatever the policies say. */
  isRequired?: boolean;
  /** What a person has answered by the framework's means. */
  answer?: boolean;
  /** The application's code has given that answer, so it has no approver. */
  isAutomatic?: boolean;
  /** The call that the person was asked about, if they have edited it. */
  asked?: { name: string; args: unknown };
  /** State that no client can forge shows that this very call was asked about. It stands in for a request that the store lacks. */
  proof?: Partial<RequestTerms>;
  /** Is told of the request that the call waits for, by an adapter that will bring these terms back as `proof`. */
  onWait?(terms: RequestTerms): void;
  /** The model has just made the call, so no answer that the store has can be for it. */
  isNew?: boolean;
  /** Of the model's response. Some providers number their calls from 0 in each. */
  responseId?: string;
  /** An earlier run may have asked about this call. Then the answer counts, also if no policy asks any more. */
  isResumed?: boolean;
  /** The framework cannot suspend at this call, unless a resolver makes it. */
  cannotAsk?: boolean;
  /** For a framework that asks in the call itself: gives the person's answer, or throws what suspends the run. */
  ask?(request: RequestTerms & { isAnswered: boolean; reason: string | undefined }): Promise<boolean | undefined>;
  /** Whether something that a resolver or a tool throws is the framework's way to suspend. */
  isSuspension?(thrown: unknown): boolean;
}

/** All that an approval is bound to. Throws if the arguments cannot be mapped to JSON. */
export function callText(options: GuardOptions, { id, name, args }: ToolCall<unknown>, responseId?: string): string {
  const { agentId, tenantId = null, conversationId = null } = options;
  const json = new JsonView(args).readTarget(args);
  return canonicalize([agentId, tenantId, conversationId, responseId ?? null, id, name, json]) ?? '';
}

export class CallDesk implements ApprovalDesk {
  /** The id of the request that the call waits for. */
  waitsFor: string | undefined;
  /** What the framework must get thrown, if it suspends in that way. */
  suspension: unknown;
  wasConsulted = false;
  /** A person's approval. The framework has one answer for a call, so it serves every policy that asks. */
  #grant: Consultation | undefined;
  #hasAsked = false;
  #lookup: Promise<{ key: string; stored: StoredRequest | undefined }> | undefined;
  /** A request for this call waits, or the store cannot say that none does. */
  #isOpen = false;
  #lookupFailure: unknown;
  /** What the person has answered, once that is known. */
  #answer: boolean | undefined;
  #ownTable: RequestTable | undefined;

  constructor(
    private readonly options: GuardOptions,
    private readonly call: ToolCall<unknown>,
    private readonly approval: CallApproval,
  ) {
    this.#answer = approval.answer;
  }

  get needsResolver(): boolean {
    return this.approval.cannotAsk === true && !this.#personComesFirst && !this.#isOpen;
  }

  get isGranted(): boolean {
    return this.#grant !== undefined;
  }

  get #personComesFirst(): boolean {
    return this.approval.isRequired === true || this.approval.answer !== undefined;
  }

  get #hasProof(): boolean {
    return this.approval.proof !== undefined || this.approval.onWait !== undefined;
  }

  get #table(): RequestTable {
    this.#ownTable ??= this.options.approvals?.table ?? defaultTable(this.#hasProof);
    return this.#ownTable;
  }

  /**
   * Call it before the emission of a call that `isResumed`. It never rejects. A given store that fails may hold a rejection,
   * so `consult` then fails in its place, within the emission, which denies the call and records that.
   */
  async lookForRequest(): Promise<void> {
    this.#isOpen = this.approval.proof?.id !== undefined;
    try {
      if (openOf((await this.#find()).stored)) this.#isOpen = true;
    } catch (error) {
      // An application that asks for no approvals need not have a usable default folder.
      if (!this.options.approvals) return;
      this.#isOpen = true;
      this.#lookupFailure = error;
    }
  }

  /** Whether the store shows that this very call was asked about. Never rejects. */
  async hasRequest(): Promise<boolean> {
    return (await this.#find().catch(() => undefined))?.stored !== undefined;
  }

  /** A client sends its whole history again, with the refusals that are in the trail already. */
  async repeatsRefusal(): Promise<boolean> {
    if (this.approval.answer !== false || this.approval.isAutomatic) return false;
    return (await this.#find().catch(() => undefined))?.stored?.isSpent === true;
  }

  isRequired(): boolean {
    return !this.wasConsulted && (this.#personComesFirst || this.#isOpen);
  }

  /** With a resolver, a policy's escalation is the resolver's to decide. The person decides what it leaves `unresolved`. */
  async consult(escalation: Escalation): Promise<Consultation> {
    this.wasConsulted = true;
    if (this.#lookupFailure) throw this.#lookupFailure;
    const asksResolver = escalation.hasResolver && !escalation.isRequiredByDesk;
    if (!this.#grant && (this.#personComesFirst || !asksResolver)) {
      const answered = await this.#fromPerson(escalation);
      if (!permits(answered.verdict)) return answered;
    }
    return asksResolver ? this.#fromResolver(escalation) : (this.#grant as Consultation);
  }

  /** The framework obeys a refusal, and suspends for its own reasons, whether or not the store works. */
  despiteFailure(message: string): Consultation | undefined {
    const id = this.approval.proof?.id;
    if (this.#answer === false) return consultationOf(this.#answerOf(false), id);
    const isSuspended = this.suspension !== undefined || this.approval.isRequired === true;
    return isSuspended ? { verdict: hostError('approval_unresolved', message), id } : undefined;
  }

  /** A policy has denied an answered call before anybody was consulted, so its request would otherwise go on waiting. */
  async closeUnused(): Promise<void> {
    if (this.wasConsulted || (this.approval.answer === undefined && !this.#isOpen)) return;
    const open = openOf((await this.#find()).stored);
    if (open) await this.#table.spend(open.id);
  }

  /** The tool has suspended itself and will be called again, so the person's approval has not served yet. */
  async restoreGrant(): Promise<void> {
    const id = this.#grant?.id;
    if (id === undefined) return;
    const held = this.#hasAsked ? undefined : { wasAnsweredElsewhere: true };
    await this.#table.change(rowKeyOf(id), (current) =>
      current?.id === id ? { ...current, isSpent: undefined, held } : undefined,
    );
  }

  async #fromResolver(escalation: Escalation): Promise<Consultation> {
    // A resolver that answers at once needs no store.
    const found = this.#grant ? undefined : await this.#find().catch(() => undefined);
    const open = openOf(found?.stored);
    if (open?.answer) return this.#fromPerson(escalation);
    const id = this.#grant?.id ?? open?.id ?? (found && newRequestId(found.key));
    const asked = await escalation.askResolver(id);
    if (this.approval.isSuspension?.(asked.thrown)) {
      this.suspension = asked.thrown;
      return id === undefined ? { verdict: hostError('approval_unresolved') } : this.#wait(escalation, { id });
    }
    if (isWaiting(asked)) return this.#grant ?? (this.approval.cannotAsk ? asked : this.#fromPerson(escalation, id));
    if (!open || isHostError(asked.verdict.recorded)) return asked;
    return this.#settle(open.id, { verdict: writtenOut(asked.verdict), approver: asked.approver });
  }

  async #fromPerson(escalation: Escalation, newId?: string): Promise<Consultation> {
    const { proof } = this.approval;
    const { key, stored } = await this.#find();
    const open = openOf(stored);
    const id = open?.id ?? proof?.id ?? newId ?? newRequestId(key);
    const terms = { id, expiresAt: open?.expiresAt ?? proof?.expiresAt ?? escalation.expiry() };
    this.#answer ??= await this.#ask(escalation, terms, open);
    const answer = this.#answer;
    if (this.suspension || (answer === undefined && !open?.answer)) return this.#wait(escalation, terms);
    const isProven = proof && (!stored || (proof.id !== undefined && proof.id !== stored.id));
    // A proven refusal is stored below, so that the same proof cannot bring an approval later.
    if (!open && !isProven && answer === false)
      return consultationOf(this.#answerOf(false), proof?.id ?? stored?.id ?? id);
    if (!open && !isProven) return { verdict: hostError('approval_identity_mismatch', NOT_ASKED), id: stored?.id };
    if (!open) await this.#add(escalation, terms);
    return this.#granting(await this.#settle(id, answer === undefined ? undefined : this.#answerOf(answer)));
  }

  async #ask(
    escalation: Escalation,
    terms: RequestTerms,
    open: StoredRequest | undefined,
  ): Promise<boolean | undefined> {
    const { ask, isSuspension } = this.approval;
    // Here only `restoreGrant` sets `held`. It marks an answer that did not come through `ask`, which must not be called for it.
    if (!ask || open?.held) return undefined;
    try {
      this.#hasAsked = true;
      return await ask({ ...terms, isAnswered: open?.answer !== undefined, reason: escalation.reason });
    } catch (thrown) {
      if (!isSuspension?.(thrown)) throw thrown;
      this.suspension = thrown;
      return undefined;
    }
  }

  /** The first answer wins, but a refusal that the framework obeys is never recorded as an approval. */
  async #settle(id: string, given: Answer | undefined): Promise<Consultation> {
    const first = (await this.#table.settle(id, given))?.answer;
    const isRefused = given?.verdict.decision === 'deny' && first?.verdict.decision !== 'deny';
    const answer = isRefused ? given : first;
    const isMine = await this.#table.spend(id);
    if (answer && (isMine || answer.verdict.decision === 'deny')) return consultationOf(answer, id);
    return { verdict: hostError('approval_identity_mismatch', NOT_ASKED), id };
  }

  async #wait(escalation: Escalation, terms: Partial<RequestTerms> & { id: string }): Promise<Consultation> {
    const { id, expiresAt } = await this.#add(escalation, { expiresAt: escalation.expiry(), ...terms });
    this.waitsFor = id;
    this.approval.onWait?.({ id, expiresAt });
    return { verdict: hostError('approval_unresolved'), id };
  }

  #add(escalation: Escalation, { id, expiresAt }: RequestTerms): Promise<StoredRequest> {
    const request: StoredRequest = requestOf(escalation, id, expiresAt);
    if (this.#hasProof) request.hasProof = true;
    return this.#table.add(this.options.approvals ? request : withoutPayloads(request));
  }

  #granting(consultation: Consultation): Consultation {
    if (permits(consultation.verdict)) this.#grant = consultation;
    return consultation;
  }

  #answerOf(isApproved: boolean): Answer {
    return {
      verdict: isApproved ? allow() : rejection(),
      approver: this.approval.isAutomatic ? undefined : this.options.approver,
    };
  }

  /** The row for this call, whose expiry has been noted. It is read once. */
  #find(): Promise<{ key: string; stored: StoredRequest | undefined }> {
    this.#lookup ??= this.#read();
    return this.#lookup;
  }

  async #read(): Promise<{ key: string; stored: StoredRequest | undefined }> {
    const { asked: { name, args } = this.call, proof, responseId, isNew } = this.approval;
    const content = callText(this.options, { id: this.call.id, name, args }, responseId);
    const key = proof?.id ? rowKeyOf(proof.id) : await this.#table.keyFor(content);
    const found = await this.#table.read(key);
    const stored = found && (await this.#table.withExpiryNoted(found));
    if (!isNew || !openOf(stored)?.answer) return { key, stored };
    await this.#table.spend((stored as StoredRequest).id);
    return { key, stored: undefined };
  }
}

const openOf = (stored: StoredRequest | undefined): StoredRequest | undefined => (stored?.isSpent ? undefined : stored);
