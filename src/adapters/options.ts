import { z } from 'zod';
import { type Caller, callerSchema } from '../intercept/caller.js';
import type { InterceptionEmitter } from '../intercept/emitter.js';
import type { Approvals } from '../journal/approvals/approvals.js';
import { callable, parseConfig, withMethods } from '../support/config.js';

export interface RunCaller extends Caller {
  /** Who gives the answers that this run is resumed with, by the framework's own means. It becomes a fact of their entries. */
  approver?: string;
}

export interface GuardOptions extends RunCaller {
  /** Where the requests of suspended runs wait. By default in the folder `.verdictlog`, and there without their payloads. */
  approvals?: Approvals;
  emitter: InterceptionEmitter;
  agentId: string;
  /** The labels of a conversation so far. A run shows them as `source_labels`, and adds those that its verdicts give. */
  labels?: Set<string>;
}

/** For a guard that outlives its callers. What `caller` gives takes the place of the fixed options. */
export interface SharedGuardOptions<Request> extends GuardOptions {
  caller?: (request: Request) => RunCaller;
}

const runCallerSchema = callerSchema.extend({ approver: z.string().min(1).optional() });

export const guardSchema = runCallerSchema.extend({
  approvals: withMethods<Approvals>('approve', 'reject').optional(),
  emitter: withMethods<InterceptionEmitter>('emit'),
  agentId: z.string().min(1),
  labels: z.custom<Set<string>>((value) => value instanceof Set, 'must be a Set').optional(),
});

/** Gives the options for a request. Both throw `ConfigError`, so that no run goes on without the caller that was meant. */
export function optionsByRequest<Request>(
  given: SharedGuardOptions<Request>,
  name: string,
): (request: Request) => GuardOptions {
  const schema = guardSchema.extend({ caller: callable<(request: Request) => RunCaller>().optional() });
  const { caller, ...options } = parseConfig(schema, given, name);
  return (request) =>
    caller ? { ...options, ...parseConfig(runCallerSchema, caller(request), `${name}.caller()`) } : options;
}
