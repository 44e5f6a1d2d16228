/** The SDK's own approvals: a run ends with its interruptions, and goes on from its state once they are approved or rejected. */
import { isDeepStrictEqual } from 'node:util';
import type { RunContext, RunToolApprovalItem } from '@openai/agents';
import type { ToolCall } from '../../intercept/context.js';
import { isObject, parseJson } from '../../record/json.js';
import type { CallApproval } from '../call-desk.js';
import type { GuardedRun } from '../guarded-run.js';
import { showCall } from '../tool-call-text.js';
import { type Item, qualifiedName } from './items.js';

type FunctionCall = Extract<Item, { type: 'function_call' }>;

/** The guard sees these run, and so uses their approval there. A computer acts under other arguments, and a hosted tool elsewhere. */
const SEEN_TO_RUN = new Set<unknown>(['function_call', 'shell_call', 'apply_patch_call']);

function callOf({ rawItem: raw, name = '' }: RunToolApprovalItem): ToolCall<unknown> {
  if (raw.type === 'function_call') return showCall(raw.callId, qualifiedName(raw), raw.arguments);
  if (raw.type === 'shell_call') return { id: raw.callId, name, args: raw.action };
  if (raw.type === 'apply_patch_call') return { id: raw.callId, name, args: raw.operation };
  if (raw.type === 'computer_call') return { id: raw.callId, name, args: { actions: raw.actions ?? [raw.action] } };
  return showCall(raw.providerData?.id ?? raw.id ?? '', name, raw.providerData?.arguments ?? raw.arguments ?? '');
}

/** The public method finds only the answers for function tools. */
function answerTo(item: RunToolApprovalItem, context: RunContext): boolean | undefined {
  const { rawItem: raw, agent, name = '' } = item;
  if (raw.type === 'function_call') {
    const approval = { toolName: Reflect.get(item, 'functionToolStateKey') ?? name, callId: raw.callId, agent };
    return context.isToolApproved(approval);
  }
  if (raw.type === 'hosted_tool_call') return Reflect.get(context, '_getHostedMcpApprovalStatus')?.call(context, item);
  return Reflect.get(context, '_resolveToolInvocationApproval').call(context, agent, name, raw);
}

/** The approvals of one run, with those of its inner agents. */
export class Interruptions {
  /** The function calls that the SDK is about to make, by their ids. */
  readonly #calls = new Map<string, FunctionCall>();
  /** The names of the tools that the latest response calls with arguments that are no JSON object. */
  readonly miscalled = new Set<string>();
  readonly #approved = new Set<ToolCall<unknown>>();
  /** By their ids, the agents of the calls whose wait is in the trail. */
  readonly #waiting = new Map<string, object>();
  #isResumed = false;

  constructor(
    private readonly run: GuardedRun,
    private readonly signal: AbortSignal | undefined,
  ) {}

  noteCalls(items: readonly Item[]): void {
    this.miscalled.clear();
    for (const item of items) {
      if (item.type !== 'function_call') continue;
      this.#calls.set(item.callId, item);
      if (!isObject(parseJson(item.arguments))) this.miscalled.add(item.name);
    }
  }

  /** The call as its tool will be invoked with it. */
  functionCall(id: string | undefined): ToolCall<unknown> | undefined {
    const item = this.#calls.get(id ?? '');
    return item && showCall(item.callId, qualifiedName(item), item.arguments);
  }

  /** What a tool's `needsApproval` tells the SDK. `isRequired` is what the application's own has said. */
  async isNeeded(call: ToolCall<unknown>, isRequired: boolean, agent: object): Promise<boolean> {
    const approval = { isRequired, isNew: !this.#waiting.has(call.id), isResumed: this.#waiting.has(call.id) };
    const mustWait = await this.run.mustWait(call, { signal: this.signal, approval });
    if (mustWait) this.#waiting.set(call.id, agent);
    else this.#waiting.delete(call.id);
    return mustWait;
  }

  /** Records a rejection now. An approval is checked and recorded when its tool runs. */
  async noteAnswer(item: RunToolApprovalItem, answer: boolean | undefined, context: RunContext): Promise<void> {
    const call = callOf(item);
    if (answer === undefined) return;
    this.#waiting.delete(call.id);
    if (answer && SEEN_TO_RUN.has(item.rawItem.type)) return void this.#approved.add(call);
    const mayRun = await this.run.judgeOnly(call, { signal: this.signal, approval: { answer } });
    if (answer && !mayRun) context.rejectTool(item);
  }

  async resume(interruptions: RunToolApprovalItem[], context: RunContext): Promise<void> {
    this.#isResumed = true;
    this.noteCalls(interruptions.map(({ rawItem }) => rawItem as Item));
    for (const item of interruptions) {
      this.#waiting.set(callOf(item).id, item.agent);
      await this.noteAnswer(item, answerTo(item, context), context);
    }
  }

  /** For a call that is about to run. A shell's action has no id, so it is found by its arguments, and given its id. */
  take<Args>(call: { id?: string; name: string; args: Args }): { id?: string; approval?: CallApproval } {
    for (const approved of this.#approved) {
      const isSame = call.id === undefined ? isDeepStrictEqual(approved.args, call.args) : approved.id === call.id;
      if (!isSame || approved.name !== call.name) continue;
      this.#approved.delete(approved);
      return { id: approved.id, approval: { answer: true } };
    }
    // It is too late to ask. But an agent that is a tool has kept its approval if it had to wait itself.
    return { approval: { cannotAsk: true, isResumed: this.#isResumed } };
  }

  waitsIn(agents: ReadonlySet<object>): boolean {
    return [...this.#waiting.values()].some((agent) => agents.has(agent));
  }

  /** At the end of a run, records the waits that the SDK has begun without asking the guard. */
  async recordWaits(interruptions: RunToolApprovalItem[]): Promise<void> {
    for (const call of interruptions.map(callOf))
      if (!this.#waiting.has(call.id))
        await this.run.judgeOnly(call, { signal: this.signal, approval: { isRequired: true } });
  }
}
