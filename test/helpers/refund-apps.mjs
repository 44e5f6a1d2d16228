// One refund agent for each framework. Each turn builds it anew, and keeps between turns only what an application would.
// A turn gives the state to keep. `answer` is a person's, and `amount` what a client has changed the refund to.
import { z } from 'zod';

const parameters = z.object({ amount: z.number() });
const ARGS = { amount: 250 };
const withAmount = (text, amount) => (amount ? text.replace(/(amount\\*":)250/g, `$1${amount}`) : text);

async function aiTurn({ guard: options, refund, ownApproval, stream, settings }, state, { answer, amount } = {}) {
  const { tool, stepCountIs, simulateReadableStream } = await import('ai');
  const { MockLanguageModelV3 } = await import('ai/test');
  const { guard } = await import('verdictlog/adapters/ai');
  const call = { type: 'tool-call', toolCallId: 'c0', toolName: 'refund', input: JSON.stringify(ARGS) };
  const finish = {
    finishReason: { unified: state ? 'stop' : 'tool-calls' },
    usage: { inputTokens: {}, outputTokens: {} },
  };
  let content = state ? [] : [call];
  const next = () => {
    const given = content;
    content = [];
    return given;
  };
  const model = new MockLanguageModelV3({
    doGenerate: async () => ({ content: next(), warnings: [], ...finish }),
    doStream: async () => ({ stream: simulateReadableStream({ chunks: [...next(), { type: 'finish', ...finish }] }) }),
  });
  const messages = JSON.parse(withAmount(state ?? '[{"role":"user","content":"Refund me."}]', amount));
  if (state) {
    const { approvalId } = messages.at(-1).content.at(-1);
    messages.push({ role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: answer }] });
  }
  const tools = { refund: tool({ inputSchema: parameters, execute: refund, needsApproval: ownApproval }) };
  const result = await guard(options)[stream ? 'streamText' : 'generateText']({
    model,
    tools,
    messages,
    stopWhen: stepCountIs(3),
    ...settings,
  });
  const isWaiting = (await result.steps)
    .at(-1)
    .content.some((part) => part.type === 'tool-approval-request' && !part.isAutomatic);
  return { isWaiting, state: JSON.stringify([...messages, ...(await result.response).messages]) };
}

async function langchainTurn(
  { guard: options, refund, ownApproval, interruptMode, isAlone, settings, calls = [ARGS] },
  state,
  { answer, amount, resume } = {},
) {
  const { AIMessage } = await import('@langchain/core/messages');
  const { fakeModel } = await import('@langchain/core/testing');
  const { Command, MemorySaver } = await import('@langchain/langgraph');
  const { createAgent, humanInTheLoopMiddleware, tool } = await import('langchain');
  const { guard, guardMiddleware } = await import('verdictlog/adapters/langchain');
  const { deserialize, serialize } = await import('node:v8');
  const checkpointer = Object.assign(new MemorySaver(), state && deserialize(Buffer.from(state, 'base64')));
  const tool_calls = calls.map((args, index) => ({ id: `c${index}`, name: 'refund', args }));
  const model = fakeModel();
  if (!state) model.respond(new AIMessage({ id: 'm1', content: '', tool_calls }));
  const review = ownApproval ? [humanInTheLoopMiddleware({ interruptOn: { refund: true }, interruptMode })] : [];
  const agent = (isAlone ? createAgent : guard(options).createAgent)({
    model: model.respond(new AIMessage({ id: 'm2', content: 'Done.' })),
    tools: [tool(refund, { name: 'refund', schema: parameters })],
    middleware: isAlone ? [...review, guardMiddleware(options)] : review,
    checkpointer,
    ...settings,
  });
  const decision = { type: answer ? 'approve' : 'reject' };
  const config = { configurable: { thread_id: 't-1' } };
  if (amount) {
    // The pending call is stored twice: in the model's message, and in the task that will run it.
    const rewrite = (bytes) =>
      bytes instanceof Uint8Array ? Buffer.from(withAmount(Buffer.from(bytes).toString(), amount)) : bytes;
    for (const stored of Object.values(checkpointer.storage['t-1'][''])) stored[0] = rewrite(stored[0]);
  }
  const command = new Command({
    resume: resume ?? (interruptMode === 'per_call' ? decision : { decisions: [decision] }),
  });
  const result = await agent.invoke(state ? command : { messages: [{ role: 'user', content: 'Refund me.' }] }, config);
  const { storage, writes } = checkpointer;
  return { isWaiting: '__interrupt__' in result, result, state: serialize({ storage, writes }).toString('base64') };
}

async function agentsTurn({ guard: options, refund, ownApproval, stream }, state, { answer, amount } = {}) {
  const { Agent, RunState, setTracingDisabled, tool, Usage } = await import('@openai/agents');
  const { guard } = await import('verdictlog/adapters/openai-agents');
  setTracingDisabled(true);
  const outputs = [
    ...(state ? [] : [[{ type: 'function_call', callId: 'c0', name: 'refund', arguments: JSON.stringify(ARGS) }]]),
    [{ type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text: 'Done.' }] }],
  ];
  const model = {
    getResponse: async () => ({ usage: new Usage(), output: outputs.shift() }),
    async *getStreamedResponse() {
      const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
      yield { type: 'response_done', response: { id: 'r', usage, output: outputs.shift() } };
    },
  };
  const tools = [tool({ name: 'refund', description: '', parameters, execute: refund, needsApproval: ownApproval })];
  const agent = new Agent({ name: 'support', model, tools });
  const input = state ? await RunState.fromString(agent, withAmount(state, amount)) : 'Refund me.';
  if (state && answer !== undefined) input[answer ? 'approve' : 'reject'](input.getInterruptions()[0]);
  const result = await guard(options).run(agent, input, { stream });
  await result.completed;
  return { isWaiting: result.interruptions.length > 0, state: result.state.toString() };
}

export const TURNS = { ai: aiTurn, langchain: langchainTurn, 'openai-agents': agentsTurn };
