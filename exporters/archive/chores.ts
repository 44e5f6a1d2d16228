import { RolledBack } from '../../src/archive/reader/load.js';
import { DAY_MS } from '../../src/archive/state/clock.js';
import { markOf } from '../../src/archive/storage/mark.js';
import { sealIfDue } from '../../src/archive/writer/folder-append.js';
import { protectHeld, renewLocks } from '../../src/archive/writer/object-locks.js';
import { deleteDue, sweep, withReservedSpace } from '../../src/archive/writer/retention.js';
import { needsSummary, summarize } from '../../src/archive/writer/summarize.js';
import { timeFor } from '../../src/archive/writer/time.js';
import { ConfigError } from '../../src/support/config.js';
import { messageOf } from '../../src/support/errors.js';
import { type Connection, judgeByPublished, type Surroundings } from './connect.js';

/** With the default interval, these are an hour and a day. Held segments are searched anew each time. */
const ROUNDS = { betweenDeletions: 60, betweenRenewals: 1440 } as const;

/** What a writer does on a timer. A chore that fails is logged, holds up no entry, and comes again. */
export class Chores {
  /** Why the archive must take nothing more, once a place that was down at the start has shown that it is behind. */
  refusal: Error | undefined;
  #round = 0;
  #isRenewalDue = true;
  /** The segments before this place have the legal holds that they need. */
  #protectedUpTo = 0;

  constructor(
    private readonly surroundings: Surroundings,
    private readonly connection: Connection,
  ) {}

  async runRound(): Promise<void> {
    const { writer } = this.connection;
    const round = this.#round++;
    const isDeletionDue = round % ROUNDS.betweenDeletions === 0;
    this.#isRenewalDue ||= round % ROUNDS.betweenRenewals === 0;
    await this.#attempt('read what was published', () => this.#checkUnread());
    if (this.refusal) return;
    // Each request to a store costs money, and a quiet one has nothing to seal.
    if (writer.storage.folder || isDeletionDue) await this.#attempt('seal', () => writer.change(() => this.#seal()));
    await this.summarize();
    await this.publish();
    if (isDeletionDue) await this.#attempt('delete what is due', () => this.#deleteDue());
    if (this.#isRenewalDue) await this.#attempt('renew its locks', () => this.#renew());
    await this.#protectNewSegments();
  }

  /** For a writer that closes. */
  async finish(): Promise<void> {
    const { writer } = this.connection;
    if (writer.storage.folder && !this.refusal) await this.#attempt('seal', () => writer.change(() => this.#seal()));
    await this.publish();
    await this.#protectNewSegments();
  }

  async summarize(): Promise<void> {
    const { writer } = this.connection;
    if (needsSummary(writer.archive)) await this.#attempt('summarise its ledger', () => summarize(writer));
  }

  async publish(): Promise<void> {
    if (this.refusal) return;
    await this.remember();
    await this.#attempt('publish', () => this.surroundings.publisher.publish(this.connection.writer.archive));
  }

  remember(): Promise<void> {
    return this.#attempt('keep its last checkpoint', () =>
      this.surroundings.publisher.remember(this.connection.writer.archive),
    );
  }

  #protectNewSegments(): Promise<void> {
    return this.#attempt('put legal holds on new segments', async () => {
      const { archive } = this.connection.writer;
      if (archive.size > this.#protectedUpTo) await protectHeld(archive, this.#protectedUpTo);
      this.#protectedUpTo = archive.size;
    });
  }

  async #checkUnread(): Promise<void> {
    const { writer, unread } = this.connection;
    for (const place of [...unread]) {
      const published = await place.latest();
      await writer.change(async () => undefined);
      await judgeByPublished(this.surroundings, writer.archive, [{ place, published }]).catch((error) => {
        if (error instanceof ConfigError) this.refusal = error;
        throw error;
      });
      unread.splice(unread.indexOf(place), 1);
    }
  }

  get #deletes(): boolean {
    const { retention, tenants } = this.connection.policy;
    return retention !== null || tenants.length > 0;
  }

  /** Within `change`. A note each day tells the passing of time from a jump of the clock. */
  async #seal(): Promise<void> {
    const { writer } = this.connection;
    await sealIfDue(writer, this.surroundings.config);
    const quietMs = (await timeFor(writer.archive)) - Date.parse(writer.archive.state.clock.time);
    if (this.#deletes && writer.storage.folder && quietMs >= DAY_MS) await writer.record({ type: 'tick' });
  }

  async #deleteDue(): Promise<void> {
    const { host, storage } = this.surroundings;
    const { writer, unread } = this.connection;
    if (!this.#deletes || unread.length > 0 || (await markOf(storage))) return;
    let deleted = 0;
    await withReservedSpace(writer, () =>
      deleteDue(writer, undefined, (due) => {
        deleted += due.filter(({ holds }) => holds.size === 0).length;
      }),
    );
    if (deleted > 0) host.log('info', `has deleted ${deleted} segments whose retention had ended`);
    const { time, doubt } = writer.archive.state.clock;
    const fix = 'If this machine\'s date is right, confirm it with "verdictlog retain --today"';
    if (doubt)
      host.log('warn', `deletes as of ${doubt.believed}, since the clock has jumped from there to ${time}. ${fix}`);
    else if (Date.parse(time) > Date.now() + DAY_MS)
      host.log('warn', `dates its entries ${time}, the archive's latest time. ${fix}`);
  }

  async #renew(): Promise<void> {
    const { archive } = this.connection.writer;
    await renewLocks(archive);
    await sweep(archive);
    this.#protectedUpTo = archive.size;
    this.#isRenewalDue = false;
  }

  async #attempt(chore: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      const message =
        error instanceof RolledBack ? `has stopped: ${error.message}` : `cannot ${chore}: ${messageOf(error)}`;
      this.surroundings.host.log('error', message);
    }
  }
}
