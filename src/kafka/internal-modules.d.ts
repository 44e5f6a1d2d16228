// kafkajs publishes no types for these. Only internals.ts imports them.
declare module 'kafkajs/src/protocol/encoder.js' {
  export default class Encoder {
    constructor(initialLength?: number);
    writeInt8(value: number): this;
    writeInt16(value: number): this;
    writeInt32(value: number): this;
    writeString(value: string | null): this;
    writeBytes(value: Buffer): this;
    writeBuffer(value: Buffer): this;
    writeUVarIntString(value: string): this;
  }
}

declare module 'kafkajs/src/protocol/decoder.js' {
  export default class Decoder {
    constructor(bytes: Buffer);
    offset: number;
    forward(bytes: number): void;
    readInt16(): number;
    readInt32(): number;
    readInt64(): { toString(): string };
    readVarInt(): number;
    readVarLong(): unknown;
    readUVarInt(): number;
    readString(): string | null;
    readUVarIntString(): string | null;
    readBytes(length?: number): Buffer | null;
    readVarIntBytes(): Buffer | null;
    readArray<Item>(read: (decoder: Decoder) => Item): Item[];
  }
}

declare module 'kafkajs/src/consumer/consumerGroup.js' {
  import type { Broker } from 'kafkajs';

  export default class ConsumerGroup {
    constructor(options: object);
    coordinator: Pick<Broker, 'offsetCommit'> & {
      offsetFetch(request: object): Promise<{
        responses: { partitions: { partition: number; offset: string; metadata: string | null }[] }[];
      }>;
    };
    generationId: number;
    memberId: string;
    joinAndSync(): Promise<void>;
    assigned(): { topic: string; partitions: number[] }[];
    heartbeat(options: { interval: number }): Promise<void>;
    leave(): Promise<void>;
  }
}

declare module 'kafkajs/src/protocol/requests/fetch/index.js' {
  const definition: object;
  export default definition;
}

declare module 'kafkajs/src/protocol/error.js' {
  const errors: { createErrorFromCode(code: number): Error };
  export default errors;
}

declare module 'kafkajs/src/protocol/requests/produce/index.js' {
  const definition: object;
  export default definition;
}

declare module 'kafkajs/src/network/requestQueue/index.js' {
  export default class RequestQueue {
    pending: unknown[];
    scheduleCheckPendingRequests(): void;
  }
}
