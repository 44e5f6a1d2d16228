// What an adapter adds to a tool call beyond its emissions. The three sides take turns, call by call.
import { ToolMessage } from '@langchain/core/messages';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { AgentContextBuilder, allow, InterceptionEmitter } from 'verdictlog';
import { guardMiddleware } from 'verdictlog/adapters/langchain';
import { guardServer } from 'verdictlog/adapters/mcp';
import { GuardedCall } from '../../dist/src/adapters/ai/guarded-call.js';
import { median, round, seed, workloads } from './measure.mjs';

const emitter = new InterceptionEmitter().register({ intercept: allow });
const options = { emitter, agentId: 'bench' };
const { signal } = new AbortController();
const standard = workloads.contexts(seed);
const args = standard['call-1k'].context.target;
const rows = standard['rows-1m'].context.target;
const RESULTS = { '1 KB': args, '100 KB': rows.slice(0, 800), '1 MB': rows };

/** Each gives the call that the framework makes, without and with the adapter, and the result as interceptors see it. */
const ADAPTERS = {
  ai(result) {
    const tools = { lookup: { execute: async () => result } };
    const guarded = new GuardedCall(options).settings({ tools }).tools;
    const call = async ({ lookup }) => {
      await lookup.needsApproval?.(args, { toolCallId: 'c', messages: [] });
      return lookup.execute(args, { toolCallId: 'c', messages: [], abortSignal: signal });
    };
    return { bare: () => call(tools), guarded: () => call(guarded), shown: result };
  },
  langchain(result) {
    const content = JSON.stringify(result);
    const request = { toolCall: { id: 'c', name: 'lookup', args }, state: {}, runtime: { writer() {}, signal } };
    const [bare, { wrapToolCall }] = [
      async () => new ToolMessage({ content, tool_call_id: 'c' }),
      guardMiddleware(options),
    ];
    return { bare, guarded: () => wrapToolCall(request, bare), shown: content };
  },
  mcp(result) {
    const shown = { content: [], structuredContent: { result } };
    const callOf = (server) => {
      server.setRequestHandler(CallToolRequestSchema, async () => shown);
      const request = { method: 'tools/call', params: { name: 'lookup', arguments: args } };
      return () => server._requestHandlers.get('tools/call')(request, { requestId: 1, signal });
    };
    const server = () => new Server({ name: 'bench', version: '1' }, { capabilities: { tools: {} } });
    return { bare: callOf(server()), guarded: callOf(guardServer(server(), options)), shown, isSession: true };
  },
};

const table = {};
for (const [name, make] of Object.entries(ADAPTERS)) {
  for (const [size, result] of Object.entries(RESULTS)) {
    const { bare, guarded, shown, isSession } = make(result);
    const contexts = new AgentContextBuilder({ agentId: 'bench', framework: 'bench', sessionId: 's' });
    const before = () => (isSession ? [contexts.agentStartup(), contexts.input(args)] : []);
    const after = () => (isSession ? [contexts.output(shown), contexts.agentShutdown()] : []);
    async function emissions() {
      const call = [contexts.preToolCall('c', 'lookup', args), contexts.postToolCall('c', 'lookup', args, shown)];
      for (const context of [...before(), ...call, ...after()]) await emitter.emit(context);
    }
    const samples = [[], [], []];
    for (const began = performance.now(); performance.now() - began < 2000; ) {
      for (const [side, work] of [bare, emissions, guarded].entries()) {
        const start = performance.now();
        await work();
        samples[side].push((performance.now() - start) * 1000);
      }
    }
    if (emitter.takeRecords().some(({ verdict }) => verdict.decision !== 'allow')) throw new Error('a call was denied');
    const [alone, emitted, whole] = samples.map(median);
    table[`${name}, result of ${size}`] = {
      'emissions µs': round(emitted),
      'adapter adds µs': round(whole - emitted - alone),
    };
  }
}
console.table(table);
