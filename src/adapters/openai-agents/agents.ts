/**
 * The SDK has no middleware, and knows an agent by its identity: in results, in hooks and in a stored state. So the guard
 * makes no copies of agents. It hooks the two methods through which the runner asks any agent for its tools and handoffs.
 * That also reaches an agent that is another's tool. Outside a guarded run, the hooks change nothing.
 */
import type { Handoff, RunState, Tool } from '@openai/agents';
import { guardModel } from './models.js';
import { scopes } from './scope.js';
import { type AnyAgent, guardHandoff, guardTool } from './tools.js';

type Getter<Item> = (this: AnyAgent, ...given: unknown[]) => Promise<Item[]>;

const hooks = new WeakSet<object>();

/** Replaces a method where the agent has it from, which may be a subclass. */
function hook<Item>(agent: AnyAgent, name: string, guard: (items: Item[], agent: AnyAgent) => Item[]): void {
  const original: Getter<Item> = Reflect.get(agent, name);
  if (hooks.has(original)) return;
  let owner: object = agent;
  while (!Object.hasOwn(owner, name)) owner = Object.getPrototypeOf(owner);
  const hooked: Getter<Item> = async function (...given) {
    const items = await original.apply(this, given);
    return scopes.getStore() ? guard(items, this) : items;
  };
  hooks.add(hooked);
  Reflect.set(owner, name, hooked);
}

export function hookAgent(given: AnyAgent): void {
  hook<Handoff>(given, 'getEnabledHandoffs', (handoffs) => handoffs.map((handoff) => guardHandoff(handoff, hookAgent)));
  hook<Tool>(given, 'getAllTools', (tools, agent) => {
    // The runner asks for the tools before each call of the model.
    if (typeof agent.model === 'object') guardModel(agent.model);
    scopes.getStore()?.innerAgents?.add(agent);
    for (const { name } of tools) scopes.getStore()?.toolNames.add(name);
    return tools.map((tool) => guardTool(tool, agent));
  });
}

/** A run that has waited for an approval holds the tools that it will call, and does not ask its agent for them again. */
export function guardWaitingCalls(state: RunState<unknown, AnyAgent>): void {
  const { _currentAgent: agent, _lastProcessedResponse: waiting } = state;
  hookAgent(agent);
  if (!waiting) return;
  const guarded = <Kind extends Tool>(tool: Kind): Kind => guardTool(tool, agent) as Kind;
  for (const call of waiting.functions) call.tool = guarded(call.tool);
  for (const call of waiting.shellActions) call.shell = guarded(call.shell);
  for (const call of waiting.applyPatchActions) call.applyPatch = guarded(call.applyPatch);
  for (const call of waiting.computerActions) call.computer = guarded(call.computer);
  for (const call of waiting.handoffs) call.handoff = guardHandoff(call.handoff, hookAgent);
}
