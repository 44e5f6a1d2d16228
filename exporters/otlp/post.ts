import type { Agent, ClientRequest, RequestOptions } from 'node:http';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import type { ReadableSpan } from '@opentelemetry/sdk-trace-base';

export interface Destination {
  url: string;
  headers: Record<string, string>;
  compression: 'none' | 'gzip';
  agent: Agent;
}

export interface Answer {
  status: number;
  contentType: string;
  body: string;
}

interface RequestTaker {
  addRequest(request: ClientRequest, options: RequestOptions): void;
}

const PROTOCOL_HEADERS = ['host', 'content-type', 'user-agent'];
const LONGEST_BODY = 64 * 1024;

/**
 * Posts spans once, and gives the server's own answer.
 *
 * OpenTelemetry's exporter encodes and sends, but it reports a partial rejection or an HTML page as success,
 * retries by itself, and adds the headers that the environment holds for another backend. Its agent is the
 * one place where a caller sees the request, so that is where all three are put right.
 */
export function post(spans: ReadableSpan[], destination: Destination, signal: AbortSignal): Promise<Answer> {
  const { url, headers, compression, agent } = destination;
  const wanted = new Set([...PROTOCOL_HEADERS, ...Object.keys(headers).map((name) => name.toLowerCase())]);
  return new Promise((resolve, reject) => {
    let sent = false;
    const watcher: Agent & RequestTaker = Object.create(agent);
    watcher.addRequest = (request, options) => {
      // The 1 ms below leaves the library no time for a retry; the real deadline is the signal.
      request.setTimeout = () => request;
      if (sent || signal.aborted) request.destroy(new Error('abandoned'));
      sent = true;
      for (const name of request.getHeaderNames()) if (!wanted.has(name)) request.removeHeader(name);
      const abort = (): void => void request.destroy(signal.reason);
      signal.addEventListener('abort', abort);
      request.on('close', () => signal.removeEventListener('abort', abort));
      request.on('error', reject);
      request.on('response', (response) => {
        let body = '';
        response.on('data', (chunk: Buffer) => {
          if (body.length < LONGEST_BODY) body += chunk;
        });
        response.on('error', reject);
        response.on('end', () =>
          resolve({ status: response.statusCode ?? 0, contentType: response.headers['content-type'] ?? '', body }),
        );
      });
      (agent as Agent & RequestTaker).addRequest(request, options);
    };
    const config = { url, headers, compression, timeoutMillis: 1, httpAgentOptions: () => watcher };
    new OTLPTraceExporter(config as ConstructorParameters<typeof OTLPTraceExporter>[0]).export(spans, ({ error }) => {
      if (!sent) reject(error);
    });
  });
}
