/** Reads what an OTLP backend answers. Its own words are never quoted, since they may echo a credential. */
import { ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';
import { isObject, parseJson } from '../../src/record/json.js';
import type { HttpAnswer } from '../../src/support/http.js';

function rejectedInJson(body: Buffer): number | undefined {
  const text = body.toString().trim();
  const answer = text === '' ? {} : parseJson(text);
  if (!isObject(answer)) return undefined;
  const partial = answer.partialSuccess ?? answer.partial_success;
  return isObject(partial) ? Number(partial.rejectedSpans ?? partial.rejected_spans ?? 0) : 0;
}

function rejectedInProtobuf(body: Buffer): number | undefined {
  try {
    return Number(ProtobufTraceSerializer.deserializeResponse(body).partialSuccess?.rejectedSpans ?? 0);
  } catch {
    return undefined;
  }
}

/** How many spans a successful answer rejects; `undefined` if it is no OTLP answer, such as a proxy's login page. */
export function rejectedSpans({ headers, body }: HttpAnswer): number | undefined {
  const contentType = headers['content-type'] ?? '';
  if (contentType.includes('html')) return undefined;
  return contentType.includes('protobuf') ? rejectedInProtobuf(body) : rejectedInJson(body);
}

/** `Retry-After` is a number of seconds, or a date. */
export function retryAfterMs({ headers }: HttpAnswer): number | undefined {
  const value = headers['retry-after'] ?? '';
  const waitMs = /^\d+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - Date.now();
  return waitMs > 0 ? waitMs : undefined;
}
