import { Damage } from '../../src/archive/format/damage.js';
import { RolledBack } from '../../src/archive/reader/load.js';
import { progressOf } from '../../src/archive/state/state.js';
import { FolderStorage } from '../../src/archive/storage/folder.js';
import { openStorage } from '../../src/archive/storage/open.js';
import { Appender } from '../../src/archive/writer/appender.js';
import { withReservedSpace } from '../../src/archive/writer/retention.js';
import type { Batch, ExportContext, Exporter, ExporterHost, Offsets } from '../../src/pipeline/contracts.js';
import { encodedEntries } from '../../src/pipeline/delivery/exported-batch.js';
import { ConfigError } from '../../src/support/config.js';
import { within } from '../../src/support/deadline.js';
import { ignore, messageOf } from '../../src/support/errors.js';
import { Chores } from './chores.js';
import type { ArchiveConfig } from './config.js';
import { applyConfig, type Connection, connect, type Surroundings } from './connect.js';
import { DigestThread } from './digest-thread.js';
import { Publisher } from './publisher.js';

/** In a folder a batch only lengthens some files. On S3 it costs three objects, so it is larger and waits longer. */
const BATCH = {
  folder: { bytes: 2 * 2 ** 20, ageMs: undefined },
  s3: { bytes: 16 * 2 ** 20, ageMs: 60_000 },
} as const;
/** A store that takes longer to answer does not hold up the application's start. */
const START_TIMEOUT_MS = 10_000;

interface Connected {
  connection: Connection;
  appender: Appender;
  chores: Chores;
  isConfigApplied: boolean;
}

interface Opened {
  surroundings: Surroundings;
  timer: NodeJS.Timeout;
  connecting?: Promise<Connected> | undefined;
  connected?: Connected;
  round?: Promise<void> | undefined;
}

export class ArchiveExporter implements Exporter {
  readonly batchBytes: number;
  readonly batchAgeMs: number | undefined;
  readonly #thread = new DigestThread();
  #opened: Opened | undefined;

  constructor(
    readonly id: string,
    private readonly config: ArchiveConfig,
  ) {
    const batch = config.url ? BATCH.s3 : BATCH.folder;
    this.batchBytes = batch.bytes;
    this.batchAgeMs = config.batchAgeMs ?? batch.ageMs;
  }

  /** It refuses the start on a wrong setting or a damaged archive, and not because a store is down or a volume full. */
  async open(host: ExporterHost): Promise<void> {
    const { id, config } = this;
    const storage = await openStorage(config.url ?? (config.directory as string), config.objectLock ?? 'off');
    if (storage instanceof FolderStorage) await storage.makeFolder();
    const publisher = new Publisher(config.publish ?? {}, storage.location, host.directory);
    const timer = setInterval(() => this.#startRound(opened), config.intervalMs).unref();
    const opened: Opened = { surroundings: { id, config, host, storage, publisher }, timer };
    try {
      await within(this.#connect(opened), START_TIMEOUT_MS);
    } catch (error) {
      if (error instanceof ConfigError || error instanceof Damage) {
        clearInterval(timer);
        storage.close();
        throw error;
      }
      host.log('error', `cannot open its archive yet, and tries again: ${messageOf(error)}`);
    }
    this.#opened = opened;
    if (opened.connected) this.#startRound(opened);
  }

  async export(batch: Batch, { signal, position, offsets }: ExportContext): Promise<void> {
    signal.throwIfAborted();
    const entries = encodedEntries(batch);
    const { appender, chores } = await this.#ready();
    try {
      await appender.append(entries, position, [...(offsets ?? [])]);
    } catch (error) {
      if (error instanceof RolledBack) await chores.remember();
      throw error;
    }
    await chores.summarize();
  }

  async storedOffsets(): Promise<Offsets> {
    const { writer } = (await this.#ready()).connection;
    return new Map(await writer.change(async () => progressOf(writer.archive.state).offsets));
  }

  async close(): Promise<void> {
    const opened = this.#opened;
    if (!opened) return;
    this.#opened = undefined;
    clearInterval(opened.timer);
    // The pipeline does not wait long, so the last checkpoint does not wait for a round that is under way.
    await Promise.all([opened.connected?.chores.publish(), opened.round]);
    await opened.connected?.chores.finish();
    opened.surroundings.storage.close();
    await this.#thread.close();
  }

  async #ready(): Promise<Connected> {
    if (!this.#opened) await this.open({ directory: undefined, log: ignore });
    const connected = await this.#connect(this.#opened as Opened);
    if (connected.chores.refusal) throw connected.chores.refusal;
    await this.#applyConfig(connected);
    return connected;
  }

  #connect(opened: Opened): Promise<Connected> {
    const { surroundings } = opened;
    opened.connecting ??= connect(surroundings).then(
      (connection) => {
        const appender = new Appender(connection.writer, this.config, this.#thread.digest);
        opened.connected = {
          connection,
          appender,
          chores: new Chores(surroundings, connection),
          isConfigApplied: false,
        };
        return opened.connected;
      },
      (error) => {
        opened.connecting = undefined;
        throw error;
      },
    );
    return opened.connecting;
  }

  async #applyConfig(connected: Connected): Promise<void> {
    if (connected.isConfigApplied) return;
    await withReservedSpace(connected.connection.writer, () => applyConfig(connected.connection));
    connected.isConfigApplied = true;
  }

  #startRound(opened: Opened): void {
    const run = async (): Promise<void> => {
      const connected = await this.#connect(opened);
      await this.#applyConfig(connected);
      await connected.chores.runRound();
    };
    opened.round ??= run()
      .catch((error) => opened.surroundings.host.log('error', `cannot open its archive: ${messageOf(error)}`))
      .finally(() => {
        opened.round = undefined;
      });
  }
}
