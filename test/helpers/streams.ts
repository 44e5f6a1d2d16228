// One scripted response, streamed through each framework. A script is a list of `{ kind, text }` chunks, and may end with
// `{ kind: 'error' }`. Each driver gives what the reader got, and what the framework kept.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessageChunk } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';
import { MemorySaver } from '@langchain/langgraph';
import { Agent, tool as agentTool, MemorySession, setTracingDisabled } from '@openai/agents';
import { jsonSchema, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { tool as langchainTool } from 'langchain';
import { guard as guardAi } from '../../src/adapters/ai/index.js';
import { guard as guardLangchain } from '../../src/adapters/langchain/index.js';
import { guard as guardAgents } from '../../src/adapters/openai-agents/index.js';
import { InterceptionBlocked } from '../../src/index.js';

setTracingDisabled(true);

const ANY_OBJECT = { type: 'object', properties: {}, required: [], additionalProperties: true };
export const wholeOf = (script, kind) => script.flatMap((chunk) => (chunk.kind === kind ? chunk.text : [])).join('');

/** Plays a script, and notes for each piece that the reader gets how many characters the model had given by then. */
class Scene {
  got = { text: '', reasoning: '', 'tool-input': '' };
  arrivals = [];
  everything = [];
  given = 0;
  #hasPlayed = false;

  constructor(script, signal) {
    this.script = script;
    this.signal = signal;
  }

  /** After a tool call the model is asked again, and says nothing. */
  async *play(signal) {
    if (this.#hasPlayed) return;
    this.#hasPlayed = true;
    for (const chunk of this.script) {
      await nextTurn();
      await chunk.before?.(this);
      if (signal?.aborted) return;
      if (chunk.kind === 'error') throw new Error('the provider broke');
      this.given += chunk.text.length;
      yield chunk;
    }
    await nextTurn();
  }

  hear(kind, text) {
    if (!text) return;
    this.got[kind] += text;
    this.arrivals.push({ kind, text, given: this.given });
  }

  async read(stream, each) {
    try {
      for await (const item of await stream) {
        this.everything.push(JSON.stringify(item));
        await each(item);
      }
    } catch (error) {
      this.error = error.cause instanceof InterceptionBlocked ? error.cause : error;
    }
  }
}

async function* aiChunks(chunks) {
  const seen = [];
  const ending = function* ({ kind, part = kind }) {
    const id = String(part);
    if (kind !== 'tool-input') return yield { type: `${kind}-end`, id };
    yield { type: 'tool-input-end', id };
    yield { type: 'tool-call', toolCallId: id, toolName: 'lookup', input: wholeOf(seen, kind) };
  };
  for await (const chunk of chunks) {
    const [last, { kind, text, part = kind }] = [seen.at(-1), chunk];
    const isNew = (last?.part ?? last?.kind) !== part;
    if (isNew && last) yield* ending(last);
    if (isNew) yield { type: `${kind}-start`, id: String(part), toolName: 'lookup' };
    yield { type: `${kind}-delta`, id: String(part), delta: text };
    seen.push(chunk);
  }
  if (seen.length > 0) yield* ending(seen.at(-1));
  yield { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } };
}

async function ai(options, scene) {
  const doStream = async () => ({ stream: ReadableStream.from(aiChunks(scene.play())) });
  const result = guardAi(options).streamText({
    model: new MockLanguageModelV3({ doStream }),
    tools: { lookup: tool({ inputSchema: jsonSchema(ANY_OBJECT), execute: () => 'found' }) },
    prompt: 'hi',
    abortSignal: scene.signal,
    onError() {},
    onStepFinish: ({ response }) => {
      scene.kept = response.messages;
    },
  });
  await scene.read(result.fullStream, (part) => {
    if (part.type === 'error') scene.error = part.error;
    if (part.type.endsWith('-delta')) scene.hear(part.type.slice(0, -'-delta'.length), part.text ?? part.delta);
  });
}

export class ScriptedChat extends BaseChatModel {
  constructor(play, asBlocks) {
    super({});
    Object.assign(this, { play, asBlocks });
  }
  _llmType() {
    return 'scripted';
  }
  bindTools = () => this;
  async _generate(...given) {
    let message = new AIMessageChunk('');
    for await (const chunk of this._streamResponseChunks(...given)) message = message.concat(chunk.message);
    return { generations: [{ text: message.text, message }] };
  }
  async *_streamResponseChunks(_, { signal }, runManager) {
    let call = { id: 'c1', name: 'lookup' };
    yield new ChatGenerationChunk({ text: '', message: new AIMessageChunk('') });
    for await (const { kind, text, part } of this.play(signal)) {
      const index = part ?? (kind === 'text' ? 1 : 0);
      let fields = { content: [{ type: kind, [kind]: text, index }] };
      if (kind === 'tool-input')
        [fields, call] = [{ content: '', tool_call_chunks: [{ ...call, index: 9, args: text }] }, {}];
      else if (!this.asBlocks)
        fields = kind === 'text' ? { content: text } : { content: '', additional_kwargs: { reasoning_content: text } };
      const chunk = new ChatGenerationChunk({ text: kind === 'text' ? text : '', message: new AIMessageChunk(fields) });
      yield chunk;
      await runManager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

function hearMessage(scene, message) {
  if (message.type !== 'ai') return;
  scene.hear('reasoning', message.additional_kwargs.reasoning_content);
  for (const block of Array.isArray(message.content) ? message.content : []) scene.hear('reasoning', block.reasoning);
  scene.hear('text', message.text);
  for (const { args } of message.tool_call_chunks ?? []) scene.hear('tool-input', args);
}

const langchain = (asBlocks, read) => async (options, scene) => {
  const checkpointer = new MemorySaver();
  const agent = guardLangchain(options).createAgent({
    model: new ScriptedChat((signal) => scene.play(signal), asBlocks),
    tools: [langchainTool(() => 'found', { name: 'lookup', schema: ANY_OBJECT })],
    checkpointer,
  });
  const config = { configurable: { thread_id: 't' }, signal: scene.signal };
  await read(scene, agent, { messages: 'hi' }, config);
  scene.kept = [];
  for await (const { checkpoint, pendingWrites } of checkpointer.list(config))
    scene.kept.push(checkpoint.channel_values.messages, pendingWrites);
};

const rawEvent = (type, members) => ({ type: 'model', event: { type: `response.${type}`, ...members } });

async function* agentEvents(chunks) {
  const seen = [];
  yield { type: 'response_started' };
  for await (const chunk of chunks) {
    const { kind, text: delta, part } = chunk;
    if (kind === 'tool-input' && seen.at(-1)?.kind !== kind)
      yield rawEvent('output_item.added', { item: { type: 'function_call', id: 'fc', call_id: 'c1', arguments: '' } });
    if (seen.at(-1)?.kind === 'reasoning' && kind !== 'reasoning')
      yield rawEvent('reasoning_summary_text.done', { text: wholeOf(seen, 'reasoning') });
    if (kind === 'text') yield { type: 'output_text_delta', delta, itemId: `msg${part}` };
    if (kind === 'text') yield rawEvent('output_text.delta', { delta });
    if (kind === 'reasoning') yield rawEvent('reasoning_summary_text.delta', { delta, item_id: 'rs' });
    if (kind === 'tool-input') yield rawEvent('function_call_arguments.delta', { delta, item_id: 'fc' });
    seen.push(chunk);
  }
  const [reasoning, args] = ['reasoning', 'tool-input'].map((kind) => wholeOf(seen, kind));
  const parts = [...new Set(seen.filter(({ kind }) => kind === 'text').map(({ part }) => part))];
  const message = (text) => ({
    type: 'message',
    role: 'assistant',
    status: 'completed',
    content: [{ type: 'output_text', text }],
  });
  const output = [
    ...(reasoning ? [{ type: 'reasoning', content: [{ type: 'input_text', text: reasoning }] }] : []),
    ...parts.map((part) =>
      message(
        wholeOf(
          seen.filter((chunk) => chunk.part === part),
          'text',
        ),
      ),
    ),
    ...(args ? [{ type: 'function_call', callId: 'c1', name: 'lookup', arguments: args }] : []),
    ...(args || parts.length > 0 ? [] : [message('')]),
  ];
  const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
  yield { type: 'response_done', response: { id: 'resp', usage, output } };
  yield rawEvent('completed', { response: { output } });
}

async function agents(options, scene) {
  const agent = new Agent({
    name: 'support',
    model: { getResponse() {}, getStreamedResponse: () => agentEvents(scene.play()) },
    tools: [
      agentTool({ name: 'lookup', description: '', parameters: ANY_OBJECT, strict: false, execute: () => 'found' }),
    ],
  });
  const session = new MemorySession();
  const result = await guardAgents(options).run(agent, 'hi', { stream: true, session, signal: scene.signal });
  await scene.read(result, ({ data }) => {
    if (data?.type === 'output_text_delta') scene.hear('text', data.delta);
    if (data?.event?.type === 'response.reasoning_summary_text.delta') scene.hear('reasoning', data.event.delta);
    if (data?.event?.type === 'response.function_call_arguments.delta') scene.hear('tool-input', data.event.delta);
  });
  await result.completed.catch(() => {});
  scene.kept = [await session.getItems(), result.state.toJSON()];
}

const V3_DELTAS = {
  'text-delta': ['text', 'text'],
  'reasoning-delta': ['reasoning', 'reasoning'],
  'tool-call-delta': ['tool-input', 'args'],
};

const WAYS = {
  ai,
  'LangChain messages': langchain(false, (scene, agent, input, config) =>
    scene.read(agent.stream(input, { ...config, streamMode: 'messages' }), ([message]) => hearMessage(scene, message)),
  ),
  'LangChain events v2': langchain(true, (scene, agent, input, config) =>
    scene.read(agent.streamEvents(input, { ...config, version: 'v2' }), ({ event, data }) => {
      if (event === 'on_chat_model_stream') hearMessage(scene, data.chunk);
    }),
  ),
  'LangChain events v3': langchain(true, (scene, agent, input, config) =>
    scene.read(agent.streamEvents(input, { ...config, version: 'v3' }), ({ method, params: { data } }) => {
      const [kind, member] = (method === 'messages' && V3_DELTAS[data.delta?.type]) || [];
      if (kind) scene.hear(kind, data.delta[member]);
      if (data?.event === 'content-block-start') scene.hear('text', data.content.text);
      if (data?.delta?.fields?.args) scene.got['tool-input'] = data.delta.fields.args;
    }),
  ),
  'OpenAI Agents': agents,
};

export const STREAMING_WAYS = Object.keys(WAYS);

export async function streamed(way, emitter, script, signal) {
  const scene = new Scene(script, signal);
  await WAYS[way]({ emitter, agentId: 'support' }, scene);
  return Object.assign(scene, { all: scene.everything.join() + JSON.stringify(scene.kept ?? []) });
}

/** A text as chunks of this size. */
export const cut = (text, size = 4, kind = 'text', part = undefined) =>
  text.match(new RegExp(`.{1,${size}}`, 'gs')).map((chunk) => ({ kind, text: chunk, part }));
