/** One thread of the `AdmitPool`. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { decodeArrival } from '../../receivers/otlp/arrival.js';
import { parseObjects } from '../formats/json-stream.js';
import { admitAsBytes } from '../pipeline/admit/arrival.js';
import { Sanitizer, type SanitizerSetup } from '../pipeline/admit/sanitizer.js';
import type { Arrival } from '../pipeline/contracts.js';
import { IdentityKey } from '../record/identity-key.js';
import { isNotice } from '../record/notice.js';
import { Channel } from '../support/channel.js';
import { ignore } from '../support/errors.js';
import { freeBuffer } from '../support/free-buffer.js';
import type { AdmitJob, AdmitResult } from './admit-pool.js';

const { settings, identitySecret }: SanitizerSetup = workerData;
const key = identitySecret === undefined ? undefined : new IdentityKey(identitySecret);
let logged: AdmitResult['logged'] = [];
const sanitizer = new Sanitizer(settings, key && (() => key), { write: (...line) => void logged.push(line) });
const isRead = (attribute: string): boolean => sanitizer.readsAttribute(attribute);

/** Throws unless the lines are JSON objects and nothing else. */
function readLines(body: Buffer): { arrival: Arrival; lines: number[] } {
  const records: unknown[] = [];
  const lines: number[] = [];
  for (const parsed of parseObjects(body)) {
    if (parsed.problem !== undefined) throw new Error(parsed.problem);
    if (isNotice(parsed.value)) continue;
    records.push(parsed.value);
    lines.push(parsed.line);
  }
  return { arrival: { records }, lines };
}

function admit(request: AdmitJob['requests'][number], body: Buffer, takesSpans: boolean): AdmitResult | undefined {
  logged = [];
  Object.assign(sanitizer.counts, { truncated: 0, unreadableTimes: 0 });
  const { arrival, lines } =
    request.format === 'lines' ? readLines(body) : { arrival: decodeArrival({ ...request, body }, isRead) };
  arrival.boundFacts = request.boundFacts;
  const failuresBefore = sanitizer.failureTimes.given;
  const { items, remainder } = admitAsBytes(sanitizer, arrival, takesSpans);
  // Only one thread can give every failure with no number a time of its own.
  if (sanitizer.failureTimes.given > failuresBefore) return undefined;
  return { items, remainder, counts: { ...sanitizer.counts }, logged, lines };
}

function admitAll({ requests, bodies, takesSpans }: AdmitJob): (AdmitResult | undefined)[] {
  let at = 0;
  const results = requests.map((request) => {
    const body = Buffer.from(bodies, at, request.bytes);
    at += request.bytes;
    try {
      return admit(request, body, takesSpans);
    } catch {
      return undefined;
    }
  });
  freeBuffer(bodies);
  return results;
}

// The one call says that the thread has loaded.
new Channel<null, void>(parentPort as MessagePort, admitAll).call(null).catch(ignore);
