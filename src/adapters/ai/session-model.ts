import type { LanguageModel, ModelMessage, ToolCallPart, ToolSet } from 'ai';
import * as sdk from 'ai';
import type { ChatMessage, ToolCall } from '../../intercept/context.js';
import type { Json } from '../../record/json.js';
import type { Model, ModelRequest } from '../../session/model.js';
import { asText } from '../tool-error.js';
import { resolveModel } from './guarded-model.js';

type ProviderState = ToolCallPart['providerOptions'];

/** A message of an agent's step, with the members that its tools add. */
type AgentMessage = ChatMessage & {
  tool_calls?: (ToolCall & { state?: ProviderState })[];
  tool_call_id?: string;
  name?: string;
  is_error?: boolean;
};

/** Gemini refuses a tool call that comes back without its signature. An id would make a provider use its stored original. */
function signaturesIn(metadata: ProviderState): Json | undefined {
  const signed = Object.entries(metadata ?? {}).filter(([, members]) => typeof members.thoughtSignature === 'string');
  if (signed.length === 0) return undefined;
  return Object.fromEntries(signed.map(([provider, { thoughtSignature }]) => [provider, { thoughtSignature }])) as Json;
}

function toModelMessage({
  role,
  content,
  tool_calls,
  tool_call_id = '',
  name = '',
  is_error,
}: AgentMessage): ModelMessage {
  if (role === 'tool') {
    const output = { type: is_error ? 'error-text' : 'text', value: asText(content) } as const;
    return { role, content: [{ type: 'tool-result', toolCallId: tool_call_id, toolName: name, output }] };
  }
  if (!tool_calls) return { role, content: asText(content) } as ModelMessage;
  const text = content ? [{ type: 'text' as const, text: asText(content) }] : [];
  const calls = tool_calls.map(({ id, name, args, state }): ToolCallPart => {
    return { type: 'tool-call', toolCallId: id, toolName: name, input: args, providerOptions: state };
  });
  return { role: 'assistant', content: [...text, ...calls] };
}

/** They have no `execute`, so the SDK only gives their calls back. */
function declared(tools: ModelRequest['tools']): ToolSet | undefined {
  if (tools.length === 0) return undefined;
  const entries = tools.map(({ name, description, schema }) => [
    name,
    { description, inputSchema: sdk.jsonSchema({ type: 'object', ...schema }) },
  ]);
  return Object.fromEntries(entries);
}

/** An `ai` model as the model of a session's `Agent`. The session's own emitter guards its calls. */
export function agentModel(languageModel: LanguageModel): Model {
  const model = resolveModel(languageModel);
  return {
    id: model.modelId,
    provider: model.provider,
    async generate({ messages, tools = [], signal }) {
      const system = messages.filter(({ role }) => role === 'system').map(({ content }) => asText(content));
      const turns = messages.filter(({ role }) => role !== 'system').map(toModelMessage);
      // Several providers take only a conversation that begins with the user, and does not end with the model.
      if (turns[0]?.role !== 'user') turns.unshift({ role: 'user', content: 'Begin.' });
      if (turns.at(-1)?.role === 'assistant') turns.push({ role: 'user', content: 'Go on.' });
      const { text, toolCalls, usage } = await sdk.generateText({
        model,
        system: system.join('\n\n') || undefined,
        messages: turns,
        tools: declared(tools),
        abortSignal: signal,
      });
      const calls = toolCalls.map(({ toolCallId, toolName, input, providerMetadata }) => {
        return { id: toolCallId, name: toolName, args: input as Json, state: signaturesIn(providerMetadata) };
      });
      return { content: text, toolCalls: calls, usage };
    },
  };
}
