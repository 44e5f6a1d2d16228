import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Archive } from '../archive/archive.js';
import { verifyBundle } from '../archive/bundle.js';
import { readPublicKey } from '../archive/keys.js';
import { type Published, type Verification, verifyArchive } from '../archive/verify.js';
import { statusLines } from '../archive/wording.js';
import { storedEntry } from '../pipeline/admit/stored-entry.js';
import { PRINTERS } from '../query/printers.js';
import { parseJson } from '../record/json.js';
import { ConfigError } from '../support/config.js';
import { EXIT, print, printLines } from './output.js';
import { showProgress } from './progress.js';

export interface VerifyOptions {
  key: string;
  checkpoints?: string;
  config?: string;
}

/** A checkpoint may have come by mail, or through an editor. */
const asSigned = (bytes: Buffer): string => `${new TextDecoder().decode(bytes).replaceAll('\r\n', '\n').trim()}\n`;

async function readPublished(place: string, configPath: string | undefined): Promise<Published[]> {
  if (!place.startsWith('kafka:')) {
    if (!existsSync(place)) throw new ConfigError(`--checkpoints: there is no ${place}`);
    const inFolder = (): string[] =>
      readdirSync(place).filter((name) => !name.startsWith('.') && statSync(join(place, name)).isFile());
    const paths = statSync(place).isDirectory() ? inFolder().map((name) => join(place, name)) : [place];
    return paths.map((name) => ({ name, note: asSigned(readFileSync(name)) }));
  }
  const [{ topicAt }, { readTopic }] = await Promise.all([
    import('./kafka-source.js'),
    import('../kafka/read-topic.js'),
  ]);
  const { connection, topic } = await topicAt(place, configPath);
  const published: Published[] = [];
  await readTopic(connection, topic, {
    async visit(messages) {
      for (const { partition, offset, value } of messages)
        published.push({ name: `the checkpoint at partition ${partition}, offset ${offset}`, note: String(value) });
    },
  });
  return published;
}

export async function verifyFolder(directory: string, options: VerifyOptions): Promise<[Archive, Verification]> {
  const key = readPublicKey(options.key);
  const published = options.checkpoints ? await readPublished(options.checkpoints, options.config) : undefined;
  if (published?.length === 0)
    throw new Error(`${options.checkpoints} has no checkpoint: it is the wrong place, or they were removed`);
  const archive = Archive.load(directory);
  let fraction = 0;
  const hideProgress = showProgress(() => ({ fraction, text: 'verifying' }));
  const onProgress = (done: number): void => {
    fraction = done;
  };
  return [archive, await verifyArchive(archive, key, published, onProgress).finally(hideProgress)];
}

export async function verify(path: string, options: VerifyOptions): Promise<number> {
  if (statSync(path).isDirectory()) {
    const [archive, verification] = await verifyFolder(path, options);
    await printLines(statusLines(archive, verification));
    return verification.faults.length > 0 ? EXIT.failed : EXIT.done;
  }
  if (options.checkpoints) throw new ConfigError('--checkpoints needs the archive folder, not a bundle');
  const key = readPublicKey(options.key);
  const { checkpoint, entries } = verifyBundle(parseJson(new TextDecoder().decode(readFileSync(path))), key);
  const { header, line } = PRINTERS.table;
  await printLines([`Verified: these entries were in ${checkpoint.origin} at ${checkpoint.time}.`]);
  await print(header + entries.map((entry) => line(storedEntry(entry))).join(''));
  return EXIT.done;
}
