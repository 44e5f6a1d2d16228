import { z } from 'zod';
import type { AgentContext, PreToolCallContext, ToolCall } from '../intercept/context.js';
import { EXPIRY_MEMBER } from '../intercept/escalation.js';
import { APPROVAL_REQUIRED, allow, deny, escalate, type Interceptor, type Verdict } from '../intercept/verdict.js';
import type { JsonObject } from '../record/json.js';
import { parseConfig } from '../support/config.js';

export type NeedsApproval = (call: ToolCall, context: PreToolCallContext) => boolean | PromiseLike<boolean>;

const namesSchema = z.union([z.array(z.string()), z.set(z.string())], 'must be a list of tool names');

const approvalSchema = z.strictObject({
  /** How long a request may wait. By default, the emitter's `approvalExpiryMs`. */
  expiresInMs: z.number().positive().optional(),
});

/** It checks the point itself too, since the hosts of other SDKs do not read `points`. */
function toolPolicy(judge: (context: PreToolCallContext) => Verdict | Promise<Verdict>): Interceptor {
  return {
    points: ['pre_tool_call'],
    intercept: (context: AgentContext) => (context.interception_point === 'pre_tool_call' ? judge(context) : allow()),
  };
}

/** Denies a call of any tool but these, with the reason `tool_not_allowed`. Throws `ConfigError`. */
export function allowTools(names: readonly string[] | ReadonlySet<string>): Interceptor {
  const allowed = new Set(parseConfig(namesSchema, names, 'allowTools'));
  return toolPolicy(({ tool_call }) => (allowed.has(tool_call.name) ? allow() : deny('tool_not_allowed')));
}

/** Escalates the calls of these tools, or those that the predicate picks, as `approval_required`. Throws `ConfigError`. */
export function requireApproval(
  which: readonly string[] | ReadonlySet<string> | NeedsApproval,
  options: z.input<typeof approvalSchema> = {},
): Interceptor {
  const { expiresInMs } = parseConfig(approvalSchema, options, 'requireApproval');
  const approval: JsonObject = expiresInMs === undefined ? {} : { [EXPIRY_MEMBER]: expiresInMs };
  const verdictFor = (needsApproval: boolean): Verdict =>
    needsApproval ? escalate(APPROVAL_REQUIRED, undefined, { ...approval }) : allow();
  if (typeof which === 'function')
    return toolPolicy(async (context) => verdictFor(await which(context.tool_call, context)));
  const names = new Set(parseConfig(namesSchema, which, 'requireApproval'));
  return toolPolicy(({ tool_call }) => verdictFor(names.has(tool_call.name)));
}
