import type { Kafka } from 'kafkajs';
import { type BrokerInternals, type ClusterInternals, createCluster } from './internals.js';

/** The connections to a cluster, and its metadata of one topic. */
export class TopicCluster {
  readonly internals: ClusterInternals;
  #connected: Promise<void> | undefined;

  constructor(
    kafka: Kafka,
    readonly topic: string,
  ) {
    this.internals = createCluster(kafka);
    this.internals.targetTopics.add(topic);
  }

  /** Asks the cluster, and gives the id of each partition's leader, by the partition's number. */
  async findLeaders(): Promise<number[]> {
    this.#connected ??= this.internals.connect();
    await this.#connected;
    await this.internals.refreshMetadata();
    const partitions = this.internals.findTopicPartitionMetadata(this.topic);
    if (partitions.length === 0) throw new Error(`Kafka names no partitions of the topic "${this.topic}"`);
    return partitions.toSorted((a, b) => a.partitionId - b.partitionId).map(({ leader }) => leader);
  }

  async broker(id: number): Promise<BrokerInternals> {
    if (id < 0) throw new Error(`a partition of the topic "${this.topic}" has no leader`);
    return (await this.internals.findBroker({ nodeId: String(id) })) as BrokerInternals;
  }

  disconnect(): Promise<void> {
    return this.internals.disconnect();
  }
}
