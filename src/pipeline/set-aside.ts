import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { syncDirectory, syncFile } from '../support/files.js';

export interface Kept {
  path: string;
  /** Resolves when the file would outlive a power cut. */
  sync(): Promise<void>;
}

/**
 * Files of entries that something refused for good, in the form that `ship` reads. Each pipeline writes
 * files of its own, so shipping one never appends to it.
 */
export class SetAside {
  readonly #suffix = `${Date.now()}-${process.pid}.jsonl`;

  constructor(private readonly folder: string) {}

  /** Appends before it returns, as the spool does. */
  keep(refuser: string, entries: readonly unknown[]): Kept {
    const { folder } = this;
    const path = join(folder, `${refuser.replace(/[^\w-]/g, '_')}-${this.#suffix}`);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // The leading line break ends a line that a full disk tore.
    appendFileSync(path, `${entries.map((entry) => `\n${JSON.stringify(entry)}`).join('')}\n`, { mode: 0o600 });
    const sync = async (): Promise<void> => {
      await Promise.all([syncFile(path), syncDirectory(folder), syncDirectory(dirname(folder))]);
    };
    return { path, sync };
  }
}
