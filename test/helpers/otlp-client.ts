import { join } from 'node:path';
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { onTestFinished } from 'vitest';
import { ROOT } from './files.js';

const TYPES = protobuf.loadSync(join(ROOT, 'test/helpers/otlp.proto'));
const REQUESTS = { traces: 'TracesRequest', logs: 'LogsRequest', metrics: 'MetricsRequest' };
const SERVICES = { traces: 'trace.v1.TraceService', logs: 'logs.v1.LogsService', metrics: 'metrics.v1.MetricsService' };

export const grpcPath = (signal) => `/opentelemetry.proto.collector.${SERVICES[signal]}/Export`;

/** From OTLP's JSON. */
export function toProtobuf(request, signal = 'traces') {
  const type = TYPES.lookupType(REQUESTS[signal]);
  const withBytes = JSON.parse(JSON.stringify(request), (key, value) =>
    key.endsWith('Id') ? Buffer.from(value, 'hex') : value,
  );
  return Buffer.from(type.encode(type.fromObject(withBytes)).finish());
}

/** Gives a function that makes one call on one connection, and resolves with its code and its partial success. */
export function grpcClient(endpoint, { tls, options } = {}) {
  const security = tls ? credentials.createSsl(tls.ca, tls.key, tls.cert) : credentials.createInsecure();
  const own = { 'grpc.use_local_subchannel_pool': 1, 'grpc.enable_http_proxy': 0 };
  const client = new Client(endpoint, security, { ...own, ...options });
  onTestFinished(() => client.close());
  const answer = TYPES.lookupType('Response');
  const decode = (bytes) => answer.toObject(answer.decode(bytes), { longs: Number });
  return (request, { signal = 'traces', token } = {}) =>
    new Promise((resolve) => {
      const metadata = new Metadata();
      if (token) metadata.set('authorization', `Bearer ${token}`);
      const bytes = Buffer.isBuffer(request) ? request : toProtobuf(request, signal);
      client.makeUnaryRequest(
        grpcPath(signal),
        (it) => it,
        decode,
        bytes,
        metadata,
        (error, success) => resolve(error ? { code: error.code, details: error.details } : { code: 0, ...success }),
      );
    });
}
