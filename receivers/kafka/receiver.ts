import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { KafkaClient } from '../../src/kafka/client.js';
import { connectionSchema, registrySchema, topicSchema } from '../../src/kafka/config.js';
import { explain, isCoordinatorNotReady, isRebalancing } from '../../src/kafka/errors.js';
import type { TopicMessage } from '../../src/kafka/fetched-batches.js';
import { MessageReader, type Read } from '../../src/kafka/message-reader.js';
import { forgetRefusedToken } from '../../src/kafka/sasl.js';
import { TopicCluster } from '../../src/kafka/topic-cluster.js';
import {
  type MessageVisitor,
  type Positions,
  type TopicFacts,
  TopicReader,
  TopicReplaced,
} from '../../src/kafka/topic-reader.js';
import type { Intake, Receiver } from '../../src/pipeline/contracts.js';
import { milliseconds } from '../../src/support/config.js';
import { unlessAborted, within } from '../../src/support/deadline.js';
import { ignore, messageOf } from '../../src/support/errors.js';
import { acceptPatiently } from '../retry.js';
import { GroupMember } from './group-member.js';
import { loadTopicId, saveTopicId } from './known-topic.js';

const RETRY_MS = 1000;
const LEAVE_MS = 1000;
/** How long it takes at most to see a new partition. */
const REFRESH_MS = 2000;

