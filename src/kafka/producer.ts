import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs from 'kafkajs';
import { KafkaClient } from './client.js';
import type { KafkaConnection } from './config.js';
import { isCoordinatorNotReady, isMissingTopic, isNotOffered } from './errors.js';
import { type PartitionBatch, produce } from './internals.js';
import { type BatchIdentity, encodeRecordBatch, type KafkaRecord } from './record-batch.js';
import { TopicCluster } from './topic-cluster.js';

const PAUSE_MS = 50;

export type ProducerId = Omit<BatchIdentity, 'firstSequence'>;

export interface OutgoingBatch {
  partition: number;
  records: readonly KafkaRecord[];
  identity: BatchIdentity;
}

/** The requests that writing to one topic needs. It never retries a write; after a failure it is closed and replaced. */
export class TopicProducer {
  readonly #client: KafkaClient;
  readonly #cluster: TopicCluster;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
  ) {
    this.#client = new KafkaClient(connection, 0);
    this.#cluster = this.#client.own(new TopicCluster(this.#client.kafka, topic));
  }

  /** Asks the cluster, and gives the id of each partition's leader, by the partition's number. */
  async findLeaders(createTopic: boolean): Promise<number[]> {
    try {
      return await this.#cluster.findLeaders();
    } catch (error) {
      if (!createTopic || !isMissingTopic(error)) throw error;
      await this.#createTopic();
      return this.#cluster.findLeaders();
    }
  }

  /** The topic's `cleanup.policy`, or `undefined` if the broker will not say. */
  async cleanupPolicy(brokerId: number): Promise<string | undefined> {
    const name = 'cleanup.policy';
    const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: this.topic, configNames: [name] }];
    const broker = await this.#cluster.broker(brokerId);
    try {
      const answer = await broker.describeConfigs({ resources });
      const entries = answer.resources.flatMap(({ configEntries }) => configEntries);
      return entries.find(({ configName }) => configName === name)?.configValue ?? undefined;
    } catch (error) {
      if (isNotOffered(error)) return undefined;
      throw error;
    }
  }

  /** `undefined` if the broker gives this client none. One that has just started needs a moment. */
  async newProducerId(brokerId: number): Promise<ProducerId | undefined> {
    const broker = await this.#cluster.broker(brokerId);
    const giveUpAt = performance.now() + this.connection.timeoutMs;
    for (;;) {
      try {
        const { producerId, producerEpoch } = await broker.initProducerId({ transactionTimeout: 60_000 });
        return { producerId: BigInt(producerId), producerEpoch };
      } catch (error) {
        if (isNotOffered(error)) return undefined;
        if (!isCoordinatorNotReady(error) || performance.now() > giveUpAt) throw error;
      }
      await sleep(PAUSE_MS);
    }
  }

  /**
   * Sends one request to the leader of these partitions. For each batch it gives `undefined` if all in-sync replicas have
   * it, and otherwise the broker's error. If it rejects, any of the batches may have been stored.
   */
  async send(leader: number, batches: readonly OutgoingBatch[]): Promise<(Error | undefined)[]> {
    const broker = await this.#cluster.broker(leader);
    const encoded = batches.map(
      ({ partition, records, identity }): PartitionBatch => ({
        partition,
        bytes: encodeRecordBatch(records, identity, Date.now()),
      }),
    );
    const answers = await produce(broker, this.topic, encoded, Math.ceil(this.connection.timeoutMs * 0.9));
    return batches.map(({ partition }) =>
      answers.has(partition)
        ? answers.get(partition)
        : new Error(`Kafka did not acknowledge partition ${partition} of the topic "${this.topic}"`),
    );
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #createTopic(): Promise<void> {
    const admin = this.#client.own(this.#client.kafka.admin());
    await admin.connect();
    // kafkajs's own wait for leaders fails now and then.
    await admin.createTopics({ topics: [{ topic: this.topic }], waitForLeaders: false });
    const giveUpAt = performance.now() + this.connection.timeoutMs;
    while (!(await admin.fetchTopicOffsets(this.topic).catch(() => false)) && performance.now() < giveUpAt)
      await sleep(PAUSE_MS);
    await admin.disconnect();
  }
}
