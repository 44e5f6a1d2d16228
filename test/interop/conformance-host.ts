import { isDeepStrictEqual } from 'node:util';
import { AgentContextBuilder, contextIdentity, InterceptionBlocked, InterceptionEmitter } from '../../src/index.js';

const stepsOf = (path) => path.split(/[.[\]]+/).filter(Boolean);
export const valueAt = (root, path) => stepsOf(path).reduce((value, step) => value?.[step], root);
const matches = (context, match = {}) =>
  Object.entries(match).every(([path, value]) => isDeepStrictEqual(valueAt(context, path), value));

export function scripted(rules, seen) {
  return {
    intercept(context) {
      seen?.push(structuredClone(context));
      const rule = rules.find(({ at, match }) => at === context.interception_point && matches(context, match));
      if (rule?.fault === 'raise') throw new Error('scripted');
      if (rule?.fault === 'malformed_verdict') return { decision: 'transform' };
      if (rule?.fault !== 'mutate') return rule?.return ?? { decision: 'allow' };
      for (const key of Object.keys(context.target)) context.target[key] = 'mutated';
      return { decision: 'allow', reason: 'ctk:mutated' };
    },
  };
}

function scriptedResolver(rules) {
  return {
    resolve({ context, context_identity }) {
      const { fault, outcome, verdict, identity_override, echo_recomputed } = rules.find(({ match }) =>
        matches(context, match),
      ).resolve;
      if (fault) throw new Error('scripted');
      return {
        outcome,
        verdict,
        context_identity: echo_recomputed ? contextIdentity(context) : (identity_override ?? context_identity),
      };
    },
  };
}

function emitterFor(vector, seen) {
  const {
    mode,
    // A vector that names no composition means the specification's default, which is not ours.
    composition = { profile: 'sequential/first_deny' },
    identity_provider: provider,
    approval_script: approvals,
    redact_for_approval: redactions,
  } = vector;
  const failing = () => {
    throw new Error('scripted');
  };
  const redact = (context) => {
    for (const path of redactions)
      valueAt(context, stepsOf(path.slice(1)).slice(0, -1).join('.'))[stepsOf(path).at(-1)] = '[redacted]';
    return context;
  };
  const emitter = new InterceptionEmitter({
    mode,
    composition,
    identityProvider: provider === 'ctk-fault' ? { name: provider, fn: failing } : provider,
    resolver: approvals?.length ? scriptedResolver(approvals) : undefined,
    approvalRedactor: redactions && redact,
  });
  for (const [index, rules] of (vector.interceptor_scripts ?? [vector.interceptor_script]).entries()) {
    emitter.register(scripted(rules, index === 0 ? seen : undefined));
  }
  return emitter;
}

/** The smallest agent loop that keeps section 6, with a vector's mock model and tools. */
export async function runVector(vector) {
  const { input, tools = [], model_script: responses = [] } = vector.scenario;
  const run = { seen: [], invocations: [], outcome: 'completed', output: null };
  const emitter = emitterFor(vector, run.seen);
  const contexts = new AgentContextBuilder({ agentId: 'vector', framework: 'conformance', sessionId: vector.id });
  const pass = async (context) => (await emitter.emit(context)).target;
  const blocked = (error) => {
    if (!(error instanceof InterceptionBlocked)) throw error;
    return `blocked: ${error.record.verdict.reason}`;
  };

  async function callTool({ id, name, args: asked }) {
    const args = await pass(contexts.preToolCall(id, name, asked));
    run.invocations.push({ name, args });
    const { behavior } = tools.find((tool) => tool.name === name);
    const clause = behavior.find(({ when_args }) => !when_args || isDeepStrictEqual(when_args, args));
    return pass(contexts.postToolCall(id, name, args, clause.return, clause.is_error));
  }

  try {
    await pass(contexts.agentStartup(tools.map(({ name }) => name)));
    let messages = [await pass(contexts.input(input.content, input.role))];
    for (const { respond } of responses) {
      messages = await pass(contexts.preModelCall('mock', messages));
      const response = await pass(
        contexts.postModelCall('mock', respond.content, respond.tool_calls, respond.finish_reason),
      );
      if (response.tool_calls.length === 0) {
        run.output = (await pass(contexts.output(response.content))).content;
        break;
      }
      for (const call of response.tool_calls)
        messages.push({ role: 'tool', content: await callTool(call).catch(blocked) });
    }
  } catch (error) {
    run.outcome = blocked(error) && 'blocked';
  }
  await emitter.emitUnchecked(contexts.agentShutdown(run.outcome === 'completed' ? 'completed' : 'error'));
  return { ...run, records: emitter.records };
}