const placeOf = ({ partition, offset }: TopicMessage): string => `partition ${partition}, offset ${offset}`;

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
  readonly #messages: MessageReader;
  #running: Promise<void> | undefined;
  #hasTakenRecords = false;
  /** The topic as it was last read, and how many offsets of our partitions were known to be unread. */
  #lastSeen: { topicId: string | undefined; unread: number } | undefined;
  #savedTopicId: string | undefined;

  constructor(private readonly config: z.output<typeof kafkaReceiverSchema>) {
    this.#messages = new MessageReader(config.registry);
  }

  async start(intake: Intake): Promise<void> {
    const topicId = intake.directory === undefined ? undefined : await loadTopicId(intake.directory, this.config);
    this.#savedTopicId = topicId;
    this.#lastSeen = { topicId, unread: 0 };
    this.#running = this.#run(intake);
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#running;
  }

  async #run(intake: Intake): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      await this.#consume(intake).catch((error) => {
        forgetRefusedToken(this.config, error);
        // A cluster makes its coordinator when its first group asks for one.
        const isExpected = error instanceof TopicReplaced || (failures < 3 && isCoordinatorNotReady(error));
        if (!signal.aborted && !isExpected)
          this.#cannotRead(intake, `${explain(error, this.config, this.config.topic).message}; it tries again`);
      });
      await sleep(RETRY_MS, undefined, { signal }).catch(ignore);
    }
  }

  /** The rest of a session can be held up in the topic only if this receiver has brought a part of one. */
  #cannotRead(intake: Intake, message: string): void {
    intake.warn(message, 'source_unreadable');
    if (this.#hasTakenRecords) intake.stall();
  }

  /** Runs on one set of connections, until something fails or the receiver stops. */
  async #consume(intake: Intake): Promise<void> {
    const { signal } = this.#stop;
    const client = new KafkaClient(this.config, Math.max(3, this.config.brokers.length));
    const cluster = client.own(new TopicCluster(client.kafka, this.config.topic));
    const member = new GroupMember(client.kafka, cluster, this.config);
    const readAssignments = async (): Promise<void> => {
      while (!signal.aborted) {
        await this.#readAssignment(new TopicReader(cluster), member, intake).catch((error) => {
          if (!isRebalancing(error)) throw error;
        });
      }
    };
    const reading = readAssignments();
    try {
      await unlessAborted(reading, signal);
    } finally {
      // At a stop, what has been taken is committed first.
      await within(reading, LEAVE_MS).catch(ignore);
      await within(member.leave(), LEAVE_MS).catch(ignore);
      await within(client.close(), LEAVE_MS).catch(ignore);
    }
  }

  /** Joins the group, and reads our partitions until they must be shared out anew. */
  async #readAssignment(reader: TopicReader, member: GroupMember, intake: Intake): Promise<void> {
    const topic = await reader.open();
    const isReplacement = this.#countLossWithTopic(topic, intake);
    const assignment = await member.join();
    const signal = AbortSignal.any([this.#stop.signal, assignment.signal]);
    const known = await member.positions(await reader.refresh());
    const unknown = assignment.partitions.filter((partition) => !known.has(partition));
    const starts = await reader.offsetsAt('start', isReplacement ? [] : unknown);
    const positions: Positions = new Map(
      assignment.partitions.map((partition) => [partition, known.get(partition) ?? starts.get(partition) ?? 0]),
    );
    // The first positions are committed too. Otherwise nothing would show what retention removes before the next start.
    const committed: Positions = new Map();
    const commit = async (): Promise<void> => {
      const moved = new Map([...positions].filter(([partition, offset]) => committed.get(partition) !== offset));
      if (moved.size > 0) await member.commit(moved, topic);
      for (const [partition, offset] of moved) committed.set(partition, offset);
    };
    await commit();
    await this.#saveTopicId(topic, intake);
    await this.#goBackForDestinations(positions, reader, topic, intake);

    const visitor = this.#visitor(topic, intake, signal);
    for (let refreshAt = performance.now() + REFRESH_MS; !signal.aborted; await commit()) {
      try {
        await reader.readOnce(positions, visitor);
      } catch (error) {
        if (!signal.aborted) throw error;
      } finally {
        if (reader.ends.size > 0) this.#lastSeen = { topicId: topic.id, unread: reader.countUnread(positions) };
      }
      if (performance.now() < refreshAt) continue;
      refreshAt = performance.now() + REFRESH_MS;
      if ((await reader.refresh()).leaders.length !== topic.leaders.length) return commit();
    }
    assignment.signal.throwIfAborted();
  }

  /** Names a partition for a destination that keeps count. An offset means nothing in a later topic of the same name. */
  #nameOf({ id }: TopicFacts, partition: number): string {
    return `kafka ${this.config.groupId} ${id ?? this.config.topic} ${partition}`;
  }

  /** The group's offsets say what some spool has had. A destination that is new or restored may lack that all the same. */
  async #goBackForDestinations(
    positions: Positions,
    reader: TopicReader,
    topic: TopicFacts,
    intake: Intake,
  ): Promise<void> {
    const stored = await intake.storedOffsets([...positions.keys()].map((partition) => this.#nameOf(topic, partition)));
    const storedIn = (partition: number): number => stored.get(this.#nameOf(topic, partition)) ?? Infinity;
    const behind = [...positions].filter(([partition, offset]) => storedIn(partition) < offset);
    const starts = await reader.offsetsAt(
      'start',
      behind.map(([partition]) => partition),
    );
    for (const [partition, committed] of behind) {
      const start = Math.min(committed, starts.get(partition) ?? 0);
      positions.set(partition, Math.max(start, storedIn(partition)));
      if (storedIn(partition) > 0 && storedIn(partition) < start)
        intake.warn(
          `an archive may lack the offsets ${storedIn(partition)} to ${start - 1} of partition ${partition}, which the topic no longer has`,
          'source_restarted',
        );
    }
  }

  /** Reading goes on without it, since on a full disk the pipelines make it wait anyway. */
  async #saveTopicId({ id }: TopicFacts, intake: Intake): Promise<void> {
    if (id === undefined || id === this.#savedTopicId || intake.directory === undefined) return;
    try {
      await saveTopicId(intake.directory, this.config, id);
      this.#savedTopicId = id;
    } catch (error) {
      intake.warn(`cannot save the id of its topic: ${messageOf(error)}`);
    }
  }

  /** Gives whether the topic has replaced the one that was read before. */
  #countLossWithTopic({ id }: TopicFacts, intake: Intake): boolean {
    const { topicId, unread = 0 } = this.#lastSeen ?? {};
    if (id === undefined || topicId === undefined || topicId === id) return false;
    this.#lastSeen = { topicId: id, unread: 0 };
    const cause = `the topic "${this.config.topic}" was deleted and made again`;
    if (unread > 0) intake.lose(unread, cause);
    intake.warn(
      `${cause}. It reads the new one from its start; what the old one got after the last fetch is lost`,
      'source_restarted',
    );
    return true;
  }

  #visitor(topic: TopicFacts, intake: Intake, signal: AbortSignal): MessageVisitor {
    return {
      visit: (messages) => this.#take(messages, topic, intake, signal),
      miss: (partition, count) => intake.lose(count, `the topic's retention removed them from partition ${partition}`),
      rewind: (partition) =>
        intake.warn(
          `partition ${partition} is shorter than what was read of it, so it is read again from its start`,
          'source_restarted',
        ),
    };
  }

  async #take(messages: TopicMessage[], topic: TopicFacts, intake: Intake, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const records: unknown[] = [];
    const sources: TopicMessage[] = [];
    for (const [index, read] of (await this.#readPatiently(messages, intake, signal)).entries()) {
      const message = messages[index] as TopicMessage;
      if (read.problem !== undefined) intake.refuse(placeOf(message), read.problem);
      else {
        records.push(read.value);
        sources.push(message);
      }
    }
    const ends = new Map(messages.map(({ partition, offset }) => [partition, offset + 1]));
    const offsets = new Map([...ends].map(([partition, end]) => [this.#nameOf(topic, partition), end]));
    await acceptPatiently(
      intake,
      { records, offsets, placeOf: (index) => placeOf(sources[index] as TopicMessage) },
      signal,
    );
    this.#hasTakenRecords ||= records.length > 0;
  }

  async #readPatiently(messages: TopicMessage[], intake: Intake, signal: AbortSignal): Promise<Read[]> {
    for (;;) {
      try {
        return await this.#messages.read(messages);
      } catch (error) {
        this.#cannotRead(intake, `waits at ${placeOf(messages[0] as TopicMessage)}: ${messageOf(error)}`);
        await sleep(RETRY_MS, undefined, { signal });
      }
    }
  }
}
