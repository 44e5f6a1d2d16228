// npm install langchain @langchain/core zod, and then: node langchain.mjs
import { fakeModel } from '@langchain/core/testing';
import { AIMessage, tool } from 'langchain';
import { allow, deny, InterceptionEmitter, openPipeline } from 'verdictlog';
import { guard } from 'verdictlog/adapters/langchain';
import { z } from 'zod';

const audit = await openPipeline();
const emitter = new InterceptionEmitter({ sink: audit.sink }).register({
  points: ['pre_tool_call'],
  intercept: ({ target }) => (target.amount > 100 ? deny('large_refund') : allow()),
});

const { createAgent } = guard({ emitter, agentId: 'support' });
const agent = createAgent({
  // Your provider's model goes here. This one asks for a refund of 900.
  model: fakeModel()
    .respondWithTools([{ name: 'refund', args: { amount: 900 } }])
    .respond(new AIMessage('I may not.')),
  tools: [tool(() => 'refunded', { name: 'refund', schema: z.object({ amount: z.number() }) })],
});
const { messages } = await agent.invoke({ messages: 'Refund my order.' }, { configurable: { thread_id: 'thread-1' } });
console.log(messages.at(-2).content); // pre_tool_call was denied: large_refund
await audit.shutdown();
