import type { KafkaConnection } from '../../src/kafka/config.js';
import { explain } from '../../src/kafka/errors.js';
import { TopicProducer } from '../../src/kafka/producer.js';
import { forgetRefusedToken } from '../../src/kafka/sasl.js';
import type { Refusal } from '../../src/pipeline/contracts.js';
import type { Message } from './message.js';
import { BatchSender } from './sender.js';

/** Brokers and load balancers close idle connections, some without a word. We close ours well before any of them. */
const IDLE_MS = 10_000;
/** How long it takes at most to see a new partition, or that the topic has become compacted. */
const TOPIC_FACTS_MS = 60_000;

type WriterConfig = KafkaConnection & { topic: string; createTopic: boolean };

interface Connection {
  producer: TopicProducer;
  leaders: number[];
  expires: number;
}

/** Writes batches to a topic, one at a time, on a connection that is replaced after any failure. */
export class TopicWriter {
  readonly #sender = new BatchSender();
  #connection: Connection | undefined;
  #brokers: string[];
  #idleTimer: NodeJS.Timeout | undefined;
  #hasWarned = false;

  constructor(
    private readonly config: WriterConfig,
    private readonly warn: (message: string) => void,
  ) {
    this.#brokers = config.brokers;
  }

  /** Rejects with an error that names the fix. */
  async write(messages: Message[]): Promise<Refusal[]> {
    clearTimeout(this.#idleTimer);
    try {
      const { producer, leaders } = await this.#connect();
      const tooLarge = await this.#sender.sendAll(producer, leaders, messages);
      this.#idleTimer = setTimeout(() => this.#disconnect(), IDLE_MS);
      return tooLarge.map(({ index, value }) => ({
        index,
        reason: `a message of ${value.length} bytes is over the topic's max.message.bytes`,
      }));
    } catch (error) {
      // Without its own retries, kafkajs tries only the first broker.
      this.#brokers = [...this.#brokers.slice(1), ...this.#brokers.slice(0, 1)];
      this.#disconnect();
      forgetRefusedToken(this.config, error);
      throw explain(error, this.config, this.config.topic);
    }
  }

  async #connect(): Promise<Connection> {
    const { topic, createTopic } = this.config;
    if (!this.#connection) this.#sender.noteNewConnection();
    this.#connection ??= {
      producer: new TopicProducer({ ...this.config, brokers: this.#brokers }, topic),
      leaders: [],
      expires: -Infinity,
    };
    const connection = this.#connection;
    if (connection.expires > performance.now()) return connection;
    connection.leaders = await connection.producer.findLeaders(createTopic);
    this.#checkNotCompacted(await connection.producer.cleanupPolicy(Math.max(...connection.leaders)));
    connection.expires = performance.now() + TOPIC_FACTS_MS;
    return connection;
  }

  /** Compaction keeps one message of each key, and the key is the session. */
  #checkNotCompacted(cleanupPolicy: string | undefined): void {
    const { topic } = this.config;
    if (cleanupPolicy?.includes('compact'))
      throw new Error(
        `the topic "${topic}" is compacted, so Kafka would keep only the last record of each session: set its cleanup.policy to delete, or use another topic`,
      );
    if (cleanupPolicy !== undefined || this.#hasWarned) return;
    this.#hasWarned = true;
    this.warn(
      `cannot read the config of the topic "${topic}", so it cannot tell whether compaction deletes records there: grant DESCRIBE_CONFIGS on it`,
    );
  }

  #disconnect(): void {
    void this.#connection?.producer.close();
    this.#connection = undefined;
  }
}
