import type { ArchiveConfig } from '../../exporters/archive/config.js';
import { loadConfig } from '../collector/config.js';
import {
  connectionSchema,
  type KafkaConnection,
  type RegistryConfig,
  registrySchema,
  topicSchema,
} from '../kafka/config.js';
import { MessageReader } from '../kafka/message-reader.js';
import { readTopic } from '../kafka/read-topic.js';
import type { Source } from '../query/source.js';
import { isNotice } from '../record/notice.js';
import type { Entry } from '../record/types.js';
import { ConfigError, parseConfig } from '../support/config.js';
import { messageOf } from '../support/errors.js';
import { BUILT_IN } from './components.js';
import { say } from './output.js';

type Settings = KafkaConnection & { topic?: string; registry?: RegistryConfig };

/** The settings of the config's exporter or receiver for these brokers. Credentials never go to a broker that it does not name. */
async function connectionFor(brokers: string[], topic: string, configPath: string): Promise<Settings> {
  const { exporters, receivers } = await loadConfig(configPath, BUILT_IN, { needsService: false });
  const candidates = [...exporters, ...receivers]
    .map(({ type, config }) =>
      type === 'archive' ? (config as ArchiveConfig).publish?.kafka : type === 'kafka' && config,
    )
    .filter((config): config is Settings => Boolean(config))
    .filter((config) => brokers.some((broker) => config.brokers.includes(broker)));
  const found = candidates.find((config) => config.topic === topic) ?? candidates[0];
  if (!found)
    throw new ConfigError(`${configPath} has no kafka exporter or receiver with the broker ${brokers.join(' or ')}`);
  return found;
}

export async function topicAt(
  url: string,
  configPath: string | undefined,
): Promise<{ connection: Settings; topic: string }> {
  const [, hosts = '', topic = ''] = /^kafka:\/\/([^/]*)\/(.*)$/.exec(url) ?? [];
  const plain = connectionSchema.safeParse({ brokers: hosts.split(',') }).data;
  if (!plain || !topicSchema.safeParse(topic).success)
    throw new ConfigError('give a Kafka source as kafka://HOST:PORT/TOPIC');
  const connection = configPath === undefined ? plain : await connectionFor(plain.brokers, topic, configPath);
  return { connection, topic };
}

export async function kafkaSource(url: string, options: { config?: string; registry?: string }): Promise<Source> {
  const { connection, topic } = await topicAt(url, options.config);
  const reader = new MessageReader(
    options.registry === undefined
      ? connection.registry
      : parseConfig(registrySchema, { url: options.registry }, '--registry'),
  );
  let [total, read] = [1, 0];
  return {
    fraction: () => read / total,
    read: (toEntry, take, refuse) =>
      readTopic(connection, topic, {
        start: (offsets) => {
          total = offsets || 1;
        },
        holdBack: (partition, count) =>
          say(`${count} messages of partition ${partition} are not read, since a transaction there is still open`),
        miss: (partition, count) =>
          refuse(`${count} messages of partition ${partition}: retention has just removed them`),
        visit: async (messages) => {
          const entries: Entry[] = [];
          for (const [index, found] of (await reader.read(messages)).entries()) {
            try {
              if (found.problem !== undefined) throw new Error(found.problem);
              if (!isNotice(found.value)) entries.push(toEntry(found.value));
            } catch (error) {
              refuse(`partition ${messages[index]?.partition}, offset ${messages[index]?.offset}: ${messageOf(error)}`);
            }
          }
          read += messages.length;
          return take(entries);
        },
      }),
  };
}
