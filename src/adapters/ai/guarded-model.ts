import { customProvider, gateway, type LanguageModel, wrapLanguageModel } from 'ai';
import { type GuardedRun, misshapen } from '../guarded-run.js';
import {
  type CallOptions,
  type Generated,
  hasOwnCalls,
  type Model,
  messageFrom,
  type Part,
  partsFrom,
  showMessage,
  showResponse,
  textOf,
  withText,
} from './content.js';
import { GatheredStream } from './stream.js';

/** The model that the SDK itself would call for this name or object. */
export function resolveModel(model: LanguageModel): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  const found = typeof model === 'string' ? provider.languageModel(model) : model;
  if (found.specificationVersion === 'v3') return found;
  return customProvider({ languageModels: { found: found as unknown as Model } }).languageModel('found');
}

export function guardModel(given: LanguageModel, run: GuardedRun, chunkMs: number | undefined): Model {
  const model = resolveModel(given);

  async function permittedCall(params: CallOptions): Promise<CallOptions> {
    const shown = params.prompt.map(showMessage);
    const passed = await run.request(model.modelId, shown, params.abortSignal);
    return passed === shown ? params : { ...params, prompt: passed.map(messageFrom) };
  }

  /** The caller gets the text of every step, so each is an output. */
  async function permittedContent(
    result: Pick<Generated, 'content' | 'finishReason'>,
    signal?: AbortSignal,
  ): Promise<Part[]> {
    const shown = showResponse(result);
    const passed = await run.response(model.modelId, shown, signal);
    const parts = passed === shown ? result.content : partsFrom(passed, shown, result.content);
    const text = textOf(parts);
    if (text === '' && hasOwnCalls(parts)) return parts;
    const output: unknown = await run.output(text, signal);
    if (typeof output !== 'string') throw misshapen('output', 'the content as text');
    return output === text ? parts : withText(parts, output);
  }

  return wrapLanguageModel({
    model,
    middleware: {
      specificationVersion: 'v3',
      transformParams: ({ params }) => permittedCall(params),
      async wrapGenerate({ doGenerate, params }) {
        const result = await doGenerate();
        const content = await permittedContent(result, params.abortSignal);
        if (content === result.content) return result;
        // The provider's body and metadata may repeat what was replaced.
        return { ...result, content, providerMetadata: undefined, response: { ...result.response, body: undefined } };
      },
      async wrapStream({ doStream, params: { abortSignal } }) {
        const result = await doStream();
        const gathered = await GatheredStream.from(result.stream, abortSignal, chunkMs);
        // Nothing of a call that failed is let out, since there is no whole response to judge.
        const content = gathered.errors.length > 0 ? [] : await permittedContent(gathered, abortSignal);
        return { ...result, stream: gathered.release(content) };
      },
    },
  });
}
