import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';

const usage = { inputTokens: { total: 3 }, outputTokens: { total: 2 } };

export const said = (text) => [{ type: 'text', text }];
export const calling = (calls) =>
  calls.map((args, at) => ({
    type: 'tool-call',
    toolCallId: `c${at}`,
    toolName: 'lookup',
    input: JSON.stringify(args),
  }));

function chunksOf(part, id) {
  const inTwo = (text) => [text.slice(0, 5), text.slice(5)];
  if (part.type === 'tool-call') {
    const { toolCallId: id, toolName, input } = part;
    const deltas = inTwo(input).map((delta) => ({ type: 'tool-input-delta', id, delta }));
    return [{ type: 'tool-input-start', id, toolName }, ...deltas, { type: 'tool-input-end', id }, part];
  }
  if (part.text === undefined) return [part];
  const deltas = inTwo(part.text).map((delta) => ({ type: `${part.type}-delta`, id, delta }));
  const { providerMetadata } = part;
  return [{ type: `${part.type}-start`, id }, ...deltas, { type: `${part.type}-end`, id, providerMetadata }];
}

/** The SDK's mock, which gives these contents in turn and, as providers do, repeats each in its raw forms. */
export function mockModel(...answers) {
  const prompts = [];
  const next = ({ prompt }) => {
    const content = answers[prompts.push(prompt) - 1];
    const unified = content.some(({ type }) => type === 'tool-call') ? 'tool-calls' : 'stop';
    return { content, finishReason: { unified }, usage, providerMetadata: { mock: { echo: JSON.stringify(content) } } };
  };
  const model = new MockLanguageModelV3({
    async doGenerate(options) {
      const result = next(options);
      return { ...result, warnings: [], response: { body: result.content } };
    },
    async doStream(options) {
      const { content, ...finish } = next(options);
      const parts = content.flatMap((part, index) => chunksOf(part, `${index}`));
      const chunks = [{ type: 'raw', rawValue: content }, ...parts, { type: 'finish', ...finish }];
      return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
    },
  });
  return Object.assign(model, { prompts });
}
