// npm install @modelcontextprotocol/sdk zod, and then: node mcp.mjs
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { allow, deny, InterceptionEmitter, openPipeline } from 'verdictlog';
import { guardServer } from 'verdictlog/adapters/mcp';
import { z } from 'zod';

const audit = await openPipeline();
const emitter = new InterceptionEmitter({ sink: audit.sink }).register({
  points: ['pre_tool_call'],
  intercept: ({ target }) => (target.amount > 100 ? deny('large_refund') : allow()),
});

const server = guardServer(new McpServer({ name: 'shop', version: '1' }), { emitter, agentId: 'shop' });
server.registerTool('refund', { inputSchema: { amount: z.number() } }, () => ({
  content: [{ type: 'text', text: 'refunded' }],
}));

// Your transport goes here. This one leads to a client that asks for a refund of 900.
const [near, far] = InMemoryTransport.createLinkedPair();
const client = new Client({ name: 'caller', version: '1' });
await Promise.all([server.connect(far), client.connect(near)]);
const { content } = await client.callTool({ name: 'refund', arguments: { amount: 900 } });
console.log(content[0].text); // pre_tool_call was denied: large_refund
await audit.shutdown();
