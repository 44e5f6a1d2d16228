import type { Approvals } from './approvals/approvals.js';
import { MemoryApprovals } from './approvals/memory.js';
import { inUse } from './errors.js';
import type { Journal, JournalWriter } from './journal.js';

/** For one process, or a test. */
export class MemoryJournal implements Journal {
  readonly place = 'the journal in memory';
  readonly #lines: string[] = [];
  #isOpen = false;
  #approvals: Approvals | undefined;

  get approvals(): Approvals {
    this.#approvals ??= new MemoryApprovals();
    return this.#approvals;
  }

  async read(): Promise<string[]> {
    return [...this.#lines];
  }

  async open(): Promise<JournalWriter> {
    if (this.#isOpen) throw inUse(this);
    this.#isOpen = true;
    return {
      lines: [...this.#lines],
      append: (line) => void this.#lines.push(line),
      close: () => {
        this.#isOpen = false;
      },
    };
  }
}
