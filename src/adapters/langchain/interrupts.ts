/** LangGraph's interrupts. A task that is resumed runs again from its start, and each `interrupt()` in it then gives its answer. */
import { isDeepStrictEqual } from 'node:util';
import type { BaseMessage, ToolCall } from '@langchain/core/messages';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import { isObject } from '../../record/json.js';
import type { RequestTerms } from '../call-desk.js';

/** LangGraph pauses a run by throwing this. */
export const isInterrupt = (error: unknown): boolean => isObject(error) && error.is_bubble_up === true;

/** What LangGraph keeps of the interrupts of one task. It has no public way to tell whether a task is being resumed. */
export interface TaskState {
  /** The index of the last `interrupt()` so far. */
  interruptCounter: number;
  resume: unknown[];
  /** An answer that names no interrupt. Every task that is resumed gets it. */
  nullResume?: unknown;
  currentTaskInput?: unknown;
}

/** `undefined` where a run cannot be interrupted, since it has no checkpointer. */
export function currentTask(): TaskState | undefined {
  const configurable = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.configurable;
  return configurable?.__pregel_checkpointer ? configurable.__pregel_scratchpad : undefined;
}

export interface StoredCheckpoint {
  checkpoint: { channel_values: { messages?: BaseMessage[] } };
  pendingWrites?: [task: string, channel: string, value: unknown][];
}

/** The latest checkpoints of the graph that the current task belongs to, newest first. */
export function checkpointsOfTask(limit: number): AsyncIterable<StoredCheckpoint> | StoredCheckpoint[] {
  const configurable = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.configurable ?? {};
  const { __pregel_checkpointer: checkpointer, thread_id, checkpoint_ns: taskNamespace = '' } = configurable;
  // A task's namespace is its graph's, and then its own name.
  const checkpoint_ns = taskNamespace.split('|').slice(0, -1).join('|');
  return checkpointer?.list({ configurable: { thread_id, checkpoint_ns } }, { limit }) ?? [];
}

/** How many tasks of this step have stopped at an interrupt. Those that have gone on since count too. */
export async function countInterrupted(): Promise<number> {
  for await (const { pendingWrites = [] } of checkpointsOfTask(1))
    return new Set(pendingWrites.flatMap(([task, channel]) => (channel === '__interrupt__' ? task : []))).size;
  return 0;
}

export const hasAnswerLeft = (task: TaskState): boolean =>
  task.interruptCounter + 1 < task.resume.length || task.nullResume !== undefined;

/** A tool call that an interrupt shows to a person. Only our own have `approval`. */
export interface ShownAction {
  name: string;
  args: unknown;
  toolCallId?: string;
  approval?: RequestTerms;
}

export interface AskedCall {
  call: ToolCall;
  /** An earlier run has taken the person's approval. */
  wasApproved: boolean;
}

/** The calls in interrupts that have one of the two shapes of LangChain's human-in-the-loop middleware. */
export function actionsIn(interrupts: readonly { value?: unknown }[] = []): ShownAction[] {
  return interrupts.flatMap(({ value }) => {
    if (!isObject(value)) return [];
    if (value.type === 'tool_approval') return { name: value.name, args: value.args, toolCallId: value.tool_call_id };
    return Array.isArray(value.actionRequests) ? value.actionRequests : [];
  });
}

export const shows = (action: ShownAction, { id, name, args }: ToolCall): boolean =>
  action.name === name && (action.toolCallId ?? id) === id && isDeepStrictEqual(action.args, args);
