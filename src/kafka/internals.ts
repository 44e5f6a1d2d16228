/** All that we use of kafkajs beyond its public interface, which is why its version is pinned. */
import type { Broker, Cluster, Kafka } from 'kafkajs';
import RequestQueue from 'kafkajs/src/network/requestQueue/index.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';
import crc32cOf from 'kafkajs/src/protocol/recordBatch/crc32C/index.js';
import PRODUCE from 'kafkajs/src/protocol/requests/produce/index.js';

const PRODUCE_API_KEY = 0;
const ALL_REPLICAS = -1;
/** Room for a request's own fields and its topic's name, and for a partition's number and length. */
const FRAMING_BYTES = { request: 300, partition: 8 } as const;

export const crc32c: (bytes: Buffer) => number = crc32cOf;

export interface PartitionBatch {
  partition: number;
  /** One record batch. */
  bytes: Buffer;
}

interface ProduceAnswer {
  topics: { partitions: { partition: number; errorCode: number }[] }[];
}

export interface BrokerInternals extends Broker {
  lookupRequest(apiKey: number, definition: object): (options: object) => { request: object; response: object };
  connectionPool: { send(exchange: object): Promise<ProduceAnswer> };
  initProducerId(options: { transactionTimeout: number }): Promise<{ producerId: string; producerEpoch: number }>;
  describeConfigs(options: {
    resources: { type: number; name: string; configNames: string[] }[];
  }): Promise<{ resources: { configEntries: { configName: string; configValue: string | null }[] }[] }>;
}

/** The connections and the metadata that kafkajs keeps under each producer. */
export interface ClusterInternals extends Cluster {
  /** The topics whose metadata it asks for. */
  targetTopics: Set<string>;
}

export function createCluster(kafka: Kafka): ClusterInternals {
  const symbols = Object.getOwnPropertySymbols(kafka);
  const key = symbols.find(({ description }) => description === 'private:Kafka:createCluster') as symbol;
  const create = (kafka as unknown as Record<symbol, unknown>)[key] as (options: object) => ClusterInternals;
  return create({ allowAutoTopicCreation: false, metadataMaxAge: 300_000 });
}

/**
 * Sends finished record batches in one request, and gives the error of each partition that answered, or `undefined` for
 * one that stored its batch. kafkajs itself would throw the first error, and not say which partitions were written.
 */
export async function produce(
  broker: BrokerInternals,
  topic: string,
  batches: readonly PartitionBatch[],
  timeoutMs: number,
): Promise<Map<number, Error | undefined>> {
  const encode = async (): Promise<Encoder> => {
    const size = batches.reduce((sum, { bytes }) => sum + bytes.length + FRAMING_BYTES.partition, 0);
    const body = new Encoder(size + FRAMING_BYTES.request);
    // Versions 3 to 7 have this layout. The null is the transactional id, and the 1 is the number of topics.
    body.writeString(null).writeInt16(ALL_REPLICAS).writeInt32(timeoutMs);
    body.writeInt32(1).writeString(topic).writeInt32(batches.length);
    for (const { partition, bytes } of batches) body.writeInt32(partition).writeBytes(bytes);
    return body;
  };
  const { request, response } = broker.lookupRequest(PRODUCE_API_KEY, PRODUCE)({ acks: ALL_REPLICAS, topicData: [] });
  const { topics } = await broker.connectionPool.send({
    request: { ...request, encode },
    response: { ...response, parse: (answer: ProduceAnswer) => answer },
  });
  const answers = topics.flatMap(({ partitions }) => partitions);
  return new Map(
    answers.map(({ partition, errorCode }) => [
      partition,
      errorCode === 0 ? undefined : errors.createErrorFromCode(errorCode),
    ]),
  );
}

const { scheduleCheckPendingRequests } = RequestQueue.prototype;

/**
 * After its first answer, each connection looks for queued requests every millisecond, with a negative delay of which
 * Node 24 warns. Queueing a request sets that timer too, so an empty queue needs none. This changes every client in the
 * thread, so it is only for our own threads and commands.
 */
export function quietIdleConnections(): void {
  RequestQueue.prototype.scheduleCheckPendingRequests = function (this: RequestQueue): void {
    if (this.pending.length > 0) scheduleCheckPendingRequests.call(this);
  };
}
