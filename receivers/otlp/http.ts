import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import https from 'node:https';
import { decompressorFor } from './compression.js';
import { type Encoding, JSON_ENCODING, PROTOBUF, SIGNALS, type Signal } from './encodings.js';
import { HttpError, tooLarge } from './http-error.js';
import type { Requests } from './requests.js';
import type { OpenTransport } from './transport.js';

const SIGNAL_AT = new Map<unknown, Signal>(SIGNALS.map((signal) => [`/v1/${signal}`, signal]));
const ENCODINGS = new Map<unknown, Encoding>(
  [PROTOBUF, JSON_ENCODING].map((encoding) => [encoding.contentType, encoding]),
);

/** The JavaScript client gives up at once on a long `Retry-After`. */
const HEADERS: Record<number, Record<string, string>> = {
  401: { 'www-authenticate': 'Bearer' },
  405: { allow: 'POST' },
  503: { 'retry-after': '1' },
};

/** Longer than the idle time of common clients and load balancers, so that they are the ones to close. */
const KEEP_ALIVE_MS = 95_000;

/** Hands the body to `use` without keeping it, so that it can be freed while the result is awaited. */
function withBody<Result>(
  request: IncomingMessage,
  requests: Requests,
  use: (body: Buffer) => Promise<Result>,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const collect = (chunk: Buffer): void => void chunks.push(chunk);
    const stopReading = (): Buffer[] => {
      request.off('data', collect).off('end', end);
      release();
      return chunks.splice(0);
    };
    const refuse = (error: unknown): void => {
      stopReading();
      reject(error);
    };
    const end = (): void => {
      try {
        resolve(use(Buffer.concat(stopReading())));
      } catch (error) {
        reject(error);
      }
    };
    request.on('data', collect).on('end', end);
    request.on('error', () => refuse(new HttpError(408, 'the request broke off')));
    const release = requests.bodies.meter(request, refuse);
  });
}

async function take(request: IncomingMessage, encoding: Encoding | undefined, requests: Requests): Promise<Buffer> {
  const { headers, socket } = request;
  const { maxBodyBytes } = requests.config;
  const boundFacts = requests.senders.boundFacts(headers.authorization, socket);
  const signal = SIGNAL_AT.get(request.url?.split('?')[0]);
  if (!signal) throw new HttpError(404, 'the paths are /v1/traces and /v1/logs');
  if (request.method !== 'POST') throw new HttpError(405, 'the method must be POST');
  if (!encoding) throw new HttpError(415, 'the Content-Type must be application/x-protobuf or application/json');
  if (Number(headers['content-length']) > maxBodyBytes) throw tooLarge(maxBodyBytes);
  const decompress = await decompressorFor(headers['content-encoding'] ?? '', maxBodyBytes);
  const partial = await withBody(request, requests, (sent) =>
    requests.take(signal, encoding.format, decompress(sent), boundFacts),
  );
  return encoding.success(signal, partial);
}

export const openHttp: OpenTransport = (requests, tls) => {
  const handle = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const encoding = ENCODINGS.get(request.headers['content-type']?.split(';')[0]?.trim().toLowerCase());
    const { contentType, failure } = encoding ?? JSON_ENCODING;
    const answer = (status: number, body: Buffer): void => {
      const headers = { 'content-type': contentType, 'content-length': body.length, ...HEADERS[status] };
      response.writeHead(status, server.listening ? headers : { ...headers, connection: 'close' }).end(body);
    };
    try {
      answer(200, await take(request, encoding, requests));
    } catch (thrown) {
      const { status, message } = requests.fail(thrown, request.socket.remoteAddress);
      answer(status, failure(message));
    }
  };
  const { timeoutMs } = requests.config;
  const limits = {
    requestTimeout: Math.ceil(timeoutMs),
    connectionsCheckingInterval: Math.ceil(Math.min(1000, timeoutMs / 4)),
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const server = tls ? https.createServer({ ...limits, ...tls }, handle) : http.createServer(limits, handle);
  return { server, close: () => new Promise((closed) => server.close(() => closed())) };
};
