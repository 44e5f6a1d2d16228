import { within } from '../support/deadline.js';
import { ignore } from '../support/errors.js';
import { KafkaClient } from './client.js';
import type { KafkaConnection } from './config.js';
import { explain } from './errors.js';
import { TopicCluster } from './topic-cluster.js';
import { type MessageVisitor, TopicReader, TopicReplaced } from './topic-reader.js';

export interface TopicVisitor extends Pick<MessageVisitor, 'visit' | 'miss'> {
  /** Reads only this many offsets at the end of each partition. */
  last?: number | undefined;
  /** Gets the number of offsets to read, which compaction and transactions make an upper bound. */
  start?(total: number): void;
  /** So many offsets of the partition are not read, since a transaction before them is still open. */
  holdBack?(partition: number, count: number): void;
}

/** Reads what a topic holds at the time of the call. It joins no group, and commits nothing. */
export async function readTopic(connection: KafkaConnection, topic: string, visitor: TopicVisitor): Promise<void> {
  const client = new KafkaClient(connection, Math.max(3, connection.brokers.length));
  try {
    const reader = new TopicReader(client.own(new TopicCluster(client.kafka, topic)));
    const partitions = [...(await reader.open()).leaders.keys()];
    const positions = await reader.offsetsAt('start', partitions);
    const written = await reader.offsetsAt('written', partitions);
    const ends = await reader.offsetsAt('end', partitions);
    const endOf = (partition: number): number => ends.get(partition) ?? 0;
    for (const [partition, start] of positions)
      positions.set(partition, Math.max(start, endOf(partition) - (visitor.last ?? Infinity)));
    for (const [partition, last] of written)
      if (last > endOf(partition)) visitor.holdBack?.(partition, last - endOf(partition));
    visitor.start?.([...positions].reduce((sum, [partition, start]) => sum + endOf(partition) - start, 0));
    const upToTheEnd: MessageVisitor = {
      visit: (messages) => visitor.visit(messages.filter(({ partition, offset }) => offset < endOf(partition))),
      miss: visitor.miss,
      rewind() {
        throw new TopicReplaced(topic);
      },
    };
    for (;;) {
      for (const [partition, position] of positions) if (position >= endOf(partition)) positions.delete(partition);
      if (positions.size === 0) return;
      await reader.readOnce(positions, upToTheEnd);
    }
  } catch (error) {
    throw explain(error, connection, topic);
  } finally {
    await within(client.close(), 1000).catch(ignore);
  }
}
