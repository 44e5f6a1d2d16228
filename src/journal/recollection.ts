import {
  type ActionEntry,
  type ApprovalEntry,
  type DecisionEntry,
  type DenialEntry,
  decodeLines,
  type Header,
  type JournalEntry,
  type RefusalEntry,
  type RequestEntry,
  type RunEntry,
  START,
} from './format.js';

/** What the journal has of a step that has begun and not ended. */
export interface OpenStep {
  actions: Map<string, ActionEntry>;
  /** Oldest first, answered or not. */
  requests: RequestEntry[];
  /** Not yet spent, since the step has no result. */
  approvals: ApprovalEntry[];
  refusals: RefusalEntry[];
}

export const newOpenStep = (): OpenStep => ({ actions: new Map(), requests: [], approvals: [], refusals: [] });

export function addRefusal(step: OpenStep, refusal: RefusalEntry): void {
  step.refusals.push(refusal);
  step.approvals = step.approvals.filter(({ id }) => id !== refusal.id);
}

export function unansweredIn({ requests, approvals, refusals }: OpenStep): RequestEntry[] {
  const answered = new Set([...approvals, ...refusals].map(({ id }) => id));
  return requests.filter(({ id }) => !answered.has(id));
}

/** What a journal can recall. */
export class Recollection {
  readonly header: Header | undefined;
  readonly checksum: number;
  readonly runs: RunEntry[] = [];
  /** By position, as the next two are. */
  readonly decisions = new Map<string, DecisionEntry & { line: number }>();
  readonly denials = new Map<string, DenialEntry>();
  readonly openSteps = new Map<string, OpenStep>();
  /** The requests of the steps that the last run ended. It may have died before it removed what they hold. */
  lastClosed: string[] = [];

  /** Throws `JournalError`. */
  constructor(lines: readonly string[], place: string) {
    const { header, entries, checksum } = decodeLines(lines, place);
    this.header = header;
    this.checksum = checksum;
    for (const entry of entries) this.#add(entry);
  }

  #add(entry: JournalEntry & { line: number }): void {
    if (entry.type === 'run') {
      this.runs.push(entry);
      this.lastClosed = [];
      return;
    }
    const { position } = entry;
    if (entry.type === 'decision') this.decisions.set(position, entry);
    // Most steps are one decision and nothing else.
    if (entry.type === 'decision' && this.openSteps.size === 0) return;
    // Each run starts anew, so an approval of its start is spent at once.
    const endsStep =
      entry.type === 'decision' || entry.type === 'denial' || (entry.type === 'approval' && position === START);
    if (entry.type === 'denial') this.denials.set(position, entry);
    const known = this.openSteps.get(position);
    if (endsStep) {
      if (!known) return;
      for (const { id } of known.requests) this.lastClosed.push(id);
      this.openSteps.delete(position);
      return;
    }
    const step = known ?? newOpenStep();
    this.openSteps.set(position, step);
    if (entry.type === 'action') step.actions.set(entry.action, entry);
    else if (entry.type === 'request') step.requests.push(entry);
    else if (entry.type === 'approval') step.approvals.push(entry);
    else addRefusal(step, entry);
  }
}
