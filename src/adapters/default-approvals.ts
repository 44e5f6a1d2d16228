/** Where a guard keeps its requests if the application gives it no store. */
import { resolve } from 'node:path';
import { FolderApprovals } from '../journal/approvals/folder.js';
import { MemoryApprovals } from '../journal/approvals/memory.js';
import { RequestTable } from '../journal/approvals/request-table.js';
import type { ApprovalStore, Row } from '../journal/approvals/store.js';
import { ignore } from '../support/errors.js';

/** The folder that a pipeline has by default. */
const DEFAULT_FOLDER = '.verdictlog';

/** Keeps in memory the new rows that a folder cannot take. A row that the folder has is changed there or not at all. */
class FolderOrMemory implements ApprovalStore {
  readonly place: string;
  readonly home = this;
  readonly #memory = new MemoryApprovals().table.store;

  constructor(private readonly folder: ApprovalStore) {
    this.place = folder.place;
  }

  async read(key: string): Promise<string | undefined> {
    return (await this.folder.read(key).catch(ignore)) ?? this.#memory.read(key);
  }

  async replace(key: string, expected: string | undefined, row: Row): Promise<boolean> {
    if (expected === undefined) {
      if ((await this.#memory.read(key)) !== undefined) return false;
      return this.folder.replace(key, undefined, row).catch(() => this.#memory.replace(key, undefined, row));
    }
    const isInMemory = (await this.#memory.read(key)) !== undefined;
    const isInFolder = (await this.folder.read(key).catch(ignore)) !== undefined;
    return (isInMemory && !isInFolder ? this.#memory : this.folder).replace(key, expected, row);
  }

  async unanswered(): Promise<{ key: string; text: string }[]> {
    return this.folder.unanswered().catch(() => []);
  }

  async prune(now: number): Promise<void> {
    await this.#memory.prune(now);
    await this.folder.prune(now);
  }
}

/** By the path of the folder, since a process may change its working directory. */
const withMemory = new Map<string, FolderOrMemory>();

/**
 * A request that `hasProof` outside the store needs the store only so that it serves once. So on a read-only disk it is
 * kept in memory, where it still serves once in this process. Any other request needs the folder.
 */
export function defaultTable(hasProof: boolean): RequestTable {
  const { table } = new FolderApprovals(DEFAULT_FOLDER);
  if (!hasProof) return table;
  const path = resolve(DEFAULT_FOLDER);
  const store = withMemory.get(path) ?? new FolderOrMemory(table.store);
  withMemory.set(path, store);
  return new RequestTable(store);
}
