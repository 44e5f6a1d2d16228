import type { Admin, Batch } from 'kafkajs';

/** Notices messages that the topic's retention removed before a group read them. kafkajs skips them without a word. */
export class Overtaken {
  /** By partition, the offset that should come next. */
  readonly #expected = new Map<number, number>();

  constructor(
    private readonly admin: Admin,
    private readonly groupId: string,
  ) {}

  /** Call it before the group is joined, when kafkajs replaces a committed offset that is out of range. */
  async start(topic: string): Promise<void> {
    await this.admin.connect();
    const [committed] = await this.admin.fetchOffsets({ groupId: this.groupId, topics: [topic] });
    for (const { partition, offset } of committed?.partitions ?? [])
      if (Number(offset) >= 0) this.#expected.set(partition, Number(offset));
  }

  /** How many were removed before this batch. Compaction, transactions and other members also leave jumps, which are none. */
  async before(batch: Batch): Promise<number> {
    const { topic, partition, messages } = batch;
    const [first, expected = Infinity] = [Number(messages[0]?.offset), this.#expected.get(partition)];
    this.#expected.set(partition, Number(batch.lastOffset()) + 1);
    if (!(first > expected)) return 0;
    const [ends, [group]] = await Promise.all([
      this.admin.fetchTopicOffsets(topic),
      this.admin.fetchOffsets({ groupId: this.groupId, topics: [topic] }),
    ]);
    const low = Number(ends.find((it) => it.partition === partition)?.low);
    const committed = Number(group?.partitions.find((it) => it.partition === partition)?.offset);
    return Math.max(0, Math.min(low, first) - Math.max(expected, committed));
  }
}
