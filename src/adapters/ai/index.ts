import { generateText, streamText, ToolLoopAgent, type ToolLoopAgentSettings } from 'ai';
import { parseConfig } from '../../support/config.js';
import { type GuardOptions, guardSchema } from '../options.js';
import { GuardedCall, type Settings, type StreamSettings } from './guarded-call.js';

export type { GuardOptions } from '../options.js';
export { agentModel } from './session-model.js';

/** The SDK's own, with each call as one guarded session. */
export interface Guarded {
  generateText: typeof generateText;
  streamText: typeof streamText;
  ToolLoopAgent: typeof ToolLoopAgent;
}

function guardedAgent(options: GuardOptions): unknown {
  return class GuardedAgent extends ToolLoopAgent {
    readonly #settings: ToolLoopAgentSettings;

    constructor(settings: ToolLoopAgentSettings) {
      super(settings);
      this.#settings = settings;
    }

    override generate(given: Parameters<ToolLoopAgent['generate']>[0]): ReturnType<ToolLoopAgent['generate']> {
      const call = new GuardedCall(options, { ...given, timeout: given.timeout ?? this.#settings.timeout });
      return call.run.until(this.#agentFor(call).generate(given), given.abortSignal);
    }

    override stream(given: Parameters<ToolLoopAgent['stream']>[0]): ReturnType<ToolLoopAgent['stream']> {
      const call = new GuardedCall(options, { ...given, timeout: given.timeout ?? this.#settings.timeout });
      return this.#agentFor(call).stream(call.streamSettings(given as StreamSettings) as typeof given);
    }

    /** The guard comes after the agent's own `prepareCall`, which may change the model and the tools. */
    #agentFor(call: GuardedCall): ToolLoopAgent {
      const { prepareCall } = this.#settings;
      return new ToolLoopAgent({
        ...this.#settings,
        prepareCall: async (given) => call.settings((await prepareCall?.(given)) ?? given),
      });
    }
  };
}

/** Throws `ConfigError`. It costs microseconds, so make one for each request that has a caller of its own. */
export function guard(given: GuardOptions): Guarded {
  const options = parseConfig(guardSchema, given, 'guard');
  return {
    generateText(settings) {
      const call = new GuardedCall(options, settings);
      return call.run.until(generateText(call.settings(settings as Settings) as typeof settings), settings.abortSignal);
    },
    streamText(settings) {
      const call = new GuardedCall(options, settings);
      return streamText(call.streamSettings(call.settings(settings as Settings) as StreamSettings) as typeof settings);
    },
    ToolLoopAgent: guardedAgent(options) as typeof ToolLoopAgent,
  };
}
