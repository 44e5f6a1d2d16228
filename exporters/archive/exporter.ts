import { join, resolve } from 'node:path';
import { Appender } from '../../src/archive/appender.js';
import { Archive, DEFAULT_POLICY } from '../../src/archive/archive.js';
import type { Policy } from '../../src/archive/checkpoint.js';
import type { SigningKey } from '../../src/archive/keys.js';
import { checkLeftovers } from '../../src/archive/leftovers.js';
import { checkPeriod, deleteDue } from '../../src/archive/retention.js';
import { Store } from '../../src/archive/store.js';
import type { Batch, ExportContext, Exporter, ExporterHost } from '../../src/pipeline/contracts.js';
import { encodedEntries } from '../../src/pipeline/delivery/exported-batch.js';
import { ConfigError } from '../../src/support/config.js';
import { ignore, messageOf } from '../../src/support/errors.js';
import { makeDirectory } from '../../src/support/files.js';
import { tryLock, type Unlock } from '../../src/support/locks.js';
import type { ArchiveConfig } from './config.js';
import { checkNotBehind, publishToFolder, publishToKafka } from './publish.js';
import { keysFor } from './signer.js';

/** Segments that are due and held are searched anew each time, so deletion runs less often than the other chores. */
const INTERVALS_BETWEEN_DELETIONS = 60;

interface Opened {
  store: Store;
  appender: Appender;
  host: ExporterHost;
  policy: Policy;
  nextKey: SigningKey | undefined;
  unlock: Unlock;
  timer: NodeJS.Timeout;
}

export class ArchiveExporter implements Exporter {
  #opened: Opened | undefined;
  #chores: Promise<void> | undefined;
  #rounds = 0;
  /** By place, the last checkpoint that it has. */
  readonly #published = new Map<string, string>();

  constructor(
    readonly id: string,
    private readonly config: ArchiveConfig,
  ) {}

  async open(host: ExporterHost): Promise<void> {
    const directory = resolve(this.config.directory);
    await makeDirectory(directory, 0o750);
    const unlock = tryLock(join(directory, 'writer.lock'));
    if (!unlock) throw new ConfigError(`the archive ${directory} has a writer already, and takes only one`);
    try {
      const archive = Archive.exists(directory) ? Archive.load(directory) : undefined;
      const keys = await keysFor(this.id, this.config, host, archive?.keys.at(-1));
      const stored = archive?.policy ?? DEFAULT_POLICY;
      const policy = {
        minimum: this.config.minimumRetention ?? stored.minimum,
        retention: this.config.retention ?? null,
      };
      if (policy.retention) checkPeriod(policy.retention, policy.minimum);
      if (this.config.publish?.directory) checkNotBehind(this.config.publish.directory, archive);
      const unsigned = archive ? checkLeftovers(archive) : [];
      if (unsigned.length > 0) host.log('warn', `discards what an interrupted change left: ${unsigned.join(', ')}`);
      if (!archive)
        host.log(
          'info',
          `begins a new archive in ${directory}. For what a kafka receiver has read before, give it a new groupId`,
        );
      const store = new Store(directory, keys, policy);
      const timer = setInterval(() => this.#startChores(), this.config.intervalMs).unref();
      this.#opened = { store, appender: new Appender(store), host, policy, nextKey: keys[1], unlock, timer };
    } catch (error) {
      unlock();
      throw error;
    }
    this.#startChores();
  }

  async export(batch: Batch, { signal, position }: ExportContext): Promise<void> {
    signal.throwIfAborted();
    if (!this.#opened) await this.open({ directory: undefined, log: ignore });
    const opened = this.#opened as Opened;
    const entries = encodedEntries(batch);
    await this.#change(opened, (archive) => opened.appender.append(archive, entries, position));
  }

  async close(): Promise<void> {
    const opened = this.#opened;
    if (!opened) return;
    this.#opened = undefined;
    clearInterval(opened.timer);
    await this.#chores;
    await this.#attempt(opened, 'publish', () => this.#publish(opened));
    opened.unlock();
  }

  /** Brings the archive in line with the config first. */
  #change<Result>(opened: Opened, work: (archive: Archive) => Promise<Result>): Promise<Result> {
    const { store, policy } = opened;
    return store.change(async (archive) => {
      const [from, to] = [archive.keys.at(-1)?.text as string, opened.nextKey?.publicKey.text];
      if (to && to !== from) await store.record(archive, { type: 'key', from, to });
      if (policy.minimum !== archive.policy.minimum || policy.retention !== archive.policy.retention)
        await store.record(archive, { type: 'policy', policy });
      const { open } = archive;
      const isOld = open && Date.now() - Date.parse(open.openedAt) >= this.config.segmentAgeMs;
      if (open && (isOld || open.bytes >= this.config.segmentBytes)) await store.seal(archive);
      return work(archive);
    });
  }

  #startChores(): void {
    const opened = this.#opened as Opened;
    const { store, policy } = opened;
    const run = async (): Promise<void> => {
      await this.#attempt(opened, 'publish or seal', () => this.#publish(opened));
      const { retention } = policy;
      if (!retention || this.#rounds++ % INTERVALS_BETWEEN_DELETIONS !== 0) return;
      await this.#attempt(opened, 'delete what is due', async () => {
        const gone = (await deleteDue(store, retention)).filter(({ heldBy }) => heldBy === undefined);
        if (gone.length > 0) opened.host.log('info', `has deleted ${gone.length} segments older than ${retention}`);
      });
    };
    this.#chores ??= run().finally(() => {
      this.#chores = undefined;
    });
  }

  async #publish(opened: Opened): Promise<void> {
    const head = await this.#change(opened, async (archive) => archive.head);
    const { directory, kafka } = this.config.publish ?? {};
    const once = async (place: string, publish: () => Promise<void>): Promise<void> => {
      if (this.#published.get(place) === head.note) return;
      await publish();
      this.#published.set(place, head.note);
    };
    await Promise.all([
      directory && once('directory', () => publishToFolder(directory, head)),
      kafka && once('kafka', () => publishToKafka(kafka, head)),
    ]);
  }

  /** A chore that fails holds up no record, and comes again. */
  #attempt({ host }: Opened, chore: string, work: () => Promise<void>): Promise<void> {
    return work().catch((error) => host.log('error', `cannot ${chore}: ${messageOf(error)}`));
  }
}
