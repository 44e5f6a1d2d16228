import { randomUUID } from 'node:crypto';
import { JournalError, journalError, ProtocolMismatch } from './errors.js';
import { encodeLine, headerEntry, type JournalEntry, type RunEntry } from './format.js';
import type { Journal, JournalWriter, RunEnding } from './journal.js';
import { Recollection } from './recollection.js';

/** Gives the one id on which the journal's lines, the journal and its caller agree. Throws `JournalError`. */
export function checkSessionId(journal: Journal, recorded: string | undefined, wanted?: string): string | undefined {
  const [id, other] = new Set([recorded, journal.sessionId, wanted].filter((it) => it !== undefined));
  if (other === undefined) return id;
  throw new JournalError(`${journal.place} belongs to session ${JSON.stringify(id)}, not ${JSON.stringify(other)}`);
}

/** A journal as one run holds it: what it recalls, and its appends in order. */
export class Ledger {
  #checksum: number;
  #pending: Promise<void> | undefined;
  /** A failed append may have left half a line, so nothing may follow it. */
  failure: JournalError | undefined;

  private constructor(
    readonly journal: Journal,
    private readonly writer: JournalWriter,
    readonly recalled: Recollection,
    readonly sessionId: string,
    private readonly protocolId: string,
  ) {
    this.#checksum = recalled.checksum;
  }

  /** Changes nothing. Rejects with `ProtocolMismatch` or another `JournalError`. */
  static async open(journal: Journal, protocolId: string, wantedId: string | undefined): Promise<Ledger> {
    let writer: JournalWriter | undefined;
    try {
      writer = await journal.open();
      const recalled = new Recollection(writer.lines, journal.place);
      const { header } = recalled;
      if (header && header.protocol !== protocolId) {
        const fix = 'Run it with that protocol, or start a new journal';
        throw new ProtocolMismatch(
          `${journal.place} was recorded under protocol ${header.protocol}, not ${protocolId}. ${fix}`,
        );
      }
      const id = checkSessionId(journal, header?.session, wantedId) ?? randomUUID();
      return new Ledger(journal, writer, recalled, id, protocolId);
    } catch (error) {
      await writer?.close();
      throw journalError(journal, 'open', error);
    }
  }

  get place(): string {
    return this.journal.place;
  }

  /** Aborts if another run takes the session over. */
  get lost(): AbortSignal | undefined {
    return this.writer.lost;
  }

  /** Fails with `JournalError` if the run may no longer have the session. A promise only if the store must be asked. */
  confirm(): Promise<void> | void {
    return this.writer.confirm?.()?.catch((error) => Promise.reject(journalError(this.journal, 'keep', error)));
  }

  async begin(run: RunEntry): Promise<void> {
    if (!this.recalled.header) await this.#enqueue(headerEntry({ session: this.sessionId, protocol: this.protocolId }));
    await this.append(run);
  }

  /** The entry is durable when this returns or resolves. Fails with `JournalError`. */
  append(entry: JournalEntry): Promise<void> | void {
    return this.#enqueue(entry);
  }

  async close(ending?: RunEnding): Promise<void> {
    await this.#pending?.catch(() => {});
    await this.writer.close(ending);
  }

  #enqueue(entry: object): Promise<void> | void {
    const written = this.#pending ? this.#pending.then(() => this.#write(entry)) : this.#write(entry);
    if (!written) return;
    const pending = written.then(() => {
      if (this.#pending === pending) this.#pending = undefined;
    });
    this.#pending = pending;
    return pending;
  }

  #write(entry: object): Promise<void> | void {
    if (this.failure) throw this.failure;
    const fail = (error: unknown): never => {
      this.failure = journalError(this.journal, 'append to', error);
      throw this.failure;
    };
    try {
      const { line, checksum } = encodeLine(entry, this.#checksum);
      this.#checksum = checksum;
      return this.writer.append(line)?.then(undefined, fail);
    } catch (error) {
      fail(error);
    }
  }
}
