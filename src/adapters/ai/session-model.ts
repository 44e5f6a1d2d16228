import type { LanguageModel, ModelMessage } from 'ai';
import * as sdk from 'ai';
import type { Model } from '../../session/model.js';
import { resolveModel } from './guarded-model.js';

/** An `ai` model as the model of a session's `Agent`. The session's own emitter guards its calls. */
export function agentModel(languageModel: LanguageModel): Model {
  const model = resolveModel(languageModel);
  return {
    id: model.modelId,
    provider: model.provider,
    async generate({ messages, signal }) {
      const asText = messages.map(({ role, content }) => ({
        role,
        content: typeof content === 'string' ? content : JSON.stringify(content),
      }));
      const system = asText.filter(({ role }) => role === 'system').map(({ content }) => content);
      const turns = asText.filter(({ role }) => role !== 'system') as ModelMessage[];
      // Several providers take only a conversation that begins and ends with the user.
      if (turns[0]?.role !== 'user') turns.unshift({ role: 'user', content: 'Begin.' });
      if (turns.at(-1)?.role !== 'user') turns.push({ role: 'user', content: 'Go on.' });
      const { text, usage } = await sdk.generateText({
        model,
        system: system.join('\n\n') || undefined,
        messages: turns,
        abortSignal: signal,
      });
      return { content: text, usage };
    },
  };
}
