import type { Http2Session } from 'node:http2';
import net, { type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import {
  status as Code,
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
} from '@grpc/grpc-js';
import type { Facts } from '../../src/record/types.js';
import { ignore } from '../../src/support/errors.js';
import { decompressorFor } from './compression.js';
import { type PartialSuccess, PROTOBUF, type Signal } from './encodings.js';
import { GRPC_FRAME_BYTES, type SentMessage, takeOverReading } from './grpc-call.js';
import { HttpError } from './http-error.js';
import type { Requests } from './requests.js';
import type { OpenTransport } from './transport.js';

const METHODS = new Map<string, Signal>([
  ['/opentelemetry.proto.collector.trace.v1.TraceService/Export', 'traces'],
  ['/opentelemetry.proto.collector.logs.v1.LogsService/Export', 'logs'],
  ['/opentelemetry.proto.collector.metrics.v1.MetricsService/Export', 'metrics'],
]);

/** By HTTP status. Senders retry UNAVAILABLE and DEADLINE_EXCEEDED, and none of the others. */
const CODES: Record<number, Code> = {
  400: Code.INVALID_ARGUMENT,
  401: Code.UNAUTHENTICATED,
  408: Code.DEADLINE_EXCEEDED,
  413: Code.RESOURCE_EXHAUSTED,
  415: Code.UNIMPLEMENTED,
  503: Code.UNAVAILABLE,
};

const MAX_CALLS_ON_CONNECTION = 128;
/** As for HTTP. A client that is told to go away connects again when it has more to send. */
const IDLE_MS = 95_000;

/**
 * How much a client may send before it hears from us. With HTTP/2's 64 KiB for a whole connection, a large batch takes
 * dozens of round trips. A call that the budget has paused still gets its window, so that one stays small.
 */
const WINDOW_BYTES = { call: 256 * 1024, connection: 8 * 2 ** 20 } as const;

const widened = new WeakSet<Http2Session>();

function widenWindows(session: Http2Session | undefined): void {
  if (!session || session.destroyed || widened.has(session)) return;
  widened.add(session);
  session.setLocalWindowSize(WINDOW_BYTES.connection);
  session.settings({ initialWindowSize: WINDOW_BYTES.call });
}

/**
 * Answers one call. It runs as an interceptor, since a handler is called only when the whole message has come, and a
 * sender must be known and its bytes counted before that.
 */
function serve(signal: Signal, call: ServerInterceptingCallInterface, requests: Requests): void {
  const { stream, socket } = takeOverReading(call);
  // HTTP/2's stand-in for the socket throws once the client has gone, so it is used only now and in `start`.
  const clientAddress = socket?.remoteAddress;
  let state: 'reading' | 'taking' | 'ended' = 'reading';
  let boundFacts: Facts = {};
  let release: () => void = ignore;
  const stopReading = (next: typeof state): void => {
    state = next;
    clearTimeout(arrival);
    release();
  };
  const fail = (thrown: unknown): void => {
    if (state === 'ended') return;
    stopReading('ended');
    const { status, message } = requests.fail(thrown, clientAddress);
    call.sendStatus({ code: CODES[status] ?? Code.INTERNAL, details: message });
  };
  const succeed = (partial: PartialSuccess | undefined): void => {
    // The stream keeps their order. Waiting for the first to be written would cost a turn of the event loop.
    call.sendMessage(PROTOBUF.success(signal, partial), ignore);
    call.sendStatus({ code: Code.OK, details: '' });
  };
  const take = ({ bytes, compression }: SentMessage): Promise<PartialSuccess | undefined> =>
    decompressorFor(compression, requests.config.maxBodyBytes).then((decompress) =>
      requests.take(signal, PROTOBUF.format, decompress(bytes), boundFacts),
    );
  const arrival = setTimeout(
    () => fail(new HttpError(408, 'the request did not arrive in time')),
    requests.config.timeoutMs,
  ).unref();

  call.start({
    onReceiveMetadata(metadata) {
      try {
        if (!socket) throw new HttpError(408, 'the request broke off');
        boundFacts = requests.senders.boundFacts(metadata.get('authorization')[0]?.toString(), socket);
        widenWindows(stream.session);
        release = requests.bodies.meter(stream, fail, GRPC_FRAME_BYTES);
        call.startRead();
      } catch (error) {
        fail(error);
      }
    },
    onReceiveMessage(message: SentMessage) {
      if (state !== 'reading') return;
      stopReading('taking');
      take(message).then(succeed, fail);
    },
    onReceiveHalfClose: () => fail(new HttpError(400, 'the request ended before its message did')),
    onCancel: () => stopReading('ended'),
  });
}

export const openGrpc: OpenTransport = (requests, tls) => {
  const grpc = new Server({
    // The budget holds a message to its limit, so that a refusal is counted and logged.
    'grpc.max_receive_message_length': -1,
    'grpc.max_concurrent_streams': MAX_CALLS_ON_CONNECTION,
    'grpc.max_connection_idle_ms': IDLE_MS,
    'grpc.enable_channelz': 0,
    interceptors: [
      ({ path }, call) => {
        const intercepted = new ServerInterceptingCall(call);
        intercepted.start = () => serve(METHODS.get(path) as Signal, call, requests);
        return intercepted;
      },
    ],
  });
  const unchanged = <Value>(value: Value): Value => value;
  for (const path of METHODS.keys()) grpc.register<Buffer, Buffer>(path, ignore, unchanged, unchanged, 'unary');

  // The listener is ours, so that both protocols have the same TLS, the same reloading and the same limit on connections.
  const connections = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const inject = (socket: Socket): void => connections.injectConnection(socket);
  const server = tls ? createTlsServer({ ...tls, ALPNProtocols: ['h2'] }, inject) : net.createServer(inject);
  return {
    server,
    close: () =>
      new Promise((closed) => {
        server.close(() => closed());
        connections.drain(requests.config.timeoutMs);
      }),
  };
};
