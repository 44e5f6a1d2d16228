/**
 * Keeps an S3 archive's indexes and notes on this machine, so that a query need not fetch them again. A reader checks
 * what it gets from here as it checks what it fetches, so the folder is not trusted, and may be removed at any time.
 */
import { hash, randomUUID } from 'node:crypto';
import { mkdir, opendir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { ignore } from '../../support/errors.js';
import { DAY_MS } from '../state/clock.js';

const KEPT_MS = 30 * DAY_MS;
const FILE_NAME = /^[0-9a-f]{40}(\.[\w-]+)?$/;

export class Cache {
  readonly #folder =
    process.env.VERDICTLOG_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'verdictlog');
  #ready: Promise<void> | undefined;

  async get(key: string): Promise<Buffer | undefined> {
    const path = this.#path(key);
    const bytes = await readFile(path).catch(() => undefined);
    if (bytes) await utimes(path, new Date(), new Date()).catch(ignore);
    return bytes;
  }

  /** A cache that cannot be written only costs requests, so this never rejects. */
  async put(key: string, bytes: Buffer): Promise<void> {
    const draft = `${this.#path(key)}.${randomUUID()}`;
    try {
      this.#ready ??= this.#prepare();
      await this.#ready;
      await writeFile(draft, bytes);
      await rename(draft, this.#path(key));
    } catch {
      await rm(draft, { force: true }).catch(ignore);
    }
  }

  #path(key: string): string {
    return join(this.#folder, hash('sha256', key).slice(0, 40));
  }

  /** Once a day, it removes what nothing has read for a month. */
  async #prepare(): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const ageOf = async (path: string): Promise<number> =>
      Date.now() - ((await stat(path).catch(ignore))?.mtimeMs ?? 0);
    const mark = join(this.#folder, 'tidied');
    if ((await ageOf(mark)) < DAY_MS) return;
    await writeFile(mark, '');
    for await (const { name } of await opendir(this.#folder)) {
      const path = join(this.#folder, name);
      if (FILE_NAME.test(name) && (await ageOf(path)) > KEPT_MS) await rm(path, { force: true });
    }
  }
}
