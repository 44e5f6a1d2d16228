import { isCutOff, isDuplicateBatch, isProducerForgotten, isTooLarge } from '../../src/kafka/errors.js';
import type { OutgoingBatch, ProducerId, TopicProducer } from '../../src/kafka/producer.js';
import { type BatchIdentity, NO_IDENTITY } from '../../src/kafka/record-batch.js';
import type { Message } from './message.js';
import { partitionOf } from './partition.js';
import { PartitionQueue } from './partition-queue.js';

/** Under Kafka's default limit for a partition's batch, and under that of Azure Event Hubs for a whole request. */
const FIRST_LIMIT_BYTES = 1_000_000;
const LEAST_REQUEST_BYTES = 16 * 1024;
/** Lowered limits are tried again after this long, since a fault of the network may have lowered them. */
const LIMITS_LIFE_MS = 10 * 60_000;
/** Kafka's sequence numbers start again at zero here. */
const SEQUENCE_RANGE = 2 ** 31;

type Broker = Pick<TopicProducer, 'send' | 'newProducerId'>;

interface PlannedBatch extends OutgoingBatch {
  queue: PartitionQueue;
  bytes: number;
  wasInDoubt: boolean;
}

/**
 * Stores each message once and in order, across failures and connections.
 *
 * A broker discards a batch whose producer id and sequence numbers it has seen. So a batch in doubt goes again exactly
 * as it was, and its numbers are never given to other messages: whenever it cannot go again, the id is given up. That
 * may store the batch twice, and cannot lose one.
 */
export class BatchSender {
  /** It has no id if the broker gives none. */
  #producer: { id: ProducerId | undefined; nextSequences: Map<number, number> } | undefined;
  #failedWrite: PartitionQueue[] = [];
  #limits = { batchBytes: FIRST_LIMIT_BYTES, requestBytes: FIRST_LIMIT_BYTES, expires: -Infinity };
  /** Writes in a row that ended with the broker hanging up. */
  #cutOffs = 0;
  #largestAnswered = 0;
  #isIdFromOldConnection = false;

  /** The address may now lead to another cluster, which may have given our id to another producer. */
  noteNewConnection(): void {
    this.#isIdFromOldConnection = true;
  }

  /** Gives the messages that are too large alone. After a failure, a call with the same messages repeats none. */
  async sendAll(broker: Broker, leaders: readonly number[], messages: readonly Message[]): Promise<Message[]> {
    if (this.#limits.expires < performance.now()) {
      const expires = performance.now() + LIMITS_LIFE_MS;
      this.#limits = { batchBytes: FIRST_LIMIT_BYTES, requestBytes: FIRST_LIMIT_BYTES, expires };
      this.#largestAnswered = 0;
    }
    const queues = leaders.map((_, partition) => new PartitionQueue(partition));
    for (const message of messages) queues[partitionOf(message.key, leaders.length)]?.messages.push(message);
    const notResumed = this.#failedWrite.filter((failed) => !queues[failed.partition]?.resume(failed));
    if (notResumed.some(({ inDoubt }) => inDoubt > 0)) this.#giveUpId(queues);

    this.#failedWrite = queues;
    await this.#empty(broker, leaders, queues);
    this.#failedWrite = [];
    this.#cutOffs = 0;
    return queues.flatMap((queue) => queue.tooLarge.map((at) => queue.messages[at] as Message));
  }

