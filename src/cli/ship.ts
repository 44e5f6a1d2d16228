import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { arrivalOf } from '../../receivers/parsed-records.js';
import { AdmitPool, type AdmittedLines, threadsThatFit } from '../collector/admit-pool.js';
import { checkIdentities, loadConfig } from '../collector/config.js';
import { PipelineIntake } from '../collector/intake.js';
import { openPipelines } from '../collector/pipelines.js';
import { asPieces, type Piece } from '../formats/json-stream.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/spool/spool.js';
import type { ExporterStats } from '../pipeline/stats.js';
import { isNotice } from '../record/notice.js';
import { BUILT_IN } from './components.js';
import { fractionRead, type Input, inputsWithRotated } from './input.js';
import { counted, EXIT, outlastStandardOutput, say } from './output.js';
import { showProgress } from './progress.js';
import { admittedAhead } from './threaded-lines.js';

/** Reading waits while a working exporter is this far behind, so that the spool stays small. */
const PACE_RECORDS = 20_000;
/** With less input, threads would not win back the time that they take to warm up (measured). */
const BYTES_WORTH_THREADS = 48 * 2 ** 20;
const POLL_MS = { first: 5, longest: 100 } as const;
const logger = { info: say, warn: say, error: say };

class GaveUp extends Error {}

/** A receiver of files that ends with them. It feeds the intake at the pace of the exporters, and waits for those. */
class Shipment {
  constructor(
    private readonly pipelines: Map<string, Pipeline>,
    private readonly intake: PipelineIntake,
    private readonly patienceMs: number,
    private readonly pool: AdmitPool | undefined,
  ) {}

  get exporters(): [label: string, stats: ExporterStats][] {
    return [...this.pipelines].flatMap(([name, pipeline]) =>
      Object.entries(pipeline.stats().exporters).map(([id, stats]): [string, ExporterStats] => [
        this.pipelines.size > 1 ? `${name}: ${id}` : id,
        stats,
      ]),
    );
  }

  get backlog(): number {
    return Math.max(...this.exporters.map(([, { backlog }]) => backlog));
  }

  /** Notices are passed over, since they tell of a time that is gone. */
  async send(input: Input): Promise<void> {
    const { pool } = this;
    // What comes through a pipe must not wait for what follows it.
    const toPieces = (bytes: AsyncIterable<Buffer>): AsyncIterable<Piece<AdmittedLines>> =>
      pool && input.size !== undefined ? admittedAhead(bytes, pool) : asPieces(bytes);
    const placeOfLine = (line: number): string => `${input.name}:${line}`;
    for await (const read of input.pieces(toPieces)) {
      if (Array.isArray(read)) {
        const records = read.filter((parsed) => parsed.problem !== undefined || !isNotice(parsed.value));
        const arrival = arrivalOf(records, placeOfLine, this.intake);
        await this.#until(() => this.#isAccepted(arrival));
      } else {
        const { done, firstLine } = read;
        const admitted = done.adopt();
        const placeOf = (index: number): string => placeOfLine(firstLine + (done.lines[index] as number) - 1);
        await this.#until(() => this.#isAccepted({ placeOf }, admitted));
      }
      await this.#until(() => ![...this.pipelines.values()].some((pipeline) => pipeline.isBehind(PACE_RECORDS)));
    }
  }

  async finish(): Promise<void> {
    let isFlushed = false;
    const flushes = [...this.pipelines.values()].map((pipeline) => pipeline.deliverRecords());
    void Promise.all(flushes).then(() => {
      isFlushed = true;
    });
    await this.#until(() => isFlushed);
  }

