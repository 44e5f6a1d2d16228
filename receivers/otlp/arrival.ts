import type { Arrival, EncodedArrival } from '../../src/pipeline/contracts.js';
import type { IsRead } from './decoder.js';
import { FROM_JSON } from './from-json.js';
import { FROM_PROTOBUF } from './from-protobuf.js';

export const DECODERS = { protobuf: FROM_PROTOBUF, json: FROM_JSON } as const;

/** The items of a request, which are decoded as they are read. That throws `HttpError`. */
export function decodeArrival({ signal, format, body }: EncodedArrival, isRead: IsRead): Arrival {
  const decoder = DECODERS[format];
  return signal === 'traces' ? { spans: decoder.spans(body, isRead) } : { carriers: decoder.logs(body, isRead) };
}
