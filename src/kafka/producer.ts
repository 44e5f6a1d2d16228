import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs, { type Message, type Producer } from 'kafkajs';
import { KafkaClient } from './client.js';
import type { KafkaConnection } from './config.js';
import { isMissingTopic } from './errors.js';

/**
 * All that we ask of kafkajs, for one topic. After a failure it is closed and replaced.
 *
 * It neither retries nor is idempotent: kafkajs's retry drops messages when a leader moves, and its
 * sequence numbers roll back after a failure, so that the broker discards the next batch as a duplicate.
 */
export class TopicProducer {
  readonly #client: KafkaClient;
  #producer: Promise<Producer> | undefined;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
  ) {
    this.#client = new KafkaClient(connection, 0);
  }

  async countPartitions(createTopic: boolean): Promise<number> {
    const admin = this.#client.own(this.#client.kafka.admin());
    await admin.connect();
    try {
      const { topics } = await admin.fetchTopicMetadata({ topics: [this.topic] });
      const count = topics[0]?.partitions.length;
      if (!count) throw new Error(`Kafka names no partitions of the topic "${this.topic}"`);
      await admin.disconnect();
      return count;
    } catch (error) {
      if (!createTopic || !isMissingTopic(error)) throw error;
      // kafkajs's own wait for leaders fails now and then. Without one, a first send is stored in part and repeated.
      await admin.createTopics({ topics: [{ topic: this.topic }], waitForLeaders: false });
      const deadline = performance.now() + this.connection.timeoutMs;
      while (!(await admin.fetchTopicOffsets(this.topic).catch(() => false)) && performance.now() < deadline)
        await sleep(50);
      return this.countPartitions(false);
    }
  }

  /** Resolves when all in-sync replicas have every message. Never call it twice at once for one partition. */
  async send(messages: (Message & { partition: number })[]): Promise<void> {
    this.#producer ??= this.#connect();
    const producer = await this.#producer;
    const timeout = Math.ceil(this.connection.timeoutMs * 0.9);
    const answers = await producer.send({ topic: this.topic, messages, acks: -1, timeout });
    // A send resolves without a word of a partition that does not exist or has no leader.
    const acknowledged = new Set(answers.filter(({ errorCode }) => errorCode === 0).map(({ partition }) => partition));
    const missed = messages.find(({ partition }) => !acknowledged.has(partition));
    if (missed) throw new Error(`Kafka did not acknowledge partition ${missed.partition} of the topic "${this.topic}"`);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #connect(): Promise<Producer> {
    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
    const producer = this.#client.own(
      this.#client.kafka.producer({ allowAutoTopicCreation: false, createPartitioner }),
    );
    await producer.connect();
    return producer;
  }
}
