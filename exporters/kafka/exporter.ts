import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { encodeEntries } from '../../src/formats/avro.js';
import type { Batch, ExportContext, Exporter, Refusal } from '../../src/pipeline/contracts.js';
import { type Deferred, deferred, unlessAborted } from '../../src/support/deadline.js';
import { messageOf } from '../../src/support/errors.js';
import { packageFile } from '../../src/support/files.js';
import type { KafkaConfig } from './config.js';
import type { FromWorker, Job, ToWorker, WorkerData } from './worker.js';

/**
 * Sends from a worker thread. There kafkajs takes no time from the application, meets
 * none of its instrumentation, cannot keep its process alive, and can be stopped for certain.
 */
export class KafkaExporter implements Exporter {
  readonly takesNotices: boolean;
  #worker: Worker | undefined;
  readonly #answers = new Map<Job['kind'], Deferred<Refusal[]>>();

  constructor(
    readonly id: string,
    private readonly config: KafkaConfig,
  ) {
    this.takesNotices = config.notices !== false;
  }

  async export(batch: Batch, { signal }: ExportContext): Promise<Refusal[]> {
    signal.throwIfAborted();
    this.#worker ??= this.#spawn();
    const job: Job = batch.notices
      ? { kind: 'notices', notices: batch.notices }
      : { kind: 'entries', avro: new Uint8Array(batch.avro ?? encodeEntries(batch.entries)).buffer };
    const answer = deferred<Refusal[]>();
    this.#answers.set(job.kind, answer);
    this.#worker.postMessage(job, 'avro' in job ? [job.avro] : []);
    try {
      return await unlessAborted(answer.promise, signal);
    } catch (error) {
      if (signal.aborted) await this.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    const worker = this.#worker;
    this.#abandon('the Kafka client was stopped');
    await worker?.terminate();
  }

  #abandon(cause: string): void {
    this.#worker = undefined;
    for (const answer of this.#answers.values()) answer.reject(new Error(cause));
  }

  #spawn(): Worker {
    const { sasl } = this.config;
    const giveToken = sasl?.mechanism === 'oauthbearer' && typeof sasl.token === 'function' ? sasl.token : undefined;
    const config = giveToken ? { ...this.config, sasl: { ...sasl, token: undefined } } : this.config;
    const worker = new Worker(join(dirname(packageFile('package.json')), 'dist/exporters/kafka/worker.js'), {
      workerData: { config, asksForTokens: giveToken !== undefined } as WorkerData,
      // Its garbage is mostly small buffers, whose memory only a collection frees.
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
      // The application's preloaded modules must not start a second time. kafkajs sets timers that newer Nodes warn of.
      execArgv: ['--no-warnings'],
      env: { ...process.env, NODE_OPTIONS: '' },
    });
    const isCurrent = (): boolean => this.#worker === worker;
    const tell = (message: ToWorker): void => worker.postMessage(message);
    worker.on('message', (message: FromWorker) => {
      if (!isCurrent()) return;
      if (message === 'token') {
        Promise.resolve()
          .then(giveToken)
          .then(
            (token) => tell({ token: String(token) }),
            (error) => tell({ tokenError: messageOf(error) }),
          );
      } else if ('error' in message) this.#answers.get(message.kind)?.reject(new Error(message.error));
      else this.#answers.get(message.kind)?.resolve(message.refusals);
    });
    worker.on('error', (error) => {
      if (isCurrent()) this.#abandon(`the Kafka client failed: ${messageOf(error)}`);
    });
    worker.unref();
    return worker;
  }
}
