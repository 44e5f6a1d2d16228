/** Keeps the id of the topic that a receiver reads. Kafka deletes the group's offsets with a topic, and so leaves no sign. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isObject, parseJson } from '../../src/record/json.js';
import { makeDirectory, replaceFile, unlessMissing } from '../../src/support/files.js';

interface Source {
  brokers: readonly string[];
  topic: string;
  groupId: string;
}

const pathIn = (directory: string): string => join(directory, 'topic.json');
/** An id says nothing once the receiver has been given another source. */
const nameOf = ({ brokers, topic, groupId }: Source): string => JSON.stringify([brokers, topic, groupId]);

export async function loadTopicId(directory: string, source: Source): Promise<string | undefined> {
  const saved = parseJson((await readFile(pathIn(directory), 'utf8').catch(unlessMissing)) ?? '');
  return isObject(saved) && saved.source === nameOf(source) && typeof saved.id === 'string' ? saved.id : undefined;
}

export async function saveTopicId(directory: string, source: Source, id: string): Promise<void> {
  const path = pathIn(directory);
  await makeDirectory(directory, 0o700);
  await replaceFile(path, JSON.stringify({ source: nameOf(source), id }), `${path}.${process.pid}`);
}
