import http from 'node:http';
import https from 'node:https';
import { resourceFromAttributes } from '@opentelemetry/resources';
import type { Refusal } from '../../src/pipeline/contracts.js';
import { isObject, parseJson } from '../../src/record/json.js';
import { toSdkSpans } from '../../src/record/sdk-span.js';
import type { SpanData } from '../../src/record/span.js';
import { TimedOut } from '../../src/support/deadline.js';
import { messageOf } from '../../src/support/errors.js';
import { tlsOptions } from '../../src/support/tls.js';
import type { OtlpConfig } from './config.js';
import { type Answer, post } from './post.js';

/** One huge span must not make every later request tiny. */
const FEW_SPANS = 32;
const TRACES_PATH = '/v1/traces';

const FIXES: Record<number, string> = {
  401: 'check the credentials in headers',
  403: 'check the credentials in headers',
  404: 'check the endpoint',
  415: 'the endpoint must take OTLP as JSON',
};

/** How many spans a successful answer rejects; `undefined` if it is no OTLP answer, such as a proxy's login page. */
function rejectedSpans({ contentType, body }: Answer): number | undefined {
  if (contentType.includes('html')) return undefined;
  const answer = body.trim() === '' ? {} : parseJson(body);
  if (!isObject(answer)) return undefined;
  const partial = answer.partialSuccess ?? answer.partial_success;
  return isObject(partial) ? Number(partial.rejectedSpans ?? partial.rejected_spans ?? 0) : 0;
}

export class SpanSender {
  readonly #url: URL;
  #agent: http.Agent | undefined;
  /** Learnt from the requests that were too large. */
  #mostSpans = Infinity;

  constructor(private readonly config: OtlpConfig) {
    this.#url = new URL(config.endpoint);
    const base = this.#url.pathname.replace(/\/+$/, '');
    this.#url.pathname = base.endsWith(TRACES_PATH) ? base : base + TRACES_PATH;
  }

  /** As `Exporter.export`. */
  async send(all: readonly SpanData[]): Promise<Refusal[]> {
    const refusals: Refusal[] = [];
    let isDataAtFault: Promise<boolean> | undefined;
    const send = async (first: number, end: number): Promise<void> => {
      const refuseAll = (reason: string): void => {
        for (let index = first; index < end; index++) refusals.push({ index, reason });
      };
      if (end - first <= this.#mostSpans) {
        const answer = await this.#post(all.slice(first, end));
        const { status } = answer;
        if (status !== 400 && status !== 413) {
          const rejected = this.#rejectedBy(answer);
          if (rejected > 0) refuseAll(`the backend rejected ${rejected} of ${end - first}, and does not say which`);
          return;
        }
        // A server that also refuses an empty request objects to something other than the data.
        isDataAtFault ??= this.#post([]).then((empty) => empty.status < 300);
        if (!(await isDataAtFault)) throw new Error(`${this.#place} answered ${status}`);
        if (end - first === 1) return refuseAll(`the backend answered ${status}`);
        if (status === 413) this.#mostSpans = Math.max(FEW_SPANS, Math.floor((end - first) * 0.75));
      }
      const middle = (first + end) >> 1;
      await send(first, middle);
      await send(middle, end);
    };
    await send(0, all.length);
    return refusals;
  }

  /** Throws unless the answer is an acknowledgement. The server's own words are never quoted: they may echo a credential. */
  #rejectedBy(answer: Answer): number {
    const { status } = answer;
    if (status < 200 || status >= 300)
      throw new Error(`${this.#place} answered ${status}${FIXES[status] ? `: ${FIXES[status]}` : ''}`);
    const rejected = rejectedSpans(answer);
    if (rejected === undefined)
      throw new Error(`${this.#place} answered ${status}, but not in OTLP: check the endpoint`);
    return rejected;
  }

  async #post(spans: readonly SpanData[]): Promise<Answer> {
    const { headers, compression, tls = {}, timeoutMs } = this.config;
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new TimedOut(timeoutMs)), timeoutMs).unref();
    try {
      const secure = this.#url.protocol === 'https:';
      this.#agent ??= secure
        ? new https.Agent({ keepAlive: true, ...tlsOptions(tls) })
        : new http.Agent({ keepAlive: true });
      const destination = { url: this.#url.href, headers, compression, agent: this.#agent };
      return await post(toSdkSpans(spans, resourceFromAttributes), destination, timeout.signal);
    } catch (error) {
      // The next request gets a new agent, which reads the certificate files again.
      this.#agent = undefined;
      throw new Error(`cannot reach ${this.#place}: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Without the query, which may hold a key. */
  get #place(): string {
    return this.#url.origin + this.#url.pathname;
  }
}
