import { randomUUID } from 'node:crypto';
import type { ModelMessage, Tool, ToolExecutionOptions, ToolSet } from 'ai';
import type { GuardedRun } from '../guarded-run.js';
import type { CallApprovals } from './approvals.js';
import { withMembers } from './with-members.js';

/** Gives the messages with the input as its verdicts left it. A tool that was approved in an earlier call may run first. */
export type Admit = (messages: ModelMessage[]) => Promise<ModelMessage[]>;

/** Version 7 replaces the `execute` of a `toolSearch()` with its own, which calls the application's function under this key. */
const SEARCH = Symbol.for('vercel.ai.toolSearch.search');

/** What version 7 may put on a tool beside `execute`. */
interface Version7Members {
  [SEARCH]?: (options: { query: string }) => unknown;
  /** For a tool that calls others, as code mode does. The SDK runs what `bind` gives, in the tool's place. */
  experimental_toolCaller?: { bind?(tools: ToolSet): Tool };
}

/** A tool that streams has its last value as its result. Those before it are not judged, and so not let out. */
async function finalValue(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) last = value;
  return last;
}

export function guardTool(name: string, tool: Tool, run: GuardedRun, admit: Admit, approvals: CallApprovals): Tool {
  const { execute, needsApproval, [SEARCH]: search, experimental_toolCaller: caller } = tool as Tool & Version7Members;
  const guarded: Partial<Tool> & Version7Members = {};
  if (execute)
    guarded.execute = async (args: unknown, options: ToolExecutionOptions): Promise<unknown> => {
      const messages = await admit(options.messages);
      const perform = async (permitted: unknown): Promise<unknown> => {
        try {
          return await finalValue(execute.call(tool, permitted, { ...options, messages }));
        } catch (error) {
          await approvals.recordInnerRejection(error);
          throw error;
        }
      };
      const call = { id: options.toolCallId, name, args };
      return run.tool(call, perform, { signal: options.abortSignal, approval: approvals.take(call) });
    };
  if (execute)
    guarded.needsApproval = async (args, options): Promise<boolean> => {
      const own = typeof needsApproval === 'function' ? await needsApproval.call(tool, args, options) : needsApproval;
      return approvals.isNeeded({ id: options.toolCallId, name, args }, Boolean(own));
    };
  if (search)
    guarded[SEARCH] = (options) =>
      run.tool({ id: randomUUID(), name, args: { query: options.query } }, (args) => search({ ...options, ...args }));
  const bind = caller?.bind?.bind(caller);
  if (bind)
    guarded.experimental_toolCaller = {
      ...caller,
      bind: (tools) => guardTool(name, bind(approvals.asInner(tools)), run, admit, approvals),
    };
  return withMembers(tool, guarded);
}
