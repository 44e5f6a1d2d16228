import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../support/errors.js';
import { isLeaderStale, isOffsetOutOfRange } from './errors.js';
import { batchesIn, messagesIn, type TopicMessage } from './fetched-batches.js';
import { type BrokerInternals, quietIdleConnections } from './internals.js';
import { type FetchedPartition, fetchPartitions, topicIdAt } from './read-requests.js';
import type { TopicCluster } from './topic-cluster.js';

/** How long a fetch waits for messages, once the one before it brought none. */
const WAIT_MS = 250;
/** Messages are handed over at this many bytes after decompression, or at this count. */
const HANDFUL = { bytes: 2 * 2 ** 20, messages: 4096 } as const;

/** How Kafka is asked for a place: the time -2 is the earliest and -1 the latest, and level 1 reads only what is committed. */
const PLACES = {
  start: { timestamp: -2, isolationLevel: 1 },
  end: { timestamp: -1, isolationLevel: 1 },
  written: { timestamp: -1, isolationLevel: 0 },
} as const;

/** By partition, the offset to read next. */
export type Positions = Map<number, number>;

export interface TopicFacts {
  /** `undefined` before Kafka 2.8. */
  id: string | undefined;
  /** The broker of each partition, by the partition's number. */
  leaders: number[];
}

export interface MessageVisitor {
  /** Gets each partition's committed messages in order. Reading waits for it. */
  visit(messages: TopicMessage[]): Promise<void>;
  /** Retention has removed so many offsets before they were read. */
  miss?(partition: number, count: number): void;
  /** The partition has become shorter than what was read of it, so it is read again from its start. */
  rewind?(partition: number): void;
}

export class TopicReplaced extends Error {
  constructor(topic: string) {
    super(`the topic "${topic}" was deleted and made again while it was being read`);
  }
}

/** Reads a topic from given offsets, in bounded memory. It knows nothing of groups. */
export class TopicReader {
  /** By partition, the offset after its last message at the latest fetch. */
  readonly ends = new Map<number, number>();
  #facts: TopicFacts = { id: undefined, leaders: [] };
  #fetches = 0;
  #isIdle = false;

  constructor(private readonly cluster: TopicCluster) {
    quietIdleConnections();
  }

  /** Connects, and gives the topic as it is now. Later calls reject with `TopicReplaced` if another has its name. */
  async open(): Promise<TopicFacts> {
    const leaders = await this.cluster.findLeaders();
    this.#facts = { id: await topicIdAt(await this.cluster.broker(Math.max(...leaders)), this.cluster.topic), leaders };
    return this.#facts;
  }

  async refresh(): Promise<TopicFacts> {
    const leaders = await this.cluster.findLeaders();
    await this.#checkId(await this.cluster.broker(Math.max(...leaders)));
    this.#facts = { id: this.#facts.id, leaders };
    return this.#facts;
  }

