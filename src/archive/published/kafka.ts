import type { KafkaConnection } from '../../kafka/config.js';
import type { Checkpoint } from '../format/checkpoint.js';
import type { Place, Published } from './place.js';

/** Each writer publishes its latest checkpoint last, so the most advanced one is near the topic's end. */
const LATEST_MESSAGES = 200;

/** The first partition of a topic. The client is loaded on first use. */
export class KafkaPlace implements Place {
  readonly name: string;

  constructor(
    private readonly connection: KafkaConnection,
    private readonly topic: string,
  ) {
    this.name = `kafka://${connection.brokers.join()}/${topic}`;
  }

  async publish(checkpoints: readonly Checkpoint[]): Promise<void> {
    const [{ TopicProducer }, { explain }, { NO_IDENTITY }, { forgetRefusedToken }] = await Promise.all([
      import('../../kafka/producer.js'),
      import('../../kafka/errors.js'),
      import('../../kafka/record-batch.js'),
      import('../../kafka/sasl.js'),
    ]);
    const { connection, topic } = this;
    let failure: unknown;
    // A producer tries only its first broker.
    for (const broker of connection.brokers) {
      const producer = new TopicProducer({ ...connection, brokers: [broker] }, topic);
      try {
        const [leader] = await producer.findLeaders(false);
        for (const { note } of checkpoints) {
          const records = [{ key: null, value: Buffer.from(note) }];
          const [refusal] = await producer.send(leader as number, [{ partition: 0, records, identity: NO_IDENTITY }]);
          if (refusal) throw refusal;
        }
        return;
      } catch (error) {
        failure = error;
      } finally {
        await producer.close();
      }
    }
    forgetRefusedToken(connection, failure);
    throw explain(failure, connection, topic);
  }

  async readAll(visit: (published: Published) => void, last?: number): Promise<void> {
    const { readTopic } = await import('../../kafka/read-topic.js');
    await readTopic(this.connection, this.topic, {
      last,
      visit: async (messages) => {
        for (const { partition, offset, value } of messages)
          visit({
            name: `the checkpoint at partition ${partition}, offset ${offset} of ${this.topic}`,
            note: String(value),
          });
      },
    });
  }

  async latest(): Promise<Published[]> {
    const latest: Published[] = [];
    await this.readAll((published) => latest.push(published), LATEST_MESSAGES);
    return latest;
  }
}
