/** The input is judged before the SDK has it, so a session stores what has passed. */
import type { RunState } from '@openai/agents';
import { type GuardedRun, newMessages } from '../guarded-run.js';
import { guardWaitingCalls } from './agents.js';
import { type Item, isMessage, showContent, showItem, withContent } from './items.js';
import type { AnyAgent } from './tools.js';

export type Input = string | Item[] | RunState<unknown, AnyAgent>;

/** Judges the user's messages among `judged`, and gives all the items as they have passed. */
async function permittedItems(run: GuardedRun, items: Item[], judged: Item[], signal?: AbortSignal): Promise<Item[]> {
  const replaced = new Map<Item, Item>();
  for (const item of judged) {
    if (!isMessage(item) || item.role !== 'user') continue;
    const shown = showContent(item);
    const passed = await run.input(shown, 'user', signal);
    if (passed !== shown) replaced.set(item, withContent({ ...item, id: undefined }, passed));
  }
  return replaced.size === 0 ? items : items.map((item) => replaced.get(item) ?? item);
}

/** A session also stores earlier turns that the caller brings. So with one, each of the user's messages is an input. */
export async function permittedInput(
  run: GuardedRun,
  input: Input,
  isStored: boolean,
  signal?: AbortSignal,
): Promise<Input> {
  if (typeof input === 'string') {
    const passed: unknown = await run.input(input, 'user', signal);
    return typeof passed === 'string' ? passed : [withContent({ role: 'user' }, passed)];
  }
  if (Array.isArray(input)) {
    const judged = isStored ? input : newMessages(input, (item) => showItem(item).role === 'assistant');
    return permittedItems(run, input, judged, signal);
  }
  guardWaitingCalls(input);
  // What `addInput` has given to a run that waits.
  input._pendingInput = await permittedItems(run, input._pendingInput, input._pendingInput, signal);
  return input;
}
