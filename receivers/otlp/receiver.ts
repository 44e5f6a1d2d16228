import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { TLSSocket } from 'node:tls';
import type { Arrival, Intake, Receiver } from '../../src/pipeline/contracts.js';
import { TimedOut, within } from '../../src/support/deadline.js';
import { codeOf, typeOf } from '../../src/support/errors.js';
import { listen } from '../../src/support/listen.js';
import { BodyReader } from './body.js';
import type { OtlpReceiverConfig } from './config.js';
import { carriersIn, spansIn } from './convert.js';
import { type Encoding, JSON_ENCODING, PROTOBUF, type SignalName } from './encodings.js';
import { HttpError } from './http-error.js';
import { authenticator, createServer } from './server.js';

const SIGNALS = new Map<unknown, SignalName>([
  ['/v1/traces', 'traces'],
  ['/v1/logs', 'logs'],
]);
const ENCODINGS = new Map<unknown, Encoding>(
  [PROTOBUF, JSON_ENCODING].map((encoding) => [encoding.contentType, encoding]),
);

/** The JavaScript client gives up at once on a long `Retry-After`. */
const HEADERS: Record<number, Record<string, string>> = {
  401: { 'www-authenticate': 'Bearer' },
  405: { allow: 'POST' },
  503: { 'retry-after': '1' },
};

/** The cause may name paths and brokers, so it stays in the log. */
const UNAVAILABLE = 'the collector cannot keep records now: try again';

export class OtlpReceiver implements Receiver {
  readonly #bodies: BodyReader;
  #server: Server | undefined;
  #isKnown: (request: IncomingMessage) => boolean = () => false;

  constructor(private readonly config: OtlpReceiverConfig) {
    this.#bodies = new BodyReader(config.maxBodyBytes);
  }

  async start(intake: Intake): Promise<void> {
    this.#isKnown = authenticator(this.config);
    this.#server = createServer(this.config, (request, response) => void this.#handle(request, response, intake));
    this.#server.on('drop', () => intake.warn(`closed a connection, since ${this.config.maxConnections} are open`));
    this.#server.on('tlsClientError', (error: Error, { authorizationError }: TLSSocket) => {
      const cause = String(authorizationError ?? codeOf(error));
      // A probe of the port connects and hangs up.
      if (cause !== 'ECONNRESET') intake.warn(`closed a connection, since its TLS handshake failed (${cause})`);
    });
    await listen(this.#server, this.config.endpoint);
  }

  async stop(): Promise<void> {
    if (this.#server) await new Promise((closed) => this.#server?.close(closed));
  }

  async #handle(request: IncomingMessage, response: ServerResponse, intake: Intake): Promise<void> {
    const encoding = ENCODINGS.get(request.headers['content-type']?.split(';')[0]?.trim().toLowerCase());
    const { contentType, failure } = encoding ?? JSON_ENCODING;
    const answer = (status: number, body: Uint8Array | string): void => {
      const headers = { 'content-type': contentType, 'content-length': Buffer.byteLength(body), ...HEADERS[status] };
      response.writeHead(status, this.#server?.listening ? headers : { ...headers, connection: 'close' }).end(body);
    };
    try {
      answer(200, await this.#take(request, encoding, intake));
    } catch (thrown) {
      const error =
        thrown instanceof HttpError
          ? thrown
          : new HttpError(500, `the request could not be handled (${typeOf(thrown)})`);
      const place = `a request from ${request.socket.remoteAddress ?? 'a client'}`;
      if (error.status !== 503) intake.refuse(place, error.message);
      // The intake has logged its own cause.
      else if (error.message !== UNAVAILABLE) intake.warn(`sent back ${place}: ${error.message}`);
      answer(error.status, failure(error.message));
    }
  }

  async #take(request: IncomingMessage, encoding: Encoding | undefined, intake: Intake): Promise<Uint8Array | string> {
    const signal = SIGNALS.get(request.url?.split('?')[0]);
    if (!this.#isKnown(request)) throw new HttpError(401, 'give a known token, as "Authorization: Bearer TOKEN"');
    if (!signal) throw new HttpError(404, 'the paths are /v1/traces and /v1/logs');
    if (request.method !== 'POST') throw new HttpError(405, 'the method must be POST');
    if (!encoding) throw new HttpError(415, 'the Content-Type must be application/x-protobuf or application/json');
    const noun = signal === 'traces' ? 'span' : 'log event';
    const placeOf = (index: number): string => `${noun} ${index + 1} of a request`;

    // Not async, so that nothing of the decoded request stays in memory while the acknowledgement is awaited.
    const refusals = await this.#bodies.withBody(request, (body) => {
      const decoded = encoding.decode(body, signal);
      const arrival: Arrival =
        signal === 'traces' ? { spans: spansIn(decoded), placeOf } : { carriers: carriersIn(decoded), placeOf };
      return within(intake.accept(arrival), this.config.timeoutMs).catch(unavailable);
    });
    const [first] = refusals;
    const rejected = first && new Set(refusals.map(({ index }) => index)).size;
    return encoding.success(
      signal,
      rejected ? { rejected, errorMessage: `${noun} ${first.index + 1}: ${first.reason}` } : undefined,
    );
  }
}

function unavailable(error: unknown): never {
  if (error instanceof HttpError) throw error;
  throw new HttpError(503, error instanceof TimedOut ? 'the records were not safe in time: try again' : UNAVAILABLE);
}
