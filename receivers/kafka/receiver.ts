import { setTimeout as sleep } from 'node:timers/promises';
import type { Batch, Consumer, EachBatchPayload } from 'kafkajs';
import { z } from 'zod';
import { KafkaClient } from '../../src/kafka/client.js';
import { registerCodecs } from '../../src/kafka/codecs.js';
import { connectionSchema, registrySchema, topicSchema } from '../../src/kafka/config.js';
import { explain } from '../../src/kafka/errors.js';
import { quietIdleConnections } from '../../src/kafka/internals.js';
import { MessageReader, type Read } from '../../src/kafka/message-reader.js';
import { forgetRefusedToken } from '../../src/kafka/sasl.js';
import type { Intake, Receiver } from '../../src/pipeline/contracts.js';
import { milliseconds } from '../../src/support/config.js';
import { deferred, unlessAborted, within } from '../../src/support/deadline.js';
import { ignore, messageOf } from '../../src/support/errors.js';
import { acceptPatiently } from '../retry.js';
import { Overtaken } from './overtaken.js';

const REJOIN_MS = 1000;
const LEAVE_MS = 2000;

export const kafkaReceiverSchema = connectionSchema.extend({
  topic: topicSchema,
  registry: registrySchema.optional(),
  /** Members of one group share the topic's partitions. */
  groupId: z.string().min(1).default('verdictlog-collector'),
  /** How long the partitions of a member that was killed lie idle. */
  sessionTimeoutMs: milliseconds.min(6000).default(15_000),
});

/** A member of a consumer group. It commits an offset only after the pipelines have all that is before it. */
export class KafkaReceiver implements Receiver {
  readonly #stop = new AbortController();
  readonly #reader: MessageReader;
  #running: Promise<void> | undefined;
  #hasTakenRecords = false;

  constructor(private readonly config: z.output<typeof kafkaReceiverSchema>) {
    this.#reader = new MessageReader(config.registry);
  }

  async start(intake: Intake): Promise<void> {
    registerCodecs();
    quietIdleConnections();
    this.#running = this.#run(intake);
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#running;
  }

  async #run(intake: Intake): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      await this.#consume(intake).catch((error) => {
        forgetRefusedToken(this.config, error);
        if (!signal.aborted)
          this.#cannotRead(intake, `${explain(error, this.config, this.config.topic).message}; it tries again`);
      });
      await sleep(REJOIN_MS, undefined, { signal }).catch(ignore);
    }
  }

  /** The rest of a session can be held up in the topic only if this receiver has brought a part of one. */
  #cannotRead(intake: Intake, message: string): void {
    intake.warn(message);
    if (this.#hasTakenRecords) intake.stall();
  }

  /** Runs until the consumer fails or the receiver stops. */
  async #consume(intake: Intake): Promise<void> {
    const { topic, groupId, sessionTimeoutMs, brokers } = this.config;
    const client = new KafkaClient(this.config, Math.max(3, brokers.length));
    const consumer = client.own(
      client.kafka.consumer({
        groupId,
        sessionTimeout: sessionTimeoutMs,
        heartbeatInterval: 1000,
        allowAutoTopicCreation: false,
        maxWaitTimeInMs: 250,
        maxBytes: 4 * 2 ** 20,
        retry: { restartOnFailure: async () => false },
      }),
    );
    const [crashed, over] = [deferred(), new AbortController()];
    crashed.promise.catch(ignore);
    consumer.on(consumer.events.CRASH, ({ payload }) => crashed.reject(payload.error));
    const join = async (): Promise<void> => {
      const overtaken = new Overtaken(client.own(client.kafka.admin()), groupId);
      await overtaken.start(topic);
      await consumer.connect();
      await consumer.subscribe({ topic, fromBeginning: true });
      const eachBatch = async (payload: EachBatchPayload): Promise<void> => {
        const missed = await overtaken.before(payload.batch);
        if (missed > 0)
          intake.lose(missed, `the topic's retention removed them from partition ${payload.batch.partition}`);
        await this.#take(payload, consumer, intake, over.signal);
      };
      await consumer.run({ autoCommit: false, eachBatch });
      await crashed.promise;
    };
    try {
      await unlessAborted(join(), this.#stop.signal);
    } finally {
      over.abort();
      // Leaving the group hands the partitions on at once.
      await within(consumer.disconnect(), LEAVE_MS).catch(ignore);
      await within(client.close(), LEAVE_MS).catch(ignore);
    }
  }

  async #take(
    { batch, heartbeat }: EachBatchPayload,
    consumer: Consumer,
    intake: Intake,
    signal: AbortSignal,
  ): Promise<void> {
    const { topic, partition, messages } = batch;
    const placeOf = (offset: string | undefined): string => `partition ${partition}, offset ${offset}`;
    // A member that waits for room, or for the registry, is still alive.
    const beating = setInterval(() => heartbeat().catch(ignore), 1000);
    try {
      const [records, offsets]: [unknown[], (string | undefined)[]] = [[], []];
      for (const [index, read] of (await this.#readPatiently(batch, intake, signal)).entries()) {
        if (read.problem !== undefined) intake.refuse(placeOf(messages[index]?.offset), read.problem);
        else {
          records.push(read.value);
          offsets.push(messages[index]?.offset);
        }
      }
      await acceptPatiently(intake, { records, placeOf: (index) => placeOf(offsets[index]) }, signal);
      this.#hasTakenRecords ||= records.length > 0;
    } finally {
      clearInterval(beating);
    }
    await consumer.commitOffsets([{ topic, partition, offset: String(Number(batch.lastOffset()) + 1) }]);
  }

  async #readPatiently({ partition, messages }: Batch, intake: Intake, signal: AbortSignal): Promise<Read[]> {
    for (;;) {
      try {
        return await this.#reader.read(messages);
      } catch (error) {
        this.#cannotRead(intake, `waits at partition ${partition}, offset ${messages[0]?.offset}: ${messageOf(error)}`);
        await sleep(REJOIN_MS, undefined, { signal });
      }
    }
  }
}
