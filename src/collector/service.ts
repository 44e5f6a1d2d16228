import type { Server } from 'node:http';
import { join } from 'node:path';
import type { Sanitizer } from '../pipeline/admit/sanitizer.js';
import type { Receiver } from '../pipeline/contracts.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { within } from '../support/deadline.js';
import { ignore, typeOf } from '../support/errors.js';
import type { Log, LogWriter } from '../support/log.js';
import { AdmitPool } from './admit-pool.js';
import type { ServiceConfig } from './config.js';
import { PipelineIntake } from './intake.js';
import type { ServiceStats } from './metrics.js';
import { type OpenPipelines, openPipelines } from './pipelines.js';

/** The pipelines of a config, with their receivers in front. */
export class Service {
  readonly #pipelines: Map<string, Pipeline>;
  readonly #sanitizer: Sanitizer;
  readonly #log: Log;
  readonly #pool: AdmitPool;
  readonly #intakes = new Map<string, PipelineIntake>();
  readonly #receivers: Receiver[] = [];
  #state: 'starting' | 'running' | 'stopping' = 'starting';
  #statusServer: Server | undefined;

  static async open(config: ServiceConfig, logger: LogWriter): Promise<Service> {
    return new Service(config, await openPipelines(config, logger, { isService: true }));
  }

  private constructor(
    private readonly config: ServiceConfig,
    { pipelines, sanitizer, log }: OpenPipelines,
  ) {
    this.#pipelines = pipelines;
    this.#sanitizer = sanitizer;
    this.#log = log;
    this.#pool = new AdmitPool(sanitizer, log, config.threads);
  }

  /** If it rejects, call `stop`. */
  async start(): Promise<void> {
    const { receivers, pipelines, storage, statusEndpoint } = this.config;
    if (statusEndpoint !== undefined) {
      const [{ metricsOf }, { serveStatus }] = await Promise.all([
        import('./metrics.js'),
        import('./status-server.js'),
      ]);
      this.#statusServer = await serveStatus(
        statusEndpoint,
        metricsOf(() => this.#stats()),
        () => this.#whyNotReady(),
      );
    }
    for (const declared of receivers) {
      const fed = pipelines
        .filter((pipeline) => pipeline.receivers.includes(declared))
        .map(({ name }) => this.#pipelines.get(name) as Pipeline);
      if (fed.length === 0) continue;
      const directory =
        storage.directory === false ? undefined : join(storage.directory, 'receivers', encodeURIComponent(declared.id));
      const name = `receiver "${declared.id}"`;
      const intake = new PipelineIntake({
        name,
        receiver: declared.id,
        sanitizer: this.#sanitizer,
        pipelines: fed,
        log: this.#log,
        pool: this.#pool,
        directory,
      });
      const receiver = declared.create();
      this.#intakes.set(declared.id, intake);
      await receiver.start(intake);
      this.#receivers.push(receiver);
    }
    this.#state = 'running';
  }

  reload(): void {
    for (const receiver of this.#receivers) {
      try {
        receiver.reload?.();
      } catch (error) {
        const cause = typeOf(error);
        this.#log.write('error', 'reload_failed', `a receiver could not reload its credentials (${cause})`, { cause });
      }
    }
  }

  /** Ends within the config's deadline, and gives how many records stay undelivered. */
  async stop(): Promise<number> {
    this.#state = 'stopping';
    const { shutdownTimeoutMs } = this.config;
    const ends = performance.now() + shutdownTimeoutMs;
    await within(Promise.allSettled(this.#receivers.map((receiver) => receiver.stop())), shutdownTimeoutMs / 2).catch(
      ignore,
    );
    const timeoutMs = Math.max(0, ends - performance.now());
    const results = await Promise.all(
      [...this.#pipelines.values()].map((pipeline) => pipeline.shutdown({ timeoutMs })),
    );
    await this.#pool.close();
    this.#statusServer?.close().closeAllConnections();
    this.#log.flush();
    return results.reduce((sum, { remaining }) => sum + remaining, 0);
  }

  #stats(): ServiceStats {
    return {
      ...this.#sanitizer.counts,
      threads: this.#pool.readyThreads,
      receivers: Object.fromEntries(
        [...this.#intakes].map(([id, { counts, discarded }]) => [id, { ...counts, discarded }]),
      ),
      pipelines: Object.fromEntries([...this.#pipelines].map(([name, pipeline]) => [name, pipeline.stats()])),
      decisions: Object.fromEntries([...this.#pipelines].map(([name, { decisions }]) => [name, decisions.series])),
    };
  }

  /** A destination that is down is no reason, since the spool is there for that. The log has the details. */
  #whyNotReady(): string | undefined {
    if (this.#state !== 'running') return this.#state;
    const [name] = [...this.#pipelines].find(([, pipeline]) => !pipeline.isTaking) ?? [];
    return name && `the pipeline "${name}" cannot take records`;
  }
}
