import { gzipSync } from 'node:zlib';
import { JsonTraceSerializer, ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';
import { resourceFromAttributes } from '@opentelemetry/resources';
import type { Refusal } from '../../src/pipeline/contracts.js';
import { toSdkSpans } from '../../src/record/sdk-span.js';
import type { SpanData } from '../../src/record/span.js';
import { messageOf } from '../../src/support/errors.js';
import { type HttpAnswer, HttpClient } from '../../src/support/http.js';
import { tlsOptions } from '../../src/support/tls.js';
import { rejectedSpans, retryAfterMs } from './answer.js';
import type { OtlpConfig } from './config.js';

/** One huge span must not make every later request tiny. */
const FEW_SPANS = 32;
const TRACES_PATH = '/v1/traces';

const ENCODINGS = {
  json: { serializer: JsonTraceSerializer, contentType: 'application/json', other: 'protobuf' },
  protobuf: { serializer: ProtobufTraceSerializer, contentType: 'application/x-protobuf', other: 'json' },
} as const;

function fixFor(status: number, { encoding, compression }: OtlpConfig): string | undefined {
  if (status === 401 || status === 403) return 'check the credentials in headers';
  if (status === 404) return 'check the endpoint, or give the whole url if the backend has a path of its own';
  if (status === 407) return 'check the credentials in HTTPS_PROXY';
  if (status !== 415) return undefined;
  return `set encoding to ${ENCODINGS[encoding].other}${compression === 'none' ? '' : ', or compression to none'}`;
}

function tracesUrl({ url, endpoint }: OtlpConfig): URL {
  if (url !== undefined) return new URL(url);
  const traces = new URL(endpoint as string);
  const base = traces.pathname.replace(/\/+$/, '');
  traces.pathname = base.endsWith(TRACES_PATH) ? base : base + TRACES_PATH;
  return traces;
}

export class SpanSender {
  readonly #url: URL;
  #client: HttpClient | undefined;
  /** Learnt from the requests that were too large. */
  #mostSpans = Infinity;

  constructor(private readonly config: OtlpConfig) {
    this.#url = tracesUrl(config);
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

  /** Throws unless the answer is an acknowledgement. */
  #rejectedBy(answer: HttpAnswer): number {
    const { status } = answer;
    if (status < 200 || status >= 300) {
      const fix = fixFor(status, this.config);
      const error = new Error(`${this.#place} answered ${status}${fix ? `: ${fix}` : ''}`);
      throw Object.assign(error, { retryAfterMs: retryAfterMs(answer) });
    }
    const rejected = rejectedSpans(answer);
    if (rejected === undefined)
      throw new Error(`${this.#place} answered ${status}, but not in OTLP: check the endpoint`);
    return rejected;
  }

  async #post(spans: readonly SpanData[]): Promise<HttpAnswer> {
    const { encoding, compression, tls = {}, timeoutMs } = this.config;
    const { serializer, contentType } = ENCODINGS[encoding];
    const headers: Record<string, string> = { 'content-type': contentType };
    let body = serializer.serializeRequest(toSdkSpans(spans, resourceFromAttributes)) ?? new Uint8Array();
    if (compression === 'gzip') {
      body = gzipSync(body);
      headers['content-encoding'] = 'gzip';
    }
    try {
      this.#client ??= new HttpClient(tlsOptions(tls), timeoutMs);
      const privateHeaders = { 'user-agent': 'verdictlog', ...this.config.headers };
      return await this.#client.send(this.#url, { body, headers, privateHeaders });
    } catch (error) {
      // The next request gets a new client, which reads the certificate files again.
      this.#client?.close();
      this.#client = undefined;
      throw new Error(`cannot reach ${this.#place}: ${messageOf(error)}`);
    }
  }

  /** Without the query, which may hold a key. */
  get #place(): string {
    return this.#url.origin + this.#url.pathname;
  }
}
