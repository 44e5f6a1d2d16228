// After a transform, what a provider gets back must say what passed, and be a request that the provider takes.
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { ChatAnthropic } from '@langchain/anthropic';
import { ChatOpenAI } from '@langchain/openai';
import * as agents from '@openai/agents';
import { stepCountIs, tool } from 'ai';
import { tool as langchainTool } from 'langchain';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { guard as guardAi } from '../../src/adapters/ai/index.js';
import { guard as guardLangchain } from '../../src/adapters/langchain/index.js';
import { guard as guardAgents } from '../../src/adapters/openai-agents/index.js';
import { redact } from '../../src/policies/index.js';
import { emitterOf } from '../helpers/emitter.js';
import { providerServer } from '../helpers/provider-server.js';
import { drain } from './contract.js';

agents.setTracingDisabled(true);
globalThis.AI_SDK_LOG_WARNINGS = false;

const [apiKey, schema, execute] = ['none', z.object({ q: z.string() }), () => 'found'];

const withAi = (modelAt) => (options, url, streams) => {
  const settings = {
    model: modelAt(url),
    tools: { lookup: tool({ inputSchema: schema, execute }) },
    stopWhen: stepCountIs(3),
    prompt: 'hi',
  };
  const { generateText, streamText } = guardAi(options);
  return streams ? streamText({ ...settings, includeRawChunks: true }).fullStream : generateText(settings);
};

const withLangchain = (modelAt) => (options, url, streams) => {
  const tools = [langchainTool(execute, { name: 'lookup', description: 'Looks up.', schema })];
  const agent = guardLangchain(options).createAgent({ model: modelAt(url), tools });
  return streams
    ? agent.stream({ messages: 'hi' }, { streamMode: ['messages', 'values'] })
    : agent.invoke({ messages: 'hi' });
};

async function withAgents(options, url, stream, settings) {
  const modelProvider = new agents.OpenAIProvider({ apiKey, baseURL: url });
  const tools = [agents.tool({ name: 'lookup', description: 'Looks up.', parameters: schema, execute })];
  const runner = new (guardAgents(options).Runner)({ modelProvider });
  const result = await runner.run(new agents.Agent({ name: 'support', model: 'gpt-5', tools }), 'hi', {
    stream,
    ...settings,
  });
  return stream ? result : { history: result.history, responses: result.rawResponses };
}

const CLIENTS = {
  'ai, OpenAI': withAi((baseURL) => createOpenAI({ apiKey, baseURL }).responses('gpt-5')),
  'ai, Anthropic': withAi((baseURL) => createAnthropic({ apiKey, baseURL })('claude-sonnet-4-5')),
  'LangChain, OpenAI': withLangchain(
    (baseURL) => new ChatOpenAI({ apiKey, model: 'gpt-5', useResponsesApi: true, configuration: { baseURL } }),
  ),
  'LangChain with standard blocks, Anthropic': withLangchain(
    (anthropicApiUrl) =>
      new ChatAnthropic({ apiKey, model: 'claude-sonnet-4-5', anthropicApiUrl, outputVersion: 'v1' }),
  ),
  'LangChain, Anthropic': withLangchain(
    (anthropicApiUrl) => new ChatAnthropic({ apiKey, model: 'claude-sonnet-4-5', anthropicApiUrl }),
  ),
  'OpenAI Agents': withAgents,
};

const CLEAN = { reasoning: 'I should look this up first.', text: 'Let me look at your order.', args: { q: 'order' } };
const SECRET = 'Write to jane.doe@example.com today.';
const WITH_SECRET = { reasoning: { reasoning: SECRET }, text: { text: SECRET }, args: { args: { q: SECRET } } };

describe.each(
  Object.keys(CLIENTS).flatMap((client) => [
    [client, false],
    [client, true],
  ]),
)('%s, streaming: %s', (client, streams) => {
  async function run(answer, points) {
    const provider = await providerServer(answer, { text: 'All done.' });
    const options = { emitter: emitterOf([redact({ points })]), agentId: 'support' };
    const userSaw = JSON.stringify(await drain(() => CLIENTS[client](options, provider.url, streams)));
    expect([provider.refusals, provider.sent.length], userSaw.slice(-300)).toEqual([[], 2]);
    return { userSaw, sent: provider.sent[1], understood: provider.understood[1] };
  }

  test.each([
    ['text', 'post_model_call'],
    ['text', 'output'],
    ['text', 'pre_model_call'],
    ['args', 'post_model_call'],
    ['args', 'pre_model_call'],
  ])('the model goes on from the masked %s, after a transform at %s', async (part, point) => {
    const { understood, userSaw } = await run({ ...CLEAN, ...WITH_SECRET[part] }, [point]);
    expect(understood).toContain('Write to [REDACTED:email] today.');
    expect(point === 'pre_model_call' ? understood : understood + userSaw).not.toContain('jane');
    // LangChain does not keep OpenAI's encrypted reasoning from a stream.
    if (!(streams && client === 'LangChain, OpenAI'))
      expect(understood, "the reasoning's own state").toContain('SEALED');
  });

  test.each(['post_model_call', 'pre_model_call'])(
    'reasoning that is masked at %s takes its state with it',
    async (point) => {
      const { understood, userSaw } = await run({ ...CLEAN, ...WITH_SECRET.reasoning }, [point]);
      expect(point === 'pre_model_call' ? understood : understood + userSaw).not.toMatch(/jane/);
      expect([understood.includes('SEALED'), understood.includes(CLEAN.text)]).toEqual([false, true]);
    },
  );

  test('a response that passes unchanged goes back just as it would with no judge of it', async () => {
    expect((await run(CLEAN)).sent).toBe((await run(CLEAN, ['input'])).sent);
  });
});

test.each([false, true])(
  'with previousResponseId, an Agents run goes on from what passed (streaming: %s)',
  async (stream) => {
    const provider = await providerServer(
      { text: 'Earlier words.' },
      { ...CLEAN, text: SECRET },
      { text: 'All done.' },
    );
    const options = { emitter: emitterOf([redact()]), agentId: 'support' };
    await withAgents(options, provider.url, false);
    await drain(() => withAgents(options, provider.url, stream, { previousResponseId: 'resp_0' }));
    expect(provider.refusals).toEqual([]);
    expect(provider.understood[2]).toMatch(/Earlier words.*"hi".*Write to \[REDACTED:email\].*function_call.*found/);
    expect(provider.understood[2]).not.toContain('jane');
  },
);

test("an Agents reader of the provider's own events gets the text as it comes, and once", async () => {
  const provider = await providerServer({ text: `${SECRET} ${CLEAN.text}` });
  const events = await drain(() =>
    withAgents({ emitter: emitterOf([redact()]), agentId: 'support' }, provider.url, true),
  );
  const raw = events.flatMap(({ data }) => data?.event ?? []);
  const deltas = raw.filter(({ type }) => type === 'response.output_text.delta').map(({ delta }) => delta);
  expect([raw[0].type, deltas[0], deltas.join('')]).toEqual([
    'response.created',
    'Write ',
    `Write to [REDACTED:email] today. ${CLEAN.text}`,
  ]);
});
