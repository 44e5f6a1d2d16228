import { AsyncLocalStorage } from 'node:async_hooks';
import type { AgentInputItem } from '@openai/agents';
import type { GuardedRun } from '../guarded-run.js';
import type { Interruptions } from './approvals.js';

/** One guarded call of `run`, with the agents that it hands off to or uses as tools. */
export interface Scope {
  run: GuardedRun;
  approvals: Interruptions;
  /** Within a tool's call, the agents that have run inside it. */
  innerAgents?: Set<object>;
  /** The names of the function tools that have been guarded. */
  toolNames: Set<string>;
  /** By the id of a stored response, the items after it that the provider does not have as they passed. */
  unsent: Map<string, AgentInputItem[]>;
}

/** Outside a scope, a guarded model or tool does just what the original does. */
export const scopes = new AsyncLocalStorage<Scope>();
