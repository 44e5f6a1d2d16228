import { readdir, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isObject, parseJson } from '../../record/json.js';
import { ConfigError } from '../../support/config.js';
import { makeDirectory, replaceFile, unlessMissing } from '../../support/files.js';
import { tryTransientLock, waitForLock } from '../../support/locks.js';
import { Approvals, type ApprovalsOptions } from './approvals.js';
import type { ApprovalStore, Row } from './store.js';

export const APPROVALS_FOLDER = 'verdictlog-approvals';
const ENDING = '.json';
/** A change holds its lock for two syncs. */
const LOCK_WAIT_MS = 30_000;

/** One file for each row, which only its owner can read. A change is a rename under the row's lock. */
class FolderStore implements ApprovalStore {
  readonly place: string;
  readonly #folder: string;

  constructor(parent: string) {
    if (typeof parent !== 'string' || parent === '') throw new ConfigError('FolderApprovals: give a folder');
    this.place = `the approvals in ${parent}`;
    this.#folder = resolve(parent, APPROVALS_FOLDER);
  }

  get home(): string {
    return this.#folder;
  }

  async read(key: string): Promise<string | undefined> {
    return (await this.#row(key))?.text;
  }

  async replace(key: string, expected: string | undefined, row: Row): Promise<boolean> {
    await makeDirectory(this.#folder, 0o700);
    return this.#locked(key, async (path) => {
      if ((await this.read(key)) !== expected) return false;
      const draft = `${path}.draft`;
      try {
        await replaceFile(path, `${JSON.stringify(row)}\n`, draft, undefined, 0o600);
      } catch (error) {
        // Half a draft holds payloads too.
        await rm(draft, { force: true });
        throw error;
      }
      return true;
    });
  }

  async unanswered(): Promise<{ key: string; text: string }[]> {
    const found: { key: string; text: string }[] = [];
    for (const key of await this.#keys()) {
      const row = await this.#row(key);
      if (row?.waitsUntil !== undefined) found.push({ key, text: row.text });
    }
    return found;
  }

  async prune(now: number): Promise<void> {
    const isOld = async (key: string): Promise<boolean> => ((await this.#row(key))?.keptUntil ?? now) < now;
    for (const key of await this.#keys()) {
      if (!(await isOld(key))) continue;
      await this.#locked(key, async (path) => {
        if (await isOld(key)) await rm(path);
      });
    }
  }

  async #keys(): Promise<string[]> {
    const names = (await readdir(this.#folder).catch(unlessMissing)) ?? [];
    return names.filter((name) => name.endsWith(ENDING)).map((name) => name.slice(0, -ENDING.length));
  }

  /** A damaged file gives a row that waits and has no text, so that its reader names the damage. */
  async #row(key: string): Promise<Row | undefined> {
    const bytes = await readFile(join(this.#folder, key + ENDING)).catch(unlessMissing);
    if (!bytes) return undefined;
    const row = parseJson(new TextDecoder().decode(bytes));
    if (isObject(row) && typeof row.text === 'string') return row as unknown as Row;
    return { text: '', waitsUntil: 0, keptUntil: Infinity };
  }

  async #locked<Result>(key: string, work: (path: string) => Promise<Result>): Promise<Result> {
    const take = (): (() => void) | undefined => tryTransientLock(join(this.#folder, `.${key}.lock`));
    const unlock = await waitForLock(take, AbortSignal.timeout(LOCK_WAIT_MS));
    return work(join(this.#folder, key + ENDING)).finally(unlock);
  }
}

/** The approvals of the JSONL journals in this folder. They are kept in its subfolder `verdictlog-approvals`. */
export class FolderApprovals extends Approvals {
  constructor(folder: string, options?: ApprovalsOptions) {
    super(new FolderStore(folder), options);
  }
}