  /** Each round has one request in flight for each leader, and ends only when all have answered. */
  async #empty(broker: Broker, leaders: readonly number[], queues: PartitionQueue[]): Promise<void> {
    let hasRenewedId = false;
    for (;;) {
      const requests = new Map<number, PlannedBatch[]>();
      const waiting = queues.filter(({ isDone }) => !isDone);
      if (!waiting[0]) return;
      if (this.#isIdFromOldConnection && waiting.every(({ inDoubt }) => inDoubt === 0)) this.#giveUpId(queues);
      const anyLeader = leaders[waiting[0].partition] as number;
      this.#producer ??= { id: await broker.newProducerId(anyLeader), nextSequences: new Map() };
      for (const queue of waiting) {
        const leader = leaders[queue.partition] as number;
        requests.set(leader, this.#withBatchOf(queue, requests.get(leader) ?? []));
      }
      const sends = [...requests].map(([leader, batches]) => this.#send(broker, leader, batches));
      const faults = (await Promise.all(sends)).flat();
      if (faults.length === 0) continue;

      const needsNewId = (fault: unknown): boolean =>
        isProducerForgotten(fault) || isTooLarge(fault) || isDuplicateBatch(fault);
      if (faults.some(needsNewId)) this.#giveUpId(queues);
      if (faults.some(isCutOff)) this.#noteCutOff(queues, [...requests.values()]);
      if (hasRenewedId || !faults.every(needsNewId)) throw faults[0];
      hasRenewedId = true;
    }
  }

  /** A batch that the request has no room for waits for the next round. */
  #withBatchOf(queue: PartitionQueue, request: PlannedBatch[]): PlannedBatch[] {
    const { batchBytes, requestBytes } = this.#limits;
    const { records, bytes } = queue.nextBatch(Math.min(batchBytes, requestBytes));
    if (request.length > 0 && bytesOf(request) + bytes > requestBytes) return request;
    const { partition } = queue;
    request.push({
      queue,
      partition,
      records,
      bytes,
      identity: this.#identity(partition),
      wasInDoubt: queue.inDoubt > 0,
    });
    queue.inDoubt = records.length;
    return request;
  }

  #identity(partition: number): BatchIdentity {
    if (!this.#producer?.id) return NO_IDENTITY;
    return { ...this.#producer.id, firstSequence: this.#producer.nextSequences.get(partition) ?? 0 };
  }

  /** Moves each queue on as far as the answer allows, and gives the faults that remain. */
  async #send(broker: Broker, leader: number, batches: PlannedBatch[]): Promise<unknown[]> {
    let errors: (Error | undefined)[];
    try {
      errors = await broker.send(leader, batches);
    } catch (error) {
      return [error];
    }
    this.#largestAnswered = Math.max(this.#largestAnswered, bytesOf(batches));
    const faults: unknown[] = [];
    for (const [at, batch] of batches.entries()) {
      const error = errors[at];
      if (!error || (batch.wasInDoubt && isDuplicateBatch(error))) this.#noteStored(batch);
      // An earlier try may have used the numbers of a batch in doubt, so that one is cut only under a new id.
      else if (isTooLarge(error) && !batch.wasInDoubt) this.#noteTooLarge(batch);
      else faults.push(error);
    }
    return faults;
  }

  #noteStored({ queue, partition, records, identity }: PlannedBatch): void {
    queue.settled += records.length;
    queue.inDoubt = 0;
    this.#producer?.nextSequences.set(partition, (identity.firstSequence + records.length) % SEQUENCE_RANGE);
  }

  #noteTooLarge({ queue, records, bytes }: PlannedBatch): void {
    queue.inDoubt = 0;
    if (records.length === 1) queue.tooLarge.push(queue.settled++);
    else this.#limits.batchBytes = Math.min(this.#limits.batchBytes, bytes / 2);
  }

  /** A broker hangs up on a request over its `socket.request.max.bytes`, and says nothing. Once may be the network. */
  #noteCutOff(queues: PartitionQueue[], requests: PlannedBatch[][]): void {
    const largest = Math.max(...requests.map(bytesOf));
    if (++this.#cutOffs < 2 || largest <= Math.max(LEAST_REQUEST_BYTES, this.#largestAnswered)) return;
    const requestBytes = Math.max(LEAST_REQUEST_BYTES, largest / 2);
    this.#limits.requestBytes = requestBytes;
    if (requests.flat().some(({ queue, bytes }) => queue.inDoubt > 1 && bytes > requestBytes)) this.#giveUpId(queues);
  }

  #giveUpId(queues: PartitionQueue[]): void {
    this.#producer = undefined;
    this.#isIdFromOldConnection = false;
    for (const queue of queues) queue.inDoubt = 0;
  }
}

const bytesOf = (request: PlannedBatch[]): number => request.reduce((sum, { bytes }) => sum + bytes, 0);
