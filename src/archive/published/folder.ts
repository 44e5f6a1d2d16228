import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { opendir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { makeDirectory, replaceFile, unlessMissing } from '../../support/files.js';
import type { Checkpoint } from '../format/checkpoint.js';
import { padded, paddedNote, shortHash } from '../format/layout.js';
import type { Place, Published } from './place.js';

const FILE_NAME = /^(?:g(\d+)-)?(\d+)-(\d+)-\w+\.checkpoint$/;
const LARGEST_BYTES = 2 ** 20;
const LATEST = 4;

/** With the hash in its name, a rewritten history cannot replace the checkpoint that contradicts it. */
const fileOf = ({ generation, size, ledger, hash }: Checkpoint): string =>
  `${generation ? `g${generation}-` : ''}${padded(size)}-${paddedNote(ledger)}-${shortHash(hash)}.checkpoint`;

/** A checkpoint may have come by mail, or through an editor. */
function read(path: string): Published {
  const text = new TextDecoder().decode(readFileSync(path)).replaceAll('\r\n', '\n');
  return { name: path, note: `${text.trim()}\n` };
}

/** A folder of checkpoints, or one file. */
export class FolderPlace implements Place {
  readonly name: string;

  constructor(private readonly path: string) {
    this.name = resolve(path);
  }

  async publish(checkpoints: readonly Checkpoint[]): Promise<void> {
    await makeDirectory(this.path);
    for (const checkpoint of checkpoints) {
      const path = join(this.path, fileOf(checkpoint));
      if (!existsSync(path)) await replaceFile(path, checkpoint.note, join(this.path, `.${randomUUID()}`));
    }
  }

  /** Operating systems leave files of their own in a folder. So a file of another name counts only if it is signed. */
  async readAll(visit: (published: Published) => void): Promise<void> {
    if (this.#isFile()) return visit(read(this.path));
    for await (const name of this.#names()) {
      const path = join(this.path, name);
      const found = statSync(path, { throwIfNoEntry: false });
      if (!found?.isFile() || found.size > LARGEST_BYTES) continue;
      const published = read(path);
      if (name.endsWith('.checkpoint') || /\n\n— \S+ \S+\n/.test(published.note)) visit(published);
    }
  }

  /** It goes by the names, and so opens few files however many there are. */
  async latest(): Promise<Published[]> {
    if (this.#isFile()) return [read(this.path)];
    let latest: { rank: string; name: string }[] = [];
    for await (const name of this.#names()) {
      const [isOurs, generation = '', size = '', ledger = ''] = FILE_NAME.exec(name) ?? [];
      const rank = [generation, ledger, size].map((number) => number.padStart(14, '0')).join();
      if (!isOurs || rank < (latest[LATEST - 1]?.rank ?? '')) continue;
      latest = [...latest, { rank, name }].sort((a, b) => b.rank.localeCompare(a.rank)).slice(0, LATEST);
    }
    if (latest.length > 0) return latest.map(({ name }) => read(join(this.path, name)));
    // They have all been renamed, or there are none.
    const all: Published[] = [];
    await this.readAll((published) => all.push(published));
    return all;
  }

  #isFile(): boolean {
    return statSync(this.path, { throwIfNoEntry: false })?.isFile() ?? false;
  }

  async *#names(): AsyncGenerator<string> {
    for await (const { name } of (await opendir(this.path, { bufferSize: 1024 }).catch(unlessMissing)) ?? [])
      if (!name.startsWith('.')) yield name;
  }
}
