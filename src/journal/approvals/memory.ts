import { Approvals } from './approvals.js';
import type { ApprovalStore, Row } from './store.js';

class MemoryStore implements ApprovalStore {
  readonly place = 'the approvals in memory';
  readonly #rows = new Map<string, Row>();
  readonly home = this.#rows;

  async read(key: string): Promise<string | undefined> {
    return this.#rows.get(key)?.text;
  }

  async replace(key: string, expected: string | undefined, row: Row): Promise<boolean> {
    if (this.#rows.get(key)?.text !== expected) return false;
    this.#rows.set(key, row);
    return true;
  }

  async unanswered(): Promise<{ key: string; text: string }[]> {
    return [...this.#rows].flatMap(([key, { text, waitsUntil }]) => (waitsUntil === undefined ? [] : { key, text }));
  }

  async prune(now: number): Promise<void> {
    for (const [key, { keptUntil }] of this.#rows) if (keptUntil < now) this.#rows.delete(key);
  }
}

/** For one process, or a test. */
export class MemoryApprovals extends Approvals {
  constructor() {
    super(new MemoryStore());
  }
}
