// npm install @openai/agents zod, and then: node openai-agents.mjs
import { Agent, setTracingDisabled, tool, Usage } from '@openai/agents';
import { allow, deny, InterceptionEmitter, openPipeline } from 'verdictlog';
import { guard } from 'verdictlog/adapters/openai-agents';
import { z } from 'zod';

const audit = await openPipeline();
const emitter = new InterceptionEmitter({ sink: audit.sink }).register({
  points: ['pre_tool_call'],
  intercept: ({ target }) => (target.amount > 100 ? deny('large_refund') : allow()),
});

// Your provider's model goes here. This one asks for a refund of 900, and sends no traces to OpenAI.
setTracingDisabled(true);
const call = { type: 'function_call', callId: 'c1', name: 'refund', arguments: '{"amount":900}' };
const model = { getResponse: async () => ({ usage: new Usage(), output: [call] }), async *getStreamedResponse() {} };

const refund = tool({
  name: 'refund',
  description: 'Refunds.',
  parameters: z.object({ amount: z.number() }),
  execute: () => 'refunded',
});
const agent = new Agent({ name: 'support', model, tools: [refund], toolUseBehavior: 'stop_on_first_tool' });

const { run } = guard({ emitter, agentId: 'support', conversationId: 'thread-1' });
console.log((await run(agent, 'Refund my order.')).finalOutput); // pre_tool_call was denied: large_refund
await audit.shutdown();
