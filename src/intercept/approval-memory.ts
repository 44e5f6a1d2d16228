import { cloneJson, type JsonObject } from '../record/json.js';
import { checkVerdict, permits } from './checked-verdict.js';
import { type ApprovalDesk, writtenOut } from './escalation.js';
import type { Verdict } from './verdict.js';

export interface Grant {
  verdict: Verdict;
  approver?: string;
}

/** Keeps granted approvals for one action, so that nobody is asked twice when a host tries it again after a crash. */
export interface ApprovalMemory {
  /** The question has the point, the tool or model, the target and the deny; nothing that changes between two tries. */
  recall(question: JsonObject): Grant | undefined;
  /** The action runs only after this has resolved. */
  remember(question: JsonObject, grant: Grant): Promise<void>;
}

/** Answers from the memory if it can. Otherwise it asks the resolver, and remembers a permit. */
export function deskWith(memory: ApprovalMemory): ApprovalDesk {
  return {
    async consult(escalation) {
      const granted = memory.recall(cloneJson(escalation.question));
      if (granted) return { verdict: checkVerdict(granted.verdict), approver: granted.approver };
      const consultation = await escalation.askResolver();
      const { verdict, approver } = consultation;
      if (permits(verdict))
        await memory.remember(cloneJson(escalation.question), { verdict: writtenOut(verdict), approver });
      return consultation;
    },
  };
}
