// By namespace, so that a version which lacks one of these names reaches the check of the version.
import * as sdk from '@openai/agents';
import type { Summary } from '../../intercept/context.js';
import { ConfigError, parseConfig } from '../../support/config.js';
import { ignore } from '../../support/errors.js';
import { GuardedRun } from '../guarded-run.js';
import { type GuardOptions, guardSchema } from '../options.js';
import { unsupported } from '../versions.js';
import { hookAgent } from './agents.js';
import { Interruptions } from './approvals.js';
import { type Input, permittedInput } from './input.js';
import { guardModel } from './models.js';
import { scopes } from './scope.js';
import type { AnyAgent } from './tools.js';

export type { GuardOptions } from '../options.js';

// The package does not tell its version, so this looks for a name that came with the lowest one that we can guard.
if (
  !('ModelTimeoutError' in sdk && 'getAllTools' in sdk.Agent.prototype && 'getEnabledHandoffs' in sdk.Agent.prototype)
)
  throw unsupported('this version of @openai/agents', '@openai/agents');

/** The SDK's own, with each run as one guarded session. */
export interface Guarded {
  run: typeof sdk.run;
  Runner: typeof sdk.Runner;
}

type Result = sdk.RunResult<unknown, AnyAgent> | sdk.StreamedRunResult<unknown, AnyAgent>;

/** A run that waits for an approval goes on in a new session. */
const endOf = (result: Result): Summary['reason'] =>
  result.interruptions.length > 0 || ('cancelled' in result && result.cancelled) ? 'cancelled' : 'completed';

/** Makes `completed` wait for the end of the session too, so that a caller who awaits it has every record. */
function completeWith(result: { completed: Promise<void> }, ended: Promise<void>): void {
  const completed = result.completed.finally(() => ended);
  completed.catch(ignore);
  Object.defineProperty(result, 'completed', { value: completed });
}

async function guardRun(
  options: GuardOptions,
  agent: AnyAgent,
  input: Input,
  { signal, session }: { signal?: AbortSignal; session?: unknown },
  start: (permitted: Input) => Promise<Result>,
): Promise<Result> {
  // As with a CommonJS copy beside the ES module that we import. Its classes are not those that the runner knows.
  if (!(agent instanceof sdk.Agent)) throw new ConfigError('run: the agent is from another copy of @openai/agents');
  hookAgent(agent);
  const run = new GuardedRun(options, 'openai-agents');
  const fail = (): Promise<void> => run.end(signal?.aborted ? 'cancelled' : 'error');
  const approvals = new Interruptions(run, signal);
  const end = (result: Result): Promise<void> =>
    approvals.recordWaits(result.interruptions).then(() => run.end(endOf(result)), fail);
  try {
    const toolNames = agent.tools.map(({ name }) => name);
    await run.start(toolNames, signal);
    const permitted = await permittedInput(run, input, session !== undefined, signal);
    if (input instanceof sdk.RunState) await approvals.resume(input.getInterruptions(), input._context);
    const result = await scopes.run({ run, approvals, toolNames: new Set(), unsent: new Map() }, () =>
      start(permitted),
    );
    if ('completed' in result)
      completeWith(
        result,
        result.completed.then(() => end(result), fail),
      );
    else await end(result);
    return result;
  } catch (error) {
    await fail();
    throw error;
  }
}

/** Throws `ConfigError`. It costs microseconds, so make one for each request that has a caller of its own. */
export function guard(given: GuardOptions): Guarded {
  const options = parseConfig(guardSchema, given, 'guard');

  class Runner extends sdk.Runner {
    constructor(config?: Partial<sdk.RunConfig>) {
      super(config);
      const { model, modelProvider } = this.config;
      if (typeof model === 'object') guardModel(model);
      this.config.modelProvider = { getModel: async (name) => guardModel(await modelProvider.getModel(name), name) };
    }

    // biome-ignore lint/suspicious/noExplicitAny: stands for the overloads of the SDK's method, which callers see
    override run(agent: AnyAgent, input: Input, settings?: any): Promise<any> {
      const conversationId = options.conversationId ?? this.config.groupId;
      const start = (permitted: Input): Promise<Result> => super.run(agent, permitted, settings);
      return guardRun({ ...options, conversationId }, agent, input, settings ?? {}, start);
    }
  }

  const run = (agent: AnyAgent, input: Input, settings?: object): Promise<Result> =>
    new Runner().run(agent, input, settings);
  return { run: run as Guarded['run'], Runner };
}
