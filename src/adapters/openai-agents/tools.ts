/** Guarded copies of an agent's tools and handoffs. Each looks for its run when it is called, since a run can be resumed. */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Agent, ApplyPatchTool, ComputerTool, FunctionTool, Handoff, ShellTool, Tool } from '@openai/agents';
import * as sdk from '@openai/agents';
import { isObject } from '../../record/json.js';
import { isStop, misshapen } from '../stops.js';
import { showCall } from '../tool-call-text.js';
import { asText } from '../tool-error.js';
import { qualifiedName } from './items.js';
import { scopes } from './scope.js';

// biome-ignore lint/suspicious/noExplicitAny: the SDK's own type for an agent of any context and output
export type AnyAgent = Agent<any, any>;
type Method = (...given: unknown[]) => unknown;

const copies = new WeakSet<object>();
/** The SDK keeps a computer by its tool, so each such tool has one copy. */
const computerTools = new WeakMap<Tool, Tool>();

function copyWith<Original extends object>(original: Original, members: object): Original {
  const descriptors = { ...Object.getOwnPropertyDescriptors(original), ...Object.getOwnPropertyDescriptors(members) };
  const copy = Object.create(Object.getPrototypeOf(original), descriptors);
  copies.add(copy);
  return copy;
}

/** Whether the agent may give this tool's result to its caller as its answer. */
function mayAnswerWith({ toolUseBehavior: behavior }: AnyAgent, name: string): boolean {
  return typeof behavior === 'object' ? behavior.stopAtToolNames.includes(name) : behavior !== 'run_llm_again';
}

/** By default the SDK catches what a tool throws, and gives this as its result. */
const isFailure = (result: unknown): boolean =>
  typeof result === 'string' && result.startsWith('An error occurred while running the tool');

/** An agent that is a tool gives an empty text while it waits for an approval. That is no result. */
const INNER_WAIT = Symbol('an inner agent waits');

/** A tool can also read its arguments from its call. The SDK knows that call by its identity, so it cannot be a copy. */
async function withArguments(
  call: { arguments: string } | undefined,
  text: string,
  work: () => Promise<unknown>,
): Promise<unknown> {
  if (!call || call.arguments === text) return work();
  const original = call.arguments;
  call.arguments = text;
  try {
    return await work();
  } finally {
    call.arguments = original;
  }
}

function guardFunction(tool: FunctionTool, agent: AnyAgent): FunctionTool {
  const invoke: FunctionTool['invoke'] = async (context, input, details) => {
    const scope = scopes.getStore();
    if (!scope) return tool.invoke(context, input, details);
    const { run, approvals } = scope;
    const { signal, toolCall } = details ?? {};
    const name = qualifiedName({ name: tool.name, namespace: toolCall?.namespace });
    const call = showCall(toolCall?.callId ?? randomUUID(), name, input);
    const innerAgents = new Set<object>();
    const execute = async (args: unknown): Promise<unknown> => {
      const text = isDeepStrictEqual(args, call.args) ? input : JSON.stringify(args);
      const invoking = (): Promise<unknown> => tool.invoke(context, text, details);
      const result = await withArguments(toolCall, text, () => scopes.run({ ...scope, innerAgents }, invoking));
      for (const inner of innerAgents) scope.innerAgents?.add(inner);
      if (result === '' && approvals.waitsIn(innerAgents)) throw INNER_WAIT;
      return result;
    };
    const approval = { ...approvals.take(call).approval, isSuspension: (thrown: unknown) => thrown === INNER_WAIT };
    let result: unknown;
    try {
      result = await run.tool(call, execute, { signal, isFailure, approval });
    } catch (error) {
      if (error === INNER_WAIT) return '';
      if (!isStop(error)) throw error;
      result = error.message;
    }
    return mayAnswerWith(agent, name) || mayAnswerWith(agent, tool.name) ? run.output(result, signal) : result;
  };
  const needsApproval: FunctionTool['needsApproval'] = async (context, args, id) => {
    const isRequired = await tool.needsApproval(context, args, id);
    const approvals = scopes.getStore()?.approvals;
    const call = approvals?.functionCall(id);
    return approvals && call ? approvals.isNeeded(call, isRequired, agent) : isRequired;
  };
  return copyWith(tool, {
    invoke,
    // Where a function of ours decides, the SDK would ask a person about broken arguments, and not tell the model of them.
    get needsApproval() {
      return scopes.getStore()?.approvals.miscalled.has(tool.name) ? tool.needsApproval : needsApproval;
    },
  });
}

