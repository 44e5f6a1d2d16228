/** One thread of the `AdmitPool`. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { decodeArrival } from '../../receivers/otlp/arrival.js';
import { admitAsBytes } from '../pipeline/admit/arrival.js';
import { Sanitizer, type SanitizerSetup } from '../pipeline/admit/sanitizer.js';
import { IdentityKey } from '../record/identity-key.js';
import { Channel } from '../support/channel.js';
import { ignore } from '../support/errors.js';
import { freeBuffer } from '../support/free-buffer.js';
import type { AdmitJob, AdmitResult } from './admit-pool.js';

const { settings, identitySecret }: SanitizerSetup = workerData;
const key = identitySecret === undefined ? undefined : new IdentityKey(identitySecret);
let logged: AdmitResult['logged'] = [];
const sanitizer = new Sanitizer(settings, key && (() => key), { write: (...line) => void logged.push(line) });
const isRead = (attribute: string): boolean => sanitizer.readsAttribute(attribute);

function admit(
  { signal, format, boundFacts }: AdmitJob['requests'][number],
  body: Buffer,
  takesSpans: boolean,
): AdmitResult {
  logged = [];
  Object.assign(sanitizer.counts, { truncated: 0, unreadableTimes: 0 });
  const arrival = decodeArrival({ signal, format, body }, isRead);
  arrival.boundFacts = boundFacts;
  const { items, remainder } = admitAsBytes(sanitizer, arrival, takesSpans);
  return { items, remainder, counts: { ...sanitizer.counts }, logged };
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
