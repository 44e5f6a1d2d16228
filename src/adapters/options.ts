import { z } from 'zod';
import type { AgentContextOptions } from '../intercept/builder.js';
import type { InterceptionEmitter } from '../intercept/emitter.js';
import { callable, withMethods } from '../support/config.js';

/** Who a run is for. Each becomes a fact of its entries. */
export type Caller = Pick<AgentContextOptions, 'conversationId' | 'tenantId' | 'actor'>;

export interface GuardOptions extends Caller {
  emitter: InterceptionEmitter;
  agentId: string;
}

/** For a guard that outlives its callers. What `caller` gives takes the place of the fixed options. */
export interface SharedGuardOptions<Request> extends GuardOptions {
  caller?: (request: Request) => Caller;
}

export const guardSchema = z.strictObject({
  emitter: withMethods<InterceptionEmitter>('emit'),
  agentId: z.string().min(1),
  conversationId: z.string().optional(),
  tenantId: z.string().optional(),
  actor: z.strictObject({ id: z.string(), kind: z.enum(['human', 'service', 'agent']).optional() }).optional(),
});

export const sharedGuardSchema = guardSchema.extend({ caller: callable<(request: unknown) => Caller>().optional() });