/** A shell or an editor: each method takes one action, which is the arguments of a call. */
function guardActions<Host extends object>(host: Host, name: string, methods: string[]): Host {
  const guard =
    (method: string): Method =>
    (action, ...more) => {
      const perform = (args: unknown): unknown => (Reflect.get(host, method) as Method).call(host, args, ...more);
      const scope = scopes.getStore();
      if (!scope) return perform(action);
      const { id = randomUUID(), approval } = scope.approvals.take({ name, args: action });
      return scope.run.tool({ id, name, args: action }, perform, { approval });
    };
  return Object.fromEntries(methods.map((method) => [method, guard(method)])) as Host;
}

/** The members with which a shell or an editor asks a person. With `onApproval`, the application answers at once. */
function guardActionApprovals(
  { name, needsApproval, onApproval }: ShellTool | ApplyPatchTool,
  agent: AnyAgent,
): object {
  const guarded: Pick<ShellTool, 'needsApproval' | 'onApproval'> = {
    async needsApproval(context, action, id = randomUUID()) {
      const isRequired = await needsApproval(context, action as never, id);
      return scopes.getStore()?.approvals.isNeeded({ id, name, args: action }, isRequired, agent) ?? isRequired;
    },
  };
  if (onApproval)
    guarded.onApproval = async (context, item) => {
      const decision = await onApproval(context, item);
      await scopes.getStore()?.approvals.noteAnswer(item, decision.approve, context);
      return decision;
    };
  return guarded;
}

const COMPUTER_ACTIONS = new Set('screenshot click doubleClick scroll type wait move keypress drag'.split(' '));

/** Each action is a call with the arguments `{ action, args }`. The SDK gives the run's context after the action's own. */
function guardComputer(computer: object, name: string): object {
  return new Proxy(computer, {
    get(_, action) {
      const member: unknown = Reflect.get(computer, action);
      if (typeof member !== 'function') return member;
      const run = COMPUTER_ACTIONS.has(String(action)) ? scopes.getStore()?.run : undefined;
      if (!run) return member.bind(computer);
      return (...given: unknown[]) => {
        const call = { id: randomUUID(), name, args: { action: String(action), args: given.slice(0, -1) } };
        return run.tool(call, ({ args }) => {
          if (!Array.isArray(args)) throw misshapen('pre_tool_call', "a computer's args as a list");
          return member.call(computer, ...args, given.at(-1));
        });
      };
    },
  });
}

/** The tool's `computer` is one, a function that makes one, or an object whose `create` does. */
function guardComputerSource(source: unknown, name: string): unknown {
  const making =
    (make: Method): Method =>
    async (...given) =>
      guardComputer((await make(...given)) as object, name);
  if (typeof source === 'function') return making(source as Method);
  if (isObject(source) && typeof source.create === 'function')
    return { ...source, create: making(source.create as Method) };
  return guardComputer(source as object, name);
}

/** Made by the SDK's own function, which remembers how to make a new computer for each run. */
function guardComputerTool(tool: ComputerTool): Tool {
  const computer = guardComputerSource(tool.computer, tool.name) as ComputerTool['computer'];
  const copy = sdk.computerTool({ ...tool, computer });
  copies.add(copy);
  return copy;
}

/** A tool that the provider hosts is given back as it is: it has run before the response arrives. */
export function guardTool(tool: Tool, agent: AnyAgent): Tool {
  if (copies.has(tool)) return tool;
  const { name } = tool;
  if (tool.type === 'function') return guardFunction(tool, agent);
  if (tool.type === 'shell' && tool.shell)
    return copyWith(tool, { ...guardActionApprovals(tool, agent), shell: guardActions(tool.shell, name, ['run']) });
  if (tool.type === 'apply_patch')
    return copyWith(tool, {
      ...guardActionApprovals(tool, agent),
      editor: guardActions(tool.editor, name, ['createFile', 'updateFile', 'deleteFile']),
    });
  if (tool.type !== 'computer') return tool;
  const copy = computerTools.get(tool) ?? guardComputerTool(tool);
  computerTools.set(tool, copy);
  return copy;
}

/** A handoff is judged as a call of its tool, whose result is the next agent's name. A deny ends the run. */
export function guardHandoff(handoff: Handoff, onNextAgent: (agent: AnyAgent) => void): Handoff {
  if (copies.has(handoff)) return handoff;
  const onInvokeHandoff: Handoff['onInvokeHandoff'] = async (context, input) => {
    const run = scopes.getStore()?.run;
    if (!run) return handoff.onInvokeHandoff(context, input);
    const call = showCall(randomUUID(), handoff.toolName, input);
    let next!: AnyAgent;
    await run.tool(call, async (args) => {
      next = await handoff.onInvokeHandoff(context, args === call.args ? input : asText(args));
      return { assistant: next.name };
    });
    onNextAgent(next);
    return next;
  };
  return copyWith(handoff, { onInvokeHandoff });
}
