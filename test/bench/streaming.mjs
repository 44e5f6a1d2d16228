// What the guard adds to each chunk of a streamed response, through each framework. The sides take turns.
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessageChunk } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';
import * as agents from '@openai/agents';
import * as ai from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import * as langchain from 'langchain';
import { allow, InterceptionEmitter } from 'verdictlog';
import { guard as guardAi } from 'verdictlog/adapters/ai';
import { GuardedRun } from 'verdictlog/adapters/kit';
import { guard as guardLangchain } from 'verdictlog/adapters/langchain';
import { guard as guardAgents } from 'verdictlog/adapters/openai-agents';
import { allowTools, redact } from 'verdictlog/policies';
import { median, round, seed, workloads } from './measure.mjs';

agents.setTracingDisabled(true);

const prose = workloads.contexts(seed)['text-1m'].context.target;
const inChunks = (text, count) => text.slice(0, count * 4).match(/.{1,4}/gs);
const optionsWith = (policy) => ({ emitter: new InterceptionEmitter().register(policy), agentId: 'bench' });

class Chat extends BaseChatModel {
  _llmType() {
    return 'bench';
  }
  bindTools = () => this;
  async *_streamResponseChunks(_, __, runManager) {
    for (const text of this.chunks) {
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk({ id: 'm', content: text }) });
      yield chunk;
      await runManager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

const chat = new Chat({});
const langchainAgents = new Map();

/** Each streams the chunks, with a guard if it is given options, and yields the text that a reader gets. */
const FRAMEWORKS = {
  async *ai(chunks, options) {
    function* parts() {
      yield { type: 'text-start', id: 't' };
      for (const delta of chunks) yield { type: 'text-delta', id: 't', delta };
      yield { type: 'text-end', id: 't' };
      yield { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } };
    }
    const model = new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(parts()) }) });
    yield* (options ? guardAi(options) : ai).streamText({ model, prompt: 'hi' }).textStream;
  },
  async *LangChain(chunks, options) {
    chat.chunks = chunks;
    // An application makes its agent once.
    if (!langchainAgents.has(options))
      langchainAgents.set(options, (options ? guardLangchain(options) : langchain).createAgent({ model: chat }));
    const agent = langchainAgents.get(options);
    for await (const [message] of await agent.stream({ messages: 'hi' }, { streamMode: 'messages' }))
      yield message.text;
  },
  async *'OpenAI Agents'(chunks, options) {
    async function* getStreamedResponse() {
      for (const delta of chunks) yield { type: 'output_text_delta', delta };
      const output = [
        {
          type: 'message',
          role: 'assistant',
          status: 'completed',
          content: [{ type: 'output_text', text: chunks.join('') }],
        },
      ];
      yield {
        type: 'response_done',
        response: { id: 'r', output, usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 } },
      };
    }
    const agent = new agents.Agent({ name: 'bench', model: { getResponse() {}, getStreamedResponse } });
    yield* (await (options ? guardAgents(options) : agents).run(agent, 'hi', { stream: true })).toTextStream();
  },
};

async function microsecondsAChunk(stream, chunks) {
  const start = performance.now();
  let got = '';
  for await (const text of stream) got += text;
  const elapsed = performance.now() - start;
  if (got !== chunks.join('')) throw new Error('the reader did not get the text');
  return (elapsed * 1000) / chunks.length;
}

const throughFrameworks = {};
for (const [name, stream] of Object.entries(FRAMEWORKS)) {
  for (const count of [500, 4000, 16_000]) {
    const chunks = inChunks(prose, count);
    const sides = [undefined, optionsWith(allowTools([])), optionsWith(redact())];
    const samples = sides.map(() => []);
    for (const began = performance.now(); performance.now() - began < 3000 || samples[0].length < 5; )
      for (const [side, options] of sides.entries())
        samples[side].push(await microsecondsAChunk(stream(chunks, options), chunks));
    const [bare, open, gated] = samples.map(median);
    throughFrameworks[`${name}, ${count} chunks`] = {
      'unguarded µs': round(bare),
      'allowTools adds': round(open - bare),
      'redact adds': round(gated - bare),
    };
  }
}
console.table(throughFrameworks);

// The gate alone, whose cost the frameworks' own would hide, on far longer responses.
const ownPolicy = { intercept: allow, cleanPrefix: (text) => (text.includes('SECRET') ? 0 : text.length - 5) };
const CASES = {
  'redact, prose': [redact(), prose],
  'redact and a pattern, prose': [redact({ patterns: { order: /ORD-\d{6}/ } }), prose],
  'redact, an address every 400 characters': [redact(), prose.replace(/.{380}\S*/gs, '$& desk@example.com')],
  'redact, one endless word': [redact(), 'a'.repeat(1e6)],
  'redact, endless digits in groups': [redact(), '4111 '.repeat(2e5)],
  'cleanPrefix alone, prose': [ownPolicy, prose],
};
const alone = {};
for (const [name, [policy, text]] of Object.entries(CASES)) {
  alone[name] = {};
  for (const count of [2500, 25_000, 250_000]) {
    const chunks = inChunks(text, count);
    const samples = [];
    for (const began = performance.now(); performance.now() - began < 1000 || samples.length < 3; ) {
      const gate = new GuardedRun(optionsWith(policy), 'bench').stream('model');
      const start = performance.now();
      for (const chunk of chunks) await gate.write({ kind: 'text', id: 't', text: chunk });
      samples.push(((performance.now() - start) * 1000) / chunks.length);
    }
    alone[name][`µs a chunk, of ${count}`] = round(median(samples));
  }
}
console.table(alone);
