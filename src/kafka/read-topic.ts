import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { deferred, within } from '../support/deadline.js';
import { ignore } from '../support/errors.js';
import { KafkaClient } from './client.js';
import { registerCodecs } from './codecs.js';
import type { KafkaConnection } from './config.js';
import { explain, isCoordinatorNotReady } from './errors.js';
import { quietIdleConnections } from './internals.js';

const COORDINATOR_PATIENCE_MS = 30_000;
const COORDINATOR_PAUSE_MS = 250;

export interface TopicMessage {
  partition: number;
  offset: string;
  value: Buffer | null;
}

export interface TopicVisitor {
  /** Gets the number of offsets to read, which compaction makes an upper bound. */
  start(total: number): void;
  /** Gets each partition's messages in order. Reading waits for it. */
  visit(messages: TopicMessage[]): Promise<void>;
}

/** Reads what a topic holds at the time of the call, in a group of its own that commits nothing. */
export async function readTopic(connection: KafkaConnection, topic: string, visitor: TopicVisitor): Promise<void> {
  const client = new KafkaClient(connection, Math.max(3, connection.brokers.length));
  try {
    const admin = client.own(client.kafka.admin());
    await admin.connect();
    const filled = (await admin.fetchTopicOffsets(topic)).filter(({ low, high }) => low !== high);
    const ends = new Map(filled.map(({ partition, high }) => [partition, Number(high)]));
    visitor.start(filled.reduce((sum, { low, high }) => sum + Number(high) - Number(low), 0));
    if (ends.size > 0) await consumeWhenReady(client, topic, ends, visitor);
  } catch (error) {
    throw explain(error, connection, topic);
  } finally {
    await within(client.close(), 1000).catch(ignore);
  }
}

/** Waits for the group's coordinator. Once a message has been visited it never starts again, since that would repeat it. */
async function consumeWhenReady(
  client: KafkaClient,
  topic: string,
  ends: Map<number, number>,
  visitor: TopicVisitor,
): Promise<void> {
  const giveUpAt = performance.now() + COORDINATOR_PATIENCE_MS;
  let hasVisited = false;
  const visit: TopicVisitor['visit'] = (messages) => {
    hasVisited = true;
    return visitor.visit(messages);
  };
  for (;;) {
    try {
      return await consume(client, topic, ends, visit);
    } catch (error) {
      if (hasVisited || !isCoordinatorNotReady(error) || performance.now() > giveUpAt) throw error;
    }
    await sleep(COORDINATOR_PAUSE_MS);
  }
}

async function consume(
  client: KafkaClient,
  topic: string,
  ends: Map<number, number>,
  visit: TopicVisitor['visit'],
): Promise<void> {
  registerCodecs();
  quietIdleConnections();
  const done = deferred();
  done.promise.catch(ignore);
  const consumer = client.own(
    client.kafka.consumer({
      groupId: `verdictlog-query-${randomUUID()}`,
      allowAutoTopicCreation: false,
      maxWaitTimeInMs: 100,
      retry: { restartOnFailure: async () => false },
    }),
  );
  consumer.on(consumer.events.CRASH, ({ payload }) => done.reject(payload.error));
  // This event also comes for a batch of nothing but transaction markers, with which a partition may end.
  consumer.on(consumer.events.END_BATCH_PROCESS, ({ payload: { partition, lastOffset } }) => {
    if (Number(lastOffset) + 1 >= (ends.get(partition) ?? 0)) ends.delete(partition);
    if (ends.size === 0) done.resolve();
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    async eachBatch({ batch: { partition, messages } }) {
      const wanted = messages.filter(({ offset }) => Number(offset) < (ends.get(partition) ?? 0));
      await visit(wanted.map(({ offset, value }) => ({ partition, offset, value }))).catch(done.reject);
    },
  });
  await done.promise;
  // Leaves the group while the sockets are still open.
  await within(consumer.disconnect(), 1000).catch(ignore);
}
