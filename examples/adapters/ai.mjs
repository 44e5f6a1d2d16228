// npm install ai zod, and then: node ai.mjs
import { stepCountIs, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { allow, deny, InterceptionEmitter, openPipeline } from 'verdictlog';
import { guard } from 'verdictlog/adapters/ai';
import { z } from 'zod';

const audit = await openPipeline();
const emitter = new InterceptionEmitter({ sink: audit.sink }).register({
  points: ['pre_tool_call'],
  intercept: ({ target }) => (target.amount > 100 ? deny('large_refund') : allow()),
});

// Your provider's model goes here. This one asks for a refund of 900.
const model = new MockLanguageModelV3({
  doGenerate: {
    content: [{ type: 'tool-call', toolCallId: 'c1', toolName: 'refund', input: '{"amount":900}' }],
    finishReason: { unified: 'tool-calls' },
    usage: { inputTokens: {}, outputTokens: {} },
  },
});

const { generateText } = guard({ emitter, agentId: 'support', conversationId: 'thread-1' });
const { content } = await generateText({
  model,
  tools: { refund: tool({ inputSchema: z.object({ amount: z.number() }), execute: () => 'refunded' }) },
  stopWhen: stepCountIs(1),
  prompt: 'Refund my order.',
});
console.log(content.at(-1).error.message); // pre_tool_call was denied: large_refund
await audit.shutdown();