  /** For each of these partitions. `end` is after its last committed message, and `written` after its last one. */
  async offsetsAt(where: keyof typeof PLACES, partitions: readonly number[]): Promise<Positions> {
    const { timestamp, isolationLevel } = PLACES[where];
    const offsets: Positions = new Map();
    for (const leader of new Set(partitions.map((partition) => this.#leaderOf(partition)))) {
      const own = partitions.filter((partition) => this.#leaderOf(partition) === leader);
      const topics = [{ topic: this.cluster.topic, partitions: own.map((partition) => ({ partition, timestamp })) }];
      const { responses } = await (await this.cluster.broker(leader)).listOffsets({ isolationLevel, topics });
      for (const { partition, offset } of responses.flatMap((topic) => topic.partitions))
        offsets.set(partition, Number(offset));
    }
    return offsets;
  }

  /** How many offsets the partitions had beyond these positions, at the latest fetch. */
  countUnread(positions: Positions): number {
    let unread = 0;
    for (const [partition, position] of positions) unread += Math.max(0, (this.ends.get(partition) ?? 0) - position);
    return unread;
  }

  /** Fetches once from each leader, and moves the positions past all that the visitor has taken. */
  async readOnce(positions: Positions, visitor: MessageVisitor): Promise<void> {
    const fetched = await this.#fetch(positions);
    this.#isIdle = fetched.every(({ batches }) => batches.length === 0);
    const sound = fetched.filter(({ error }) => !error);
    for (const { partition, end } of sound) this.ends.set(partition, end);
    await this.#visit(sound, positions, visitor);

    let hasStaleLeader = sound.length === 0;
    for (const { partition, error } of fetched) {
      if (!error) continue;
      if (isOffsetOutOfRange(error)) await this.#moveToStart(partition, positions, visitor);
      else if (isLeaderStale(error)) hasStaleLeader = true;
      else throw error;
    }
    if (!hasStaleLeader) return;
    await sleep(WAIT_MS);
    if (positions.size > 0) await this.refresh();
  }

  #leaderOf(partition: number): number {
    return this.#facts.leaders[partition] ?? -1;
  }

  async #fetch(positions: Positions): Promise<FetchedPartition[]> {
    // A broker fills its answer from the first partitions that it is asked for, so they take turns at being first.
    const all = [...positions];
    const first = this.#fetches++ % all.length;
    const inTurn = [...all.slice(first), ...all.slice(0, first)];
    const leaders = new Set(all.map(([partition]) => this.#leaderOf(partition)).filter((leader) => leader >= 0));
    const fetchFrom = async (leader: number): Promise<FetchedPartition[]> => {
      const broker = await this.cluster.broker(leader);
      const own = inTurn.filter(([partition]) => this.#leaderOf(partition) === leader);
      const fetched = await fetchPartitions(broker, this.cluster.topic, own, this.#isIdle ? WAIT_MS : 0);
      // An id never comes back. If it is the same after the fetch, our offsets were used on the topic that they are of.
      if (fetched.some(({ error, batches }) => isOffsetOutOfRange(error) || batches.length > 0))
        await this.#checkId(broker);
      return fetched;
    };
    return (await Promise.all([...leaders].map(fetchFrom))).flat();
  }

  async #visit(fetched: readonly FetchedPartition[], positions: Positions, visitor: MessageVisitor): Promise<void> {
    const reached: Positions = new Map(positions);
    let handful: TopicMessage[] = [];
    let bytes = 0;
    const handOver = async (): Promise<void> => {
      if (handful.length > 0) await visitor.visit(handful);
      for (const [partition, offset] of reached) positions.set(partition, offset);
      handful = [];
      bytes = 0;
    };
    for (const partition of fetched) {
      for await (const message of this.#newMessages(partition, reached)) {
        reached.set(message.partition, message.offset + 1);
        handful.push(message);
        bytes += message.heldBytes;
        if (bytes >= HANDFUL.bytes || handful.length >= HANDFUL.messages) await handOver();
      }
    }
    await handOver();
  }

  /** A fetch begins with the whole batch that its offset is in. This moves `reached` to the end of each batch. */
  async *#newMessages(
    { partition, batches, aborted }: FetchedPartition,
    reached: Positions,
  ): AsyncGenerator<TopicMessage> {
    const from = reached.get(partition) as number;
    try {
      for (const { bytes, end, isCommittedData } of batchesIn(batches, aborted)) {
        if (isCommittedData)
          for await (const some of messagesIn(bytes, partition)) yield* some.filter(({ offset }) => offset >= from);
        reached.set(partition, Math.max(from, end));
      }
    } catch (error) {
      const place = `partition ${partition}, offset ${reached.get(partition)}`;
      throw new Error(`cannot read the messages of the topic "${this.cluster.topic}" at ${place}: ${messageOf(error)}`);
    }
  }

  async #moveToStart(partition: number, positions: Positions, visitor: MessageVisitor): Promise<void> {
    const start = (await this.offsetsAt('start', [partition])).get(partition) as number;
    const removed = start - (positions.get(partition) as number);
    if (removed > 0) visitor.miss?.(partition, removed);
    else visitor.rewind?.(partition);
    positions.set(partition, start);
  }

  async #checkId(broker: BrokerInternals): Promise<void> {
    const { id } = this.#facts;
    if (id !== undefined && ((await topicIdAt(broker, this.cluster.topic)) ?? id) !== id)
      throw new TopicReplaced(this.cluster.topic);
  }
}
