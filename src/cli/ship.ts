import { setTimeout as sleep } from 'node:timers/promises';
import { loadConfig } from '../collector/config.js';
import { openPipelines } from '../collector/pipelines.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { SpoolUnavailable } from '../pipeline/queue.js';
import { Sanitizer } from '../pipeline/sanitizer.js';
import type { ExporterStats } from '../pipeline/stats.js';
import type { Entry } from '../record/types.js';
import { Log } from '../support/log.js';
import { BUILT_IN } from './components.js';
import { fractionRead, Input } from './input.js';
import { counted, EXIT, say } from './output.js';
import { showProgress } from './progress.js';

/** Reading waits while a working exporter is this far behind, so that the spool stays small. */
const PACE_RECORDS = 20_000;
const POLL_MS = 5;
const logger = { info: say, warn: say, error: say };

class GaveUp extends Error {}

/** Feeds pipelines at the pace of their exporters, and waits for them. */
class Shipment {
  read = 0;
  readonly #log = new Log(logger);
  #progress = { done: 0, at: performance.now() };

  constructor(
    readonly pipelines: Map<string, Pipeline>,
    private readonly patienceMs: number,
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

  async send(entries: Entry[]): Promise<void> {
    this.read += entries.length;
    for (const pipeline of this.pipelines.values()) await this.#until(() => this.#accepts(pipeline, entries));
    await this.#until(() => this.exporters.every(([, { backlog, failing }]) => failing || backlog < PACE_RECORDS));
  }

  async finish(): Promise<void> {
    await this.#until(() => this.backlog === 0);
  }

  #accepts(pipeline: Pipeline, entries: Entry[]): boolean {
    try {
      pipeline.accept(entries);
      return true;
    } catch (error) {
      if (!(error instanceof SpoolUnavailable)) throw error;
      this.#log.write('warn', 'spool', `reading waits: ${error.message}`);
      return false;
    }
  }

  async #until(isReached: () => boolean): Promise<void> {
    this.#progress.at = performance.now();
    for (let waitMs = POLL_MS; !isReached(); waitMs = Math.min(100, waitMs + 1)) {
      await sleep(waitMs);
      const done = this.exporters.reduce(
        (sum, [, { delivered, setAside, lost }]) => sum + delivered + setAside + lost,
        0,
      );
      if (done > this.#progress.done) [this.#progress, waitMs] = [{ done, at: performance.now() }, POLL_MS];
      else if (performance.now() - this.#progress.at > this.patienceMs) throw new GaveUp();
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
  const config = await loadConfig(options.config, BUILT_IN);
  const inputs = paths.map((path) => new Input(path));
  const sanitizer = new Sanitizer(config.sanitizer);
  const shipment = new Shipment(
    openPipelines(config, logger, { isService: false }),
    (options.timeout ?? Infinity) * 1000,
  );
  let [refused, gaveUp] = [0, false];
  const refuse = (message: string): void => {
    refused++;
    for (const pipeline of shipment.pipelines.values()) pipeline.countRefusal();
    say(`refused ${message}`);
  };
  const hideProgress = showProgress(() => {
    const [fraction, { read, backlog }] = [fractionRead(inputs), shipment];
    const delivered = Math.max(0, read - backlog);
    return { fraction: fraction && (fraction * delivered) / (read || 1), text: `${read} read, ${delivered} delivered` };
  });
  try {
    for (const input of inputs)
      for await (const entries of input.entries((stored) => sanitizer.saved(stored), refuse))
        await shipment.send(entries);
    await shipment.finish();
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    gaveUp = true;
    const unread = fractionRead(inputs) === 1 ? '' : ', and the input may not have been read to its end';
    say(`gave up: nothing was delivered for ${options.timeout} s${unread}`);
  } finally {
    hideProgress();
    // Only the last notices are left to deliver, unless it gave up.
    const deadline = gaveUp ? { timeoutMs: 0 } : {};
    await Promise.all([...shipment.pipelines.values()].map((pipeline) => pipeline.shutdown(deadline)));
  }

  say(`${counted(shipment.read, 'record')} accepted, ${sanitizer.truncated} of them truncated; ${refused} refused`);
  for (const [label, stats] of shipment.exporters) say(`${label}: ${describe(stats)}`);
  const missed =
    shipment.exporters.some(([, { setAside, lost, backlog }]) => setAside + lost + backlog > 0) ||
    [...shipment.pipelines.values()]
      .map((pipeline) => pipeline.stats())
      .some((it) => it.setAside + it.dropped + it.unreadableSpools > 0);
  return refused > 0 || gaveUp || missed ? EXIT.failed : EXIT.done;
}
