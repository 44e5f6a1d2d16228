/** All that we use of kafkajs beyond its public interface, which is why its version is pinned. */
import type { Broker, Cluster, Kafka } from 'kafkajs';
import ConsumerGroup from 'kafkajs/src/consumer/consumerGroup.js';
import RequestQueue from 'kafkajs/src/network/requestQueue/index.js';
import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import errors from 'kafkajs/src/protocol/error.js';
import FETCH from 'kafkajs/src/protocol/requests/fetch/index.js';
import PRODUCE from 'kafkajs/src/protocol/requests/produce/index.js';
import { ignore } from '../support/errors.js';
import { assignerFor } from './assigner.js';

export { type ConsumerGroup, Decoder, Encoder };

export const API_KEYS = { produce: 0, fetch: 1, metadata: 3 } as const;
const ALL_REPLICAS = -1;
/** Room for a request's own fields and its topic's name, and for a partition's number and length. */
const FRAMING_BYTES = { request: 300, partition: 8 } as const;

/** The error for a code in a broker's answer, or `undefined` for success. */
export const errorOfCode = (code: number): Error | undefined =>
  code === 0 ? undefined : errors.createErrorFromCode(code);

export interface PartitionBatch {
  partition: number;
  /** One record batch. */
  bytes: Buffer;
}

interface ProduceAnswer {
  topics: { partitions: { partition: number; errorCode: number }[] }[];
}

export interface Request {
  apiKey: number;
  apiVersion: number;
  encode(): Promise<Encoder>;
}

export interface BrokerInternals extends Broker {
  /** By API key, the versions that the broker has. */
  versions: Record<number, { maxVersion: number } | undefined>;
  lookupRequest(apiKey: number, definition: object): (options: object) => { request: Request; response: object };
  connectionPool: { send<Answer>(exchange: object): Promise<Answer> };
  initProducerId(options: { transactionTimeout: number }): Promise<{ producerId: string; producerEpoch: number }>;
  listOffsets(options: {
    isolationLevel: number;
    topics: { topic: string; partitions: { partition: number; timestamp: number }[] }[];
  }): Promise<{ responses: { partitions: { partition: number; offset: string }[] }[] }>;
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
  const { request, response } = broker.lookupRequest(API_KEYS.produce, PRODUCE)({ acks: ALL_REPLICAS, topicData: [] });
  const { topics } = await broker.connectionPool.send<ProduceAnswer>({
    request: { ...request, encode },
    response: { ...response, parse: (answer: ProduceAnswer) => answer },
  });
  const answers = topics.flatMap(({ partitions }) => partitions);
  return new Map(answers.map(({ partition, errorCode }) => [partition, errorOfCode(errorCode)]));
}

/** A fetch of committed messages, in the newest version that both sides have. */
export function fetchRequest(broker: BrokerInternals, options: object): Request {
  return broker.lookupRequest(API_KEYS.fetch, FETCH)({ minBytes: 1, ...options }).request;
}

/** Sends a request, and reads its answer with `read` in place of kafkajs's decoder. */
export function exchange<Answer>(
  broker: BrokerInternals,
  request: Request,
  read: (answer: Decoder) => Answer,
): Promise<Answer> {
  const response = { decode: (bytes: Buffer) => new Decoder(bytes), parse: read };
  return broker.connectionPool.send({ request, response });
}

/** The part of kafkajs's consumer that joins a group and stays in it. It fetches and commits nothing by itself. */
export function createConsumerGroup(
  kafka: Kafka,
  cluster: Cluster,
  { groupId, topic, sessionTimeoutMs }: { groupId: string; topic: string; sessionTimeoutMs: number },
): ConsumerGroup {
  const logger = kafka.logger();
  return new ConsumerGroup({
    cluster,
    groupId,
    logger,
    topics: [topic],
    topicConfigurations: {},
    instrumentationEmitter: { emit: ignore },
    assigners: [assignerFor(cluster, topic)],
    sessionTimeout: sessionTimeoutMs,
    rebalanceTimeout: 60_000,
    retry: { retries: 5, initialRetryTime: 100, maxRetryTime: 1000, factor: 0.2, multiplier: 2 },
  });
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
