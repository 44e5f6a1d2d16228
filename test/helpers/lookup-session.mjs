/** The session of fixtures/journal-2: an agent whose tool's result waits for an approval that does not expire. */
export function lookupSession(verdictlog, z, journal, called = []) {
  const { Agent, escalate, InterceptionEmitter, message, Protocol, replies, Script, Session, send, tool } = verdictlog;
  const Text = message('Text', z.object({ text: z.string() }), { jsonSchema: {} });
  const lookup = tool({ name: 'lookup', execute: () => called.push('tool') && 'found 顧客' });
  const model = replies(({ messages }) => {
    called.push('model');
    const { role, content } = messages.at(-1);
    return role === 'tool' ? Text({ text: content }) : { toolCalls: [{ name: 'lookup' }] };
  });
  const emitter = new InterceptionEmitter({ approvalExpiryMs: Infinity });
  emitter.register({ points: ['post_tool_call'], intercept: () => escalate('sensitive') }, 'review');
  const cast = { A: new Script([Text({ text: 'hello' })]), B: new Agent(model, '', { tools: [lookup] }) };
  return new Session(new Protocol(send('A', 'B', Text), send('B', 'A', Text)), cast, { id: 's-1', journal, emitter });
}
