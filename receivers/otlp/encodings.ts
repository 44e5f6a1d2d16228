import protobuf from 'protobufjs';
import { MAX_DEPTH, measureJson } from '../../src/formats/json-scan.js';
import { parseJson } from '../../src/record/json.js';
import { HttpError } from './http-error.js';
import { OTLP_PROTO } from './proto.generated.js';

export type SignalName = 'traces' | 'logs';

/** Two bytes of a request can ask for an object, so the size of the body alone does not bound the memory. */
const MAX_OBJECTS = 500_000;
const tooMany = (): HttpError =>
  new HttpError(413, `the request has more than ${MAX_OBJECTS} parts: send smaller batches`);

/** Both encodings give the same shape, with the names of OTLP's JSON. */
export interface Encoding {
  readonly contentType: string;
  decode(body: Buffer, signal: SignalName): unknown;
  success(signal: SignalName, partial?: { rejected: number; errorMessage: string }): Uint8Array | string;
  failure(message: string): Uint8Array | string;
}

const root = protobuf.parse(OTLP_PROTO).root.resolveAll();
let objectsLeft = 0;
for (const type of root.nestedArray as protobuf.Type[]) {
  // A class for each type, so that each has one shape.
  type.ctor = class extends protobuf.Message {
    constructor() {
      super();
      if (--objectsLeft < 0) throw tooMany();
    }
  } as unknown as protobuf.Type['ctor'];
}
const REQUESTS = { traces: root.lookupType('TracesRequest'), logs: root.lookupType('LogsRequest') };
const [RESPONSE, FAILURE] = [root.lookupType('Response'), root.lookupType('Failure')];

export const PROTOBUF: Encoding = {
  contentType: 'application/x-protobuf',
  decode(body, signal) {
    objectsLeft = MAX_OBJECTS;
    const reader = protobuf.Reader.create(body);
    try {
      return REQUESTS[signal].decode(reader);
    } catch (error) {
      if (error instanceof HttpError) throw error;
      throw new HttpError(
        400,
        `the body is no OTLP ${signal} request in protobuf: it is cut or wrong near byte ${reader.pos}`,
      );
    }
  },
  success: (_, partialSuccess) => (partialSuccess ? RESPONSE.encode({ partialSuccess }).finish() : ''),
  failure: (message) => FAILURE.encode({ message }).finish(),
};

export const JSON_ENCODING: Encoding = {
  contentType: 'application/json',
  decode(body) {
    const { containers, depth } = measureJson(body);
    if (containers > MAX_OBJECTS) throw tooMany();
    if (depth > MAX_DEPTH) throw new HttpError(400, `the body is nested deeper than ${MAX_DEPTH} levels`);
    const request = parseJson(new TextDecoder().decode(body));
    if (request === undefined) throw new HttpError(400, 'the body is not valid JSON');
    return request;
  },
  success(signal, partial) {
    const name = signal === 'traces' ? 'rejectedSpans' : 'rejectedLogRecords';
    return JSON.stringify(
      partial ? { partialSuccess: { [name]: String(partial.rejected), errorMessage: partial.errorMessage } } : {},
    );
  },
  failure: (message) => JSON.stringify({ message }),
};