  #isAccepted(...given: Parameters<PipelineIntake['acceptWithoutWaiting']>): boolean {
    try {
      this.intake.acceptWithoutWaiting(...given);
      return true;
    } catch (error) {
      if (error instanceof SpoolUnavailable) return false;
      throw error;
    }
  }

  get #finishedCount(): number {
    return this.exporters.reduce((sum, [, { delivered, setAside, lost }]) => sum + delivered + setAside + lost, 0);
  }

  /** Throws `GaveUp` when nothing has been delivered for too long. */
  async #until(isReached: () => boolean): Promise<void> {
    let progress = { count: -1, at: performance.now() };
    let waitMs: number = POLL_MS.first;
    while (!isReached()) {
      await sleep(waitMs);
      waitMs = Math.min(POLL_MS.longest, waitMs + 1);
      const count = this.#finishedCount;
      if (count > progress.count) {
        progress = { count, at: performance.now() };
        waitMs = POLL_MS.first;
      } else if (performance.now() - progress.at > this.patienceMs) throw new GaveUp();
    }
  }
}

function describe({ delivered, setAside, lost, backlog }: ExporterStats): string {
  const troubles = Object.entries({ 'set aside': setAside, lost, undelivered: backlog }).filter(
    ([, count]) => count > 0,
  );
  return [`${delivered} delivered`, ...troubles.map(([what, count]) => `${count} ${what}`)].join(', ');
}

export async function ship(paths: string[], options: { config: string; timeout?: number }): Promise<number> {
  outlastStandardOutput();
  const config = await loadConfig(options.config, BUILT_IN);
  checkIdentities(config);
  const inputs = await inputsWithRotated(paths);
  const { pipelines, sanitizer, log } = await openPipelines(config, logger, { isService: false });
  const all = [...pipelines.values()];
  const reportRefusal = (place: string, reason: string): void => say(`refused ${place}: ${reason}`);
  const intake = new PipelineIntake({ name: 'ship', sanitizer, pipelines: all, log, reportRefusal });
  const isLarge = inputs.reduce((sum, { size = 0 }) => sum + size, 0) >= BYTES_WORTH_THREADS;
  // The main thread then only hands pieces on, so the threads may have every core.
  const threads =
    config.threads ?? (isLarge && availableParallelism() > 1 ? threadsThatFit(availableParallelism()) : 0);
  const pool = threads > 0 ? new AdmitPool(sanitizer, log, threads) : undefined;
  const shipment = new Shipment(pipelines, intake, (options.timeout ?? Infinity) * 1000, pool);
  const hideProgress = showProgress(() => {
    const fraction = fractionRead(inputs);
    const read = intake.counts.accepted;
    const delivered = Math.max(0, read - shipment.backlog);
    return { fraction: fraction && (fraction * delivered) / (read || 1), text: `${read} read, ${delivered} delivered` };
  });
  let gaveUp = false;
  try {
    for (const input of inputs) await shipment.send(input);
    await shipment.finish();
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    gaveUp = true;
    const unread = fractionRead(inputs) === 1 ? '' : ', and the input may not have been read to its end';
    say(`gave up: nothing was delivered for ${options.timeout} s${unread}`);
  } finally {
    hideProgress();
    await pool?.close();
    // Only the last notices are left to deliver, unless it gave up.
    await Promise.all(all.map((pipeline) => pipeline.shutdown(gaveUp ? { timeoutMs: 0 } : {})));
    log.flush();
  }

  const { accepted, refused } = intake.counts;
  const { truncated, unreadableTimes } = sanitizer.counts;
  const times = unreadableTimes > 0 ? ` and ${unreadableTimes} with a time that cannot be read` : '';
  say(`${counted(accepted, 'record')} accepted, ${truncated} of them truncated${times}; ${refused} refused`);
  for (const [label, stats] of shipment.exporters) say(`${label}: ${describe(stats)}`);
  const missed =
    shipment.exporters.some(([, { setAside, lost, backlog }]) => setAside + lost + backlog > 0) ||
    all.map((pipeline) => pipeline.stats()).some((it) => it.setAside + it.dropped + it.unreadableSpools > 0);
  return refused > 0 || gaveUp || missed ? EXIT.failed : EXIT.done;
}
