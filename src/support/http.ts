/** Requests to a destination that the user has named: an OTLP backend or a schema registry. */
import { once } from 'node:events';
import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { ConnectionOptions } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { getProxyForUrl } from 'proxy-from-env';
import { TimedOut, unlessAborted } from './deadline.js';
import { ignore } from './errors.js';
import { isLoopbackHost } from './loopback.js';

/** After these a POST stays a POST. A 302 or a 303 usually leads to a login page, which acknowledges nothing. */
const FOLLOWED = [301, 307, 308];
const MAX_REDIRECTS = 5;
const MAX_ANSWER_BYTES = 2 ** 20;

export interface HttpRequest {
  /** With one it is a POST. */
  body?: Uint8Array | string | undefined;
  headers: Record<string, string>;
  /** These may be credentials, so a redirect to another server does not get them. */
  privateHeaders: Record<string, string>;
}

export interface HttpAnswer {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** Like the OpenTelemetry Collector, it never takes a proxy to this machine. */
function agentFor(url: URL): http.Agent {
  if (url.protocol === 'http:') return new http.Agent({ keepAlive: true });
  const proxy = isLoopbackHost(url.hostname.replace(/^\[|\]$/g, '')) ? '' : getProxyForUrl(url.href);
  if (!proxy) return new https.Agent({ keepAlive: true });
  // The library takes a proxy that is named with no scheme for one that speaks TLS. For curl it speaks plain HTTP.
  const isSecureProxy = /^https:/i.test(process.env.https_proxy || process.env.HTTPS_PROXY || '');
  return new HttpsProxyAgent(isSecureProxy ? proxy : proxy.replace(/^https:/, 'http:'), { keepAlive: true });
}

/** The same server also counts when it moves a request from HTTP to HTTPS. */
function isSameServer(first: URL, next: URL): boolean {
  const isUpgrade = first.protocol === 'http:' && next.protocol === 'https:' && next.port === '';
  return next.origin === first.origin || (isUpgrade && next.hostname === first.hostname);
}

async function bodyOf(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes <= MAX_ANSWER_BYTES) chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Keeps its connections until it is closed. It follows redirects, takes `HTTPS_PROXY` and `NO_PROXY`, and never retries. */
export class HttpClient {
  readonly #agents = new Map<string, http.Agent>();

  constructor(
    private readonly tls: ConnectionOptions,
    /** For a request with all its redirects. */
    private readonly timeoutMs: number,
  ) {}

  async send(url: URL, request: HttpRequest): Promise<HttpAnswer> {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new TimedOut(this.timeoutMs)), this.timeoutMs).unref();
    try {
      return await unlessAborted(this.#follow(url, request, timeout.signal), timeout.signal);
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
    this.#agents.clear();
  }

  async #follow(first: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpAnswer> {
    let url = first;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const answer = await this.#sendOnce(url, request, isSameServer(first, url), signal);
      const { location } = answer.headers;
      if (!FOLLOWED.includes(answer.status) || location === undefined) return answer;
      const next = new URL(location, url);
      if (next.protocol !== 'https:' && next.protocol !== url.protocol)
        throw new Error('it redirects to an address that is less secure');
      url = next;
    }
    throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
  }

  async #sendOnce(url: URL, request: HttpRequest, isNamedServer: boolean, signal: AbortSignal): Promise<HttpAnswer> {
    const agent = this.#agents.get(url.origin) ?? agentFor(url);
    this.#agents.set(url.origin, agent);
    const sending = (url.protocol === 'https:' ? https : http).request(url, {
      method: request.body === undefined ? 'GET' : 'POST',
      headers: isNamedServer ? { ...request.privateHeaders, ...request.headers } : request.headers,
      agent,
      signal,
      ...(isNamedServer ? this.tls : { ca: this.tls.ca }),
    });
    // A server may answer and hang up before it has read the body.
    sending.on('error', ignore);
    const [response] = (await once(sending.end(request.body), 'response')) as [IncomingMessage];
    return { status: response.statusCode ?? 0, headers: response.headers, body: await bodyOf(response) };
  }
}
