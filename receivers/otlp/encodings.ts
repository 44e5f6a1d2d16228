import protobuf from 'protobufjs';
import type { EncodedArrival } from '../../src/pipeline/contracts.js';

export const SIGNALS = ['traces', 'logs', 'metrics'] as const;
export type Signal = (typeof SIGNALS)[number];

/** The part of a request that was not taken, and that no retry would help. */
export interface PartialSuccess {
  rejected: number;
  errorMessage: string;
}

export interface Encoding {
  readonly contentType: string;
  readonly format: EncodedArrival['format'];
  success(signal: Signal, partial: PartialSuccess | undefined): Buffer;
  failure(message: string): Buffer;
}

/** Every signal's answer has the same field numbers. A failure is a google.rpc.Status. */
const ANSWERS = protobuf.parse(`
  syntax = "proto3";
  message Success { PartialSuccess partial_success = 1; }
  message PartialSuccess { int64 rejected = 1; string error_message = 2; }
  message Failure { string message = 2; }
`).root;
const NO_BYTES = Buffer.alloc(0);
const encode = (type: string, answer: object): Buffer => Buffer.from(ANSWERS.lookupType(type).encode(answer).finish());

export const PROTOBUF: Encoding = {
  contentType: 'application/x-protobuf',
  format: 'protobuf',
  success: (_, partialSuccess) => (partialSuccess ? encode('Success', { partialSuccess }) : NO_BYTES),
  failure: (message) => encode('Failure', { message }),
};

const REJECTED: Record<Signal, string> = {
  traces: 'rejectedSpans',
  logs: 'rejectedLogRecords',
  metrics: 'rejectedDataPoints',
};

export const JSON_ENCODING: Encoding = {
  contentType: 'application/json',
  format: 'json',
  success(signal, partial) {
    const partialSuccess = partial && {
      [REJECTED[signal]]: String(partial.rejected),
      errorMessage: partial.errorMessage,
    };
    return Buffer.from(JSON.stringify({ partialSuccess }));
  },
  failure: (message) => Buffer.from(JSON.stringify({ message })),
};
