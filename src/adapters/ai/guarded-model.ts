import * as sdk from 'ai';
import type { Summary } from '../../intercept/context.js';
import { within } from '../../support/deadline.js';
import type { GuardedRun } from '../guarded-run.js';
import { isStop, misshapen } from '../stops.js';
import {
  type CallOptions,
  type Generated,
  isOwnCall,
  type Model,
  messagesFrom,
  type Part,
  partsFrom,
  showMessage,
  showResponse,
  textOf,
  withText,
} from './content.js';
import { recordHostedWaits } from './hosted-approvals.js';
import { filterMetadata, removalOf, withoutStaleState } from './provider-metadata.js';
import { GuardedStream } from './stream.js';
import type { ChunkTimer } from './timeouts.js';

/** The model that the SDK itself would call for this name or object. */
export function resolveModel(model: sdk.LanguageModel): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? sdk.gateway;
  const found = typeof model === 'string' ? provider.languageModel(model) : model;
  // A custom provider brings an older model up to the SDK's own interface.
  return sdk.customProvider({ languageModels: { found: found as Model } }).languageModel('found');
}

/** What the models of one call share. */
export interface ModelGuard {
  run: GuardedRun;
  timer: ChunkTimer;
  /** The deny that has ended the call. The SDK may try a failed stream again, and must not get past it. */
  refusal?: unknown;
  /** Told when a streamed response leaves the SDK nothing more to do, also if nobody reads the stream. */
  onLastResponse(reason: Summary['reason']): void;
}

type Answer = Pick<Generated, 'content' | 'finishReason'>;

/** The caller gets the text of every step, so each is an output. Gives the answer's own content if nothing changed. */
async function permittedContent(run: GuardedRun, model: string, answer: Answer, signal?: AbortSignal): Promise<Part[]> {
  const shown = showResponse(answer);
  const passed = await run.response(model, shown, signal);
  let parts = passed === shown ? answer.content : partsFrom(passed, shown, answer.content);
  const text = textOf(parts);
  if (text !== '' || !parts.some(isOwnCall)) {
    const output: unknown = await run.output(text, signal);
    if (typeof output !== 'string') throw misshapen('output', 'the content as text');
    if (output !== text) parts = withText(parts, output);
  }
  await recordHostedWaits(run, parts, signal);
  return parts === answer.content ? parts : withoutStaleState(answer.content, parts);
}

/** Version 7 may give the text of a structured output apart from the content. It is kept only if it was judged as part of that. */
function withContent(result: Generated & { structuredOutputText?: string }, content: Part[]): Generated {
  const { structuredOutputText = '', ...others } = result;
  if (content === result.content) return textOf(content).includes(structuredOutputText) ? result : others;
  return {
    ...others,
    content,
    providerMetadata: filterMetadata(result.providerMetadata, removalOf(result.content, content)),
    // The body repeats the original, and the id names the provider's copy of it.
    response: { ...result.response, id: undefined, body: undefined },
  };
}

export function guardModel(given: sdk.LanguageModel, guard: ModelGuard): Model {
  const model = resolveModel(given);
  const { run } = guard;

  async function permittedCall(params: CallOptions): Promise<CallOptions> {
    if (guard.refusal) throw guard.refusal;
    const shown = params.prompt.map(showMessage);
    const passed = await run.request(model.modelId, shown, params.abortSignal);
    return passed === shown ? params : { ...params, prompt: messagesFrom(passed, shown, params.prompt) };
  }

  async function relay(guarded: GuardedStream, signal: AbortSignal): Promise<void> {
    try {
      const passed = await guarded.relay((answer) => permittedContent(run, model.modelId, answer, signal));
      if (!passed) guard.onLastResponse('error');
      else if (!passed.some(({ type }) => type === 'tool-call')) guard.onLastResponse('completed');
    } catch (error) {
      if (isStop(error)) guard.refusal = error;
      guard.onLastResponse(signal.aborted ? 'cancelled' : 'error');
      throw error;
    }
  }

  return sdk.wrapLanguageModel({
    model,
    middleware: {
      specificationVersion: 'v3',
      transformParams: ({ params }) => permittedCall(params),
      async wrapGenerate({ doGenerate, params }) {
        const result = await doGenerate();
        return withContent(result, await permittedContent(run, model.modelId, result, params.abortSignal));
      },
      async wrapStream({ doStream, params: { abortSignal } }) {
        const { timer } = guard;
        // A response that the SDK stops reading is cancelled, as if by the caller. It has not broken off.
        const unwanted = new AbortController();
        const signal = abortSignal ? AbortSignal.any([abortSignal, unwanted.signal]) : unwanted.signal;
        timer.begin();
        const result = await within(doStream(), Infinity, signal).catch((error) => {
          timer.stop();
          throw error;
        });
        const gate = run.stream(model.modelId, { signal });
        const guarded = new GuardedStream(result.stream, gate, timer, signal, () => unwanted.abort());
        const relayed = run.during(() => relay(guarded, signal), signal);
        if (gate.mode === 'held') await relayed;
        else relayed.catch((error) => guarded.fail(error));
        return { ...result, stream: guarded.stream };
      },
    },
  });
}
