import type { Kafka } from 'kafkajs';
import { type ConsumerGroup, createConsumerGroup } from '../../src/kafka/internals.js';
import type { TopicCluster } from '../../src/kafka/topic-cluster.js';
import type { Positions, TopicFacts } from '../../src/kafka/topic-reader.js';

const HEARTBEAT_MS = 1000;

export interface Assignment {
  partitions: number[];
  /** Aborts with the cause when the member must join again. */
  signal: AbortSignal;
}

/** What is committed beside each offset, as `TOPIC_ID/PARTITION_COUNT`. */
interface Stamp {
  topicId: string;
  partitionCount: number;
}

function readStamp(metadata: string | null | undefined): Stamp | undefined {
  const [, topicId, count] = /^([\w-]*)\/(\d+)$/.exec(metadata ?? '') ?? [];
  return topicId === undefined ? undefined : { topicId, partitionCount: Number(count) };
}

/** One member of a consumer group, with the group's offsets. */
export class GroupMember {
  readonly #group: ConsumerGroup;
  #heartbeats: NodeJS.Timeout | undefined;

  constructor(
    kafka: Kafka,
    cluster: TopicCluster,
    private readonly config: { groupId: string; topic: string; sessionTimeoutMs: number },
  ) {
    this.#group = createConsumerGroup(kafka, cluster.internals, config);
  }

  /** Heartbeats run on a timer of their own, so a member that waits for room or for the registry stays alive. */
  async join(): Promise<Assignment> {
    clearInterval(this.#heartbeats);
    await this.#group.joinAndSync();
    const ended = new AbortController();
    const beat = (): void => void this.#group.heartbeat({ interval: 0 }).catch((error) => ended.abort(error));
    this.#heartbeats = setInterval(beat, HEARTBEAT_MS).unref();
    return { partitions: this.#group.assigned().flatMap(({ partitions }) => partitions), signal: ended.signal };
  }

  /**
   * Where the group stands in each partition that it owes messages of. A partition that was added after the group's
   * first commit is owed from offset 0, and so is a topic that has replaced the one that the offsets were for.
   */
  async positions({ id = '', leaders }: TopicFacts): Promise<Positions> {
    const { groupId, topic } = this.config;
    const partitions = [...leaders.keys()].map((partition) => ({ partition }));
    const { responses } = await this.#group.coordinator.offsetFetch({ groupId, topics: [{ topic, partitions }] });
    const commits = responses
      .flatMap((response) => response.partitions)
      .map(({ partition, offset, metadata }) => ({ partition, offset: Number(offset), stamp: readStamp(metadata) }));
    const oldPartitionCount = Math.min(...commits.map(({ stamp }) => stamp?.partitionCount ?? Infinity));
    const positions: Positions = new Map();
    for (const { partition, offset, stamp } of commits) {
      const isOfAnotherTopic = Boolean(id && stamp?.topicId) && stamp?.topicId !== id;
      if (offset >= 0) positions.set(partition, isOfAnotherTopic ? 0 : offset);
      else if (partition >= oldPartitionCount) positions.set(partition, 0);
    }
    return positions;
  }

  async commit(positions: Positions, { id = '', leaders }: TopicFacts): Promise<void> {
    const { coordinator, generationId, memberId } = this.#group;
    const metadata = `${id}/${leaders.length}`;
    const partitions = [...positions].map(([partition, offset]) => ({ partition, offset: String(offset), metadata }));
    const topics = [{ topic: this.config.topic, partitions }];
    await coordinator.offsetCommit({ groupId: this.config.groupId, groupGenerationId: generationId, memberId, topics });
  }

  /** Hands the partitions on at once. */
  async leave(): Promise<void> {
    clearInterval(this.#heartbeats);
    await this.#group.leave();
  }
}
