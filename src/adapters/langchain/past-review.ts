/**
 * `guardMiddleware` cannot wrap the human-in-the-loop middleware beside it, and no hook of its own runs while that asks. So a
 * resumed run reads from the thread's checkpoints what a person was asked, and records the answers.
 */
import { AIMessage, type BaseMessage, type ToolCall, ToolMessage } from '@langchain/core/messages';
import { isObject } from '../../record/json.js';
import { type AskedCall, actionsIn, checkpointsOfTask, type StoredCheckpoint, shows } from './interrupts.js';
import type { Invocation } from './invocations.js';

/** Each middleware's hook takes a checkpoint, so this is far more than lie between a model's response and its tools. */
const CHECKPOINTS_TO_READ = 50;

const lastResponse = (messages: BaseMessage[] = []): AIMessage | undefined => messages.findLast(AIMessage.isInstance);

function askedAt({ checkpoint, pendingWrites = [] }: StoredCheckpoint): AskedCall[] {
  const calls = new Set(lastResponse(checkpoint.channel_values.messages)?.tool_calls);
  return pendingWrites.flatMap(([task, channel, interrupts]) => {
    if (channel !== '__interrupt__') return [];
    const resumes = pendingWrites.find((write) => write[0] === task && write[1] === '__resume__')?.[2];
    const [answer] = [resumes].flat();
    const decisions: unknown[] = isObject(answer) && Array.isArray(answer.decisions) ? answer.decisions : [answer];
    return actionsIn([interrupts].flat() as { value?: unknown }[]).flatMap((action, index) => {
      const call = action.approval ? undefined : [...calls].find((each) => shows(action, each));
      const type = isObject(decisions[index]) && decisions[index].type;
      return call && calls.delete(call) ? { call, wasApproved: type === 'approve' || type === 'edit' } : [];
    });
  });
}

/** By their ids, the calls of the model's last response that the middleware has asked about. */
async function readAskedCalls(messages: BaseMessage[]): Promise<Map<string | undefined, AskedCall>> {
  const asked = new Map<string | undefined, AskedCall>();
  const response = lastResponse(messages);
  if (!response?.tool_calls?.length) return asked;
  for await (const stored of checkpointsOfTask(CHECKPOINTS_TO_READ)) {
    if (lastResponse(stored.checkpoint.channel_values.messages)?.id !== response.id) break;
    for (const each of askedAt(stored)) asked.set(each.call.id, each);
  }
  return asked;
}

function askedCallsOf(
  invocation: Invocation,
  messages: BaseMessage[] = [],
): Promise<Map<string | undefined, AskedCall>> {
  invocation.askedEarlier ??= readAskedCalls(messages);
  return invocation.askedEarlier;
}

/** A call that was asked about and now reaches its tool has been approved, perhaps with an edit. */
export async function notePastApproval(
  invocation: Invocation,
  call: ToolCall,
  messages?: BaseMessage[],
): Promise<void> {
  const asked = await askedCallsOf(invocation, messages);
  const original = asked.get(call.id)?.call;
  if (asked.delete(call.id))
    invocation.reviewed.set(call.id, { approvedArgs: call.args, approval: { asked: original, proof: {} } });
}

/** Before the model's next call. One that was asked about, and has a result although it reached no tool, was refused. */
export async function recordPastRefusals(
  invocation: Invocation,
  messages: BaseMessage[] = [],
  signal?: AbortSignal,
): Promise<void> {
  const asked = await askedCallsOf(invocation, messages);
  const responseId = lastResponse(messages)?.id;
  for (const [key, { call, wasApproved }] of asked) {
    asked.delete(key);
    const hasResult = messages.some((message) => ToolMessage.isInstance(message) && message.tool_call_id === call.id);
    const { id = '', name, args } = call;
    if (hasResult && !wasApproved)
      await invocation.run.judgeOnly({ id, name, args }, { signal, approval: { answer: false, responseId } });
  }
}
