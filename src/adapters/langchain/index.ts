import type { AgentMiddleware, Runtime } from 'langchain';
// By namespace, so that a version which lacks one of these names reaches the check of the version.
import * as langchain from 'langchain';
import manifest from 'langchain/package.json' with { type: 'json' };
import { optionsByRequest, type SharedGuardOptions } from '../options.js';
import { checkVersion } from '../versions.js';
import { type Agent, wrapAgent } from './guarded-agent.js';
import { withRecordedReview } from './human-review.js';
import { Invocations } from './invocations.js';
import { middlewareFor, outerMiddlewareFor } from './middleware.js';

checkVersion('langchain', manifest.version);

/** `Context` is what the agent is invoked with as `context`. */
export type GuardOptions<Context = unknown> = SharedGuardOptions<Omit<Runtime, 'context'> & { context: Context }>;

export interface Guarded {
  /** LangChain's own, with each `invoke` or stream of the agent as one guarded session. */
  createAgent: typeof langchain.createAgent;
}

/** Throws `ConfigError`. */
export function guard<Context = unknown>(given: GuardOptions<Context>): Guarded {
  const optionsFor = optionsByRequest(given as SharedGuardOptions<Runtime>, 'guard');
  const createAgent = (settings: Parameters<typeof langchain.createAgent>[0]): Agent => {
    const invocations = new Invocations(optionsFor);
    const { first, middleware: own } = withRecordedReview(settings.middleware ?? [], invocations);
    const middleware = [...first, outerMiddlewareFor(invocations), ...own, middlewareFor(invocations, false)];
    return wrapAgent(langchain.createAgent({ ...settings, middleware }) as unknown as Agent, invocations);
  };
  return { createAgent: createAgent as unknown as Guarded['createAgent'] };
}

/** For an agent that other code makes. Throws `ConfigError`. List it last, so that it judges what the model and the tools really get. */
export function guardMiddleware<Context = unknown>(given: GuardOptions<Context>): AgentMiddleware {
  return middlewareFor(
    new Invocations(optionsByRequest(given as SharedGuardOptions<Runtime>, 'guardMiddleware')),
    true,
  );
}
