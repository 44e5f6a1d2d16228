/** The two requests of a reader whose answers kafkajs cannot give us. The layouts are those of Kafka's protocol guide. */
import type { AbortedTransaction } from './fetched-batches.js';
import {
  API_KEYS,
  type BrokerInternals,
  type Decoder,
  Encoder,
  errorOfCode,
  exchange,
  fetchRequest,
} from './internals.js';

const FETCH_BYTES = { partition: 2 ** 20, broker: 4 * 2 ** 20 } as const;
/** The first version of the metadata request that gives a topic's id, from Kafka 2.8. */
const METADATA_VERSION = 10;
const NO_ID = Buffer.alloc(16);

export interface FetchedPartition {
  partition: number;
  error: Error | undefined;
  /** The offset after the last message that a reader may have. */
  end: number;
  aborted: AbortedTransaction[];
  /** Record batches, as they are stored. */
  batches: Buffer;
}

function readPartition(answer: Decoder, version: number): FetchedPartition {
  const partition = answer.readInt32();
  const error = errorOfCode(answer.readInt16());
  const end = Number(answer.readInt64().toString());
  answer.forward(version >= 5 ? 16 : 8); // The last stable offset, and from version 5 the first offset.
  const aborted = answer.readArray(() => ({
    producerId: answer.readInt64().toString(),
    firstOffset: Number(answer.readInt64().toString()),
  }));
  if (version >= 11) answer.forward(4); // The preferred replica.
  return { partition, error, end, aborted, batches: answer.readBytes() ?? Buffer.alloc(0) };
}

/** kafkajs's own fetch decompresses all of it at once, and lets aborted messages through when transactions overlap. */
export function fetchPartitions(
  broker: BrokerInternals,
  topic: string,
  positions: readonly (readonly [partition: number, offset: number])[],
  maxWaitTime: number,
): Promise<FetchedPartition[]> {
  const partitions = positions.map(([partition, offset]) => ({
    partition,
    fetchOffset: String(offset),
    maxBytes: FETCH_BYTES.partition,
  }));
  const request = fetchRequest(broker, { maxWaitTime, maxBytes: FETCH_BYTES.broker, topics: [{ topic, partitions }] });
  return exchange(broker, request, (answer) => {
    answer.forward(4); // The time of throttling.
    if (request.apiVersion >= 7) {
      const error = errorOfCode(answer.readInt16());
      if (error) throw error;
      answer.forward(4); // The session.
    }
    const readTopic = (): FetchedPartition[] => {
      answer.readString();
      return answer.readArray(() => readPartition(answer, request.apiVersion));
    };
    return answer.readArray(readTopic).flat();
  });
}

function skipTaggedFields(answer: Decoder): void {
  for (let left = answer.readUVarInt(); left > 0; left--) {
    answer.readUVarInt();
    answer.forward(answer.readUVarInt());
  }
}

function readTopicId(answer: Decoder): string | undefined {
  skipTaggedFields(answer);
  answer.forward(4); // The time of throttling.
  for (let brokers = answer.readUVarInt() - 1; brokers > 0; brokers--) {
    answer.forward(4); // Its id.
    answer.readUVarIntString(); // Its host.
    answer.forward(4); // Its port.
    answer.readUVarIntString(); // Its rack.
    skipTaggedFields(answer);
  }
  answer.readUVarIntString(); // The cluster's id.
  answer.forward(4); // The controller.
  answer.readUVarInt(); // The number of topics.
  const error = errorOfCode(answer.readInt16());
  if (error) throw error;
  answer.readUVarIntString(); // The topic's name.
  const id = answer.readBytes(NO_ID.length) as Buffer;
  return id.equals(NO_ID) ? undefined : id.toString('base64url');
}

/** The id that tells a topic from an earlier one of its name, or `undefined` if the broker has no such ids. */
export async function topicIdAt(broker: BrokerInternals, topic: string): Promise<string | undefined> {
  if ((broker.versions[API_KEYS.metadata]?.maxVersion ?? 0) < METADATA_VERSION) return undefined;
  const encode = async (): Promise<Encoder> => {
    // The header has no tagged fields. A list's length is written plus one, and this list has one topic.
    const body = new Encoder().writeInt8(0).writeInt8(2);
    body.writeBuffer(NO_ID).writeUVarIntString(topic);
    // No tagged fields of the topic, three options that are off, and no tagged fields of the request.
    return body.writeBuffer(Buffer.alloc(5));
  };
  return exchange(broker, { apiKey: API_KEYS.metadata, apiVersion: METADATA_VERSION, encode }, readTopicId);
}
