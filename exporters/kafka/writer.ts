import type { KafkaConnection } from '../../src/kafka/config.js';
import { explain } from '../../src/kafka/errors.js';
import { TopicProducer } from '../../src/kafka/producer.js';
import type { Refusal } from '../../src/pipeline/contracts.js';
import type { Message } from './message.js';
import { partitionOf } from './partition.js';
import { BatchSizer } from './sizer.js';

/** A connected kafkajs client polls a timer every millisecond, so an idle one is closed. */
const IDLE_MS = 1000;
const TOPIC_FACTS_MS = 60_000;

type WriterConfig = KafkaConnection & { topic: string; createTopic: boolean };

/** Writes batches to a topic, one at a time, on a connection that is replaced after any failure. */
export class TopicWriter {
  #producer: TopicProducer | undefined;
  /** What is known of the topic. It outlasts idle connections, but no failure. */
  #topic: { partitions: number; sizer: BatchSizer; expires: number } | undefined;
  #brokers: string[];
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly config: WriterConfig) {
    this.#brokers = config.brokers;
  }

  /** Rejects with an error that names the fix. */
  async write(messages: Message[]): Promise<Refusal[]> {
    clearTimeout(this.#idleTimer);
    try {
      this.#producer ??= new TopicProducer({ ...this.config, brokers: this.#brokers }, this.config.topic);
      const refusals = await this.#send(this.#producer, messages);
      this.#idleTimer = setTimeout(() => this.#disconnect(), IDLE_MS);
      return refusals;
    } catch (error) {
      this.#topic = undefined;
      // Without its own retries, kafkajs tries only the first broker.
      this.#brokers = [...this.#brokers.slice(1), ...this.#brokers.slice(0, 1)];
      this.#disconnect();
      throw explain(error, this.config, this.config.topic);
    }
  }

  #disconnect(): void {
    void this.#producer?.close();
    this.#producer = undefined;
  }

  async #send(producer: TopicProducer, messages: Message[]): Promise<Refusal[]> {
    if (!this.#topic || this.#topic.expires < performance.now()) {
      const partitions = await producer.countPartitions(this.config.createTopic);
      this.#topic = { partitions, sizer: new BatchSizer(), expires: performance.now() + TOPIC_FACTS_MS };
    }
    const { partitions, sizer } = this.#topic;
    const queues = new Map<number, Message[]>();
    for (const [index, message] of messages.entries()) {
      message.index = index;
      message.partition = partitionOf(message.key, partitions);
      if (!queues.get(message.partition)?.push(message)) queues.set(message.partition, [message]);
    }
    const tooLarge = await sizer.sendAll([...queues.values()], (batch) => producer.send(batch));
    return tooLarge.map(({ index, value }) => ({
      index,
      reason: `a message of ${value.length} bytes is over the topic's max.message.bytes`,
    }));
  }
}
