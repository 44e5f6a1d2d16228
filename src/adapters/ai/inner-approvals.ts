/**
 * The approvals of calls that a tool makes itself, as code mode does. Code mode asks the application's
 * `onApprovalRequired` where the guard cannot see, so the answer is read from what code mode does next.
 */
import type { ToolCall } from '../../intercept/context.js';
import { isObject } from '../../record/json.js';
import type { CallApproval } from '../call-desk.js';

const DENIED = 'CODE_MODE_TOOL_APPROVAL_DENIED';

export class InnerApprovals {
  /** The ids of the inner calls that have been asked about. */
  readonly #ids = new Set<string>();
  /** By their ids, those that need an approval and have not run. */
  readonly #waiting = new Map<string, ToolCall<unknown>>();

  add(id: string): void {
    this.#ids.add(id);
  }

  has(id: string): boolean {
    return this.#ids.has(id);
  }

  noteWait(call: ToolCall<unknown>): void {
    this.#waiting.set(call.id, call);
  }

  /** Code mode runs a call that needs an approval only once it has one. Nothing tells who gave it. */
  takeApproval(id: string): CallApproval | undefined {
    return this.#waiting.delete(id) ? { answer: true, isAutomatic: true } : undefined;
  }

  /** The call whose rejection has ended a script with this error. */
  takeRejected(error: unknown): ToolCall<unknown> | undefined {
    if (!isObject(error) || error.code !== DENIED || !isObject(error.details)) return undefined;
    const id = String(error.details.toolCallId);
    const call = this.#waiting.get(id);
    this.#waiting.delete(id);
    return call;
  }
}
