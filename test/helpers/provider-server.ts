// A model provider on loopback, for the providers' real client packages. Like OpenAI's Responses API, it stores what it
// has said, resolves references to that, and refuses a stored reasoning item that is parted from the item after it.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

const inThrees = (text) => text.match(/.{1,3}/gs) ?? [];

function* responseEvents(response) {
  yield { type: 'response.created', response: { ...response, status: 'in_progress', output: [] } };
  for (const [output_index, item] of response.output.entries()) {
    const place = { item_id: item.id, output_index };
    const empty = { message: { content: [] }, reasoning: { summary: [] }, function_call: { arguments: '' } }[item.type];
    yield { type: 'response.output_item.added', output_index, item: { ...item, ...empty } };
    if (item.type === 'reasoning') {
      const [{ text }] = item.summary;
      const summary = { ...place, summary_index: 0 };
      yield { type: 'response.reasoning_summary_part.added', ...summary, part: { type: 'summary_text', text: '' } };
      for (const delta of inThrees(text)) yield { type: 'response.reasoning_summary_text.delta', ...summary, delta };
      yield { type: 'response.reasoning_summary_text.done', ...summary, text };
      yield { type: 'response.reasoning_summary_part.done', ...summary, part: item.summary[0] };
    }
    for (const delta of inThrees(item.content?.[0].text ?? ''))
      yield { type: 'response.output_text.delta', ...place, content_index: 0, delta };
    for (const delta of inThrees(item.arguments ?? ''))
      yield { type: 'response.function_call_arguments.delta', ...place, delta };
    yield { type: 'response.output_item.done', output_index, item };
  }
  yield { type: 'response.completed', response };
}

function openai({ reasoning, text, args }, turn, body, store) {
  const output = [
    reasoning && {
      type: 'reasoning',
      id: `rs_${turn}`,
      summary: [{ type: 'summary_text', text: reasoning }],
      encrypted_content: 'SEALED',
    },
    text && {
      type: 'message',
      id: `msg_${turn}`,
      role: 'assistant',
      status: 'completed',
      content: [{ type: 'output_text', text, annotations: [] }],
    },
    args && {
      type: 'function_call',
      id: `fc_${turn}`,
      call_id: `call_${turn}`,
      name: 'lookup',
      arguments: JSON.stringify(args),
      status: 'completed',
    },
  ].filter(Boolean);
  const given = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input;
  const ids = given.map(({ id }) => id);
  for (const [index, id] of ids.entries()) {
    const { next, reasoningId } = store.get(id) ?? {};
    if (id?.startsWith('rs_') && ids[index + 1] !== next) throw new Error(`${id} lacks its required following item`);
    if (reasoningId && !ids.includes(reasoningId)) throw new Error(`${id} lacks its required reasoning item`);
  }
  const understood = [
    ...(store.get(body.previous_response_id) ?? []),
    ...given.map((item) => store.get(item.id)?.item ?? item),
  ];
  for (const [index, item] of output.entries())
    store.set(item.id, { item, next: output[index + 1]?.id, reasoningId: reasoning && `rs_${turn}` });
  store.set(`resp_${turn}`, [...understood, ...output]);
  const usage = { input_tokens: 3, output_tokens: 2, total_tokens: 5 };
  const response = {
    id: `resp_${turn}`,
    object: 'response',
    created_at: 1,
    model: body.model,
    status: 'completed',
    output,
    usage,
  };
  return { understood, response, events: responseEvents(response) };
}

function* messageEvents(message) {
  yield { type: 'message_start', message: { ...message, content: [], stop_reason: null } };
  for (const [index, block] of message.content.entries()) {
    const empty = { thinking: { thinking: '', signature: '' }, text: { text: '' }, tool_use: { input: {} } }[
      block.type
    ];
    yield { type: 'content_block_start', index, content_block: { ...block, ...empty } };
    const deltas = [
      ...inThrees(block.thinking ?? '').map((thinking) => ({ type: 'thinking_delta', thinking })),
      ...(block.signature ? [{ type: 'signature_delta', signature: block.signature }] : []),
      ...inThrees(block.text ?? '').map((text) => ({ type: 'text_delta', text })),
      ...inThrees(JSON.stringify(block.input) ?? '').map((partial_json) => ({
        type: 'input_json_delta',
        partial_json,
      })),
    ];
    for (const delta of deltas) yield { type: 'content_block_delta', index, delta };
    yield { type: 'content_block_stop', index };
  }
  yield {
    type: 'message_delta',
    delta: { stop_reason: message.stop_reason, stop_sequence: null },
    usage: message.usage,
  };
  yield { type: 'message_stop' };
}

function anthropic({ reasoning, text, args }, turn, body, store) {
  const content = [
    reasoning && { type: 'thinking', thinking: reasoning, signature: `SEALED${turn}` },
    text && { type: 'text', text },
    args && { type: 'tool_use', id: `call_${turn}`, name: 'lookup', input: args },
  ].filter(Boolean);
  for (const { type, thinking, signature } of body.messages.flatMap((message) => message.content))
    if (type === 'thinking' && store.get(signature) !== thinking)
      throw new Error('a thinking block does not fit its signature');
  store.set(`SEALED${turn}`, reasoning);
  const usage = { input_tokens: 3, output_tokens: 2 };
  const stop_reason = args ? 'tool_use' : 'end_turn';
  const response = {
    id: `msg_${turn}`,
    type: 'message',
    role: 'assistant',
    model: body.model,
    content,
    stop_reason,
    stop_sequence: null,
    usage,
  };
  return { understood: body.messages, response, events: messageEvents(response) };
}

/** It gives these `{ reasoning, text, args }` in turn. `understood` has each request as the model would read it. */
export async function providerServer(...answers) {
  const [store, provider] = [new Map(), { sent: [], understood: [], refusals: [] }];
  const server = createServer(async (request, reply) => {
    const body = await json(request);
    const turn = provider.sent.push(JSON.stringify(body)) - 1;
    try {
      const api = request.url.endsWith('/responses') ? openai : anthropic;
      const { understood, response, events } = api(answers[turn], turn, body, store);
      provider.understood.push(JSON.stringify(understood));
      reply.setHeader('content-type', body.stream ? 'text/event-stream' : 'application/json');
      if (body.stream)
        for (const event of events) reply.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
      reply.end(body.stream ? '' : JSON.stringify(response));
    } catch ({ message }) {
      provider.refusals.push(message);
      reply.writeHead(400).end(JSON.stringify({ error: { message } }));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(provider, { url: `http://127.0.0.1:${server.address().port}` });
}
