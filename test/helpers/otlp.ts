import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';

export const attributesOf = ({ attributes = [] }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

export const spansOf = ({ resourceSpans = [] }) =>
  resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans.flatMap(({ spans }) => spans.map((span) => ({ ...span, resource }))),
  );

/** The entries that spans of the `otlp` exporter carry. */
export const entriesOn = (spans) =>
  spans
    .filter(({ name }) => name === 'agent_hooks.interception')
    .map((span) => attributesOf(span.events[0]))
    .map((event) => ({
      id: event['verdictlog.id'],
      observed_at: event['verdictlog.observed_at'],
      record: JSON.parse(event['agent_hooks.record']),
      facts: JSON.parse(event['verdictlog.facts']),
      ...(event['verdictlog.salted'] && { salted: true }),
    }));

/** An OTLP/HTTP server. `answer(spans)` may give `{ status, body, headers }`, or `'hang'`; otherwise it stores them. */
export async function otlpServer(tls) {
  const backend = { url: '', spans: [], requests: [], answer: () => undefined };
  const handle = async (request, response) => {
    const bytes = await buffer(request);
    const spans = spansOf(JSON.parse(request.headers['content-encoding'] === 'gzip' ? gunzipSync(bytes) : bytes));
    backend.requests.push(request);
    const answer = backend.answer(spans);
    if (answer === 'hang') return;
    if (!answer) backend.spans.push(...spans);
    const { status = 200, body = '{}', headers } = answer ?? {};
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(body);
  };
  const server = tls ? createTlsServer(tls, handle) : createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  backend.url = `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
  onTestFinished(() => server.close().closeAllConnections());
  return backend;
}
