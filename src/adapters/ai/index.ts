// By namespace, so that a version which lacks one of these names reaches the check of the version.
import * as sdk from 'ai';
import manifest from 'ai/package.json' with { type: 'json' };
import { parseConfig } from '../../support/config.js';
import { type GuardOptions, guardSchema } from '../options.js';
import { checkVersion } from '../versions.js';
import { GuardedCall, type Settings, type StreamSettings } from './guarded-call.js';
import { endWhenReadersLeave } from './stream-end.js';

export type { GuardOptions } from '../options.js';
export { agentModel } from './session-model.js';

checkVersion('ai', manifest.version);

/** The SDK's own, with each call as one guarded session. */
export interface Guarded {
  generateText: typeof sdk.generateText;
  streamText: typeof sdk.streamText;
  ToolLoopAgent: typeof sdk.ToolLoopAgent;
}

type Agent = sdk.ToolLoopAgent;

function guardedAgent(options: GuardOptions): unknown {
  return class GuardedAgent extends sdk.ToolLoopAgent {
    readonly #settings: sdk.ToolLoopAgentSettings;

    constructor(settings: sdk.ToolLoopAgentSettings) {
      super(settings);
      this.#settings = settings;
    }

    override generate(given: Parameters<Agent['generate']>[0]): ReturnType<Agent['generate']> {
      const call = new GuardedCall(options, given.abortSignal);
      return call.until(this.#agentFor(call).generate(given));
    }

    override async stream(given: Parameters<Agent['stream']>[0]): ReturnType<Agent['stream']> {
      const call = new GuardedCall(options, given.abortSignal);
      const settings = call.streamSettings({
        ...given,
        timeout: given.timeout ?? this.#settings.timeout,
      } as StreamSettings);
      return endWhenReadersLeave(await this.#agentFor(call).stream(settings as typeof given), call.run);
    }

    /** The guard comes after the agent's own `prepareCall`, which may change the model and the tools. */
    #agentFor(call: GuardedCall): Agent {
      const { prepareCall } = this.#settings;
      return new sdk.ToolLoopAgent({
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
      const call = new GuardedCall(options, settings.abortSignal);
      const guarded = call.settings(settings as Settings) as typeof settings;
      return call.until(sdk.generateText(guarded));
    },
    streamText(settings) {
      const call = new GuardedCall(options, settings.abortSignal);
      const guarded = call.streamSettings(call.settings(settings as Settings) as StreamSettings) as typeof settings;
      return endWhenReadersLeave(sdk.streamText(guarded), call.run);
    },
    ToolLoopAgent: guardedAgent(options) as typeof sdk.ToolLoopAgent,
  };
}
