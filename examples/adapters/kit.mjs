// node kit.mjs: an agent loop with no framework, guarded through the kit. Any framework can be covered in this way.
import { InterceptionEmitter, openPipeline } from 'verdictlog';
import { GuardedRun, isStop } from 'verdictlog/adapters/kit';
import { allowTools, redact } from 'verdictlog/policies';

// Your provider's client goes here. This one asks for a refund, and then repeats what it was told.
async function* chat(messages) {
  const last = messages.at(-1);
  if (last.role === 'user') yield { call: { id: 'c1', name: 'refund', args: { amount: 900 } } };
  else for (const text of `${last.content}. Write to desk@example.com for help.`.match(/.{1,4}/g)) yield { text };
}
const tools = { lookup: () => 'shipped', refund: () => 'refunded' };

/** One call of the model. Its text goes to `send` as fast as the policies let it. */
async function step(run, messages, send) {
  const chunks = chat(await run.request('my-model', messages));
  const gate = run.stream('my-model');
  const response = { content: '', tool_calls: [], finish_reason: 'stop' };
  try {
    for await (const { text = '', call } of chunks) {
      response.content += text;
      if (call) response.tool_calls.push(call);
      for (const piece of await gate.write({ kind: 'text', id: 'answer', text })) send(piece.text);
    }
  } catch (error) {
    if (!isStop(error)) await gate.abandon();
    throw error;
  }
  const passed = await run.response('my-model', response);
  const content = passed.content && (await run.output(passed.content));
  const [rest] = await gate.restOf([{ kind: 'text', id: 'answer', text: content }], passed !== response);
  send(rest);
  return { role: 'assistant', content, tool_calls: passed.tool_calls };
}

async function answer(run, question, send) {
  await run.start(Object.keys(tools));
  const messages = [{ role: 'user', content: await run.input(question) }];
  for (;;) {
    const message = await step(run, messages, send);
    if (message.tool_calls.length === 0) return;
    messages.push(message);
    for (const call of message.tool_calls) {
      const isUnknown = !Object.hasOwn(tools, call.name);
      // A denied call does not run, and the model is told why.
      const content = await run
        .tool(call, (args) => tools[call.name](args), { isUnknown })
        .catch((error) => error.message);
      messages.push({ role: 'tool', content });
    }
  }
}

const audit = await openPipeline();
const emitter = new InterceptionEmitter({ sink: audit.sink }).register(allowTools(['lookup'])).register(redact());
const run = new GuardedRun({ emitter, agentId: 'support' }, 'my-loop');
// pre_tool_call was denied: tool_not_allowed. Write to [REDACTED:email] for help.
await run.until(answer(run, 'Refund my order.', (text) => process.stdout.write(text)));
await audit.shutdown();
