/**
 * All that we use of grpc-js beyond its public interface, which is why its version is pinned. That interface has no way
 * to add a compression, to see a message's bytes as they come, or to reach the socket and the HTTP/2 session of a call.
 */
import type { ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import type { ServerInterceptingCallInterface } from '@grpc/grpc-js';

/** Before each message: whether it is compressed, and its length. */
export const GRPC_FRAME_BYTES = 5;

/** A message as it was sent. */
export interface SentMessage {
  bytes: Buffer;
  compression: string;
}

interface CallInternals {
  stream: ServerHttp2Stream;
  /** It keeps the pieces of the last message, and the call lives until a full collection. */
  decoder: { readPartialMessage: Buffer[]; readCompressFlag: Buffer };
  decompressMessage(framed: Buffer, compression: string): unknown;
}

/** For the call that a server's first interceptor gets. That call then gives each message as a `SentMessage`. */
export function takeOverReading(call: ServerInterceptingCallInterface): {
  stream: ServerHttp2Stream;
  socket: Socket | undefined;
} {
  const internals = call as unknown as CallInternals;
  internals.decompressMessage = (framed, compression): SentMessage => {
    const { decoder } = internals;
    decoder.readPartialMessage = [];
    decoder.readCompressFlag = Buffer.from(decoder.readCompressFlag);
    return { bytes: framed.subarray(GRPC_FRAME_BYTES), compression };
  };
  return { stream: internals.stream, socket: internals.stream.session?.socket };
}
