import { join, resolve } from 'node:path';
import type { Notice } from '../record/notice.js';
import type { SpanData } from '../record/span.js';
import type { Entry } from '../record/types.js';
import { ConfigError, MAX_TIMER_MS } from '../support/config.js';
import { within } from '../support/deadline.js';
import { ignore, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Exporter } from './contracts.js';
import type { Delivery } from './delivery.js';
import { type Lane, NOTICE_LANE, recordLane, SPAN_LANE } from './lanes.js';
import { DEFAULT_CAPS, type PipelineSettings } from './options.js';
import { atProcessEnd } from './process-end.js';
import { Queue } from './queue.js';
import { SetAside } from './set-aside.js';
import { deliveryStats, type ExporterStats } from './stats.js';
import { WaitingRoom } from './waiting-room.js';

const ADOPT_EVERY_MS = 2000;
/** How long a process that is ready to exit waits for a destination that makes no progress. */
const EXIT_PATIENCE_MS = 5000;
const CLOSE_EXPORTER_MS = 1000;

const closeExporters = (exporters: readonly Exporter[]): Promise<unknown> =>
  Promise.allSettled(exporters.map(async (exporter) => within(exporter.close?.(), CLOSE_EXPORTER_MS)));

function openExporters(exporters: readonly Exporter[], directory: string | undefined, log: Log): void {
  for (const [index, exporter] of exporters.entries()) {
    const name = `exporter "${exporter.id}"`;
    try {
      exporter.open?.({
        directory,
        log: (level, message) => log.write(level, `${level} ${name}`, `${name} ${message}`),
      });
    } catch (error) {
      void closeExporters(exporters.slice(0, index));
      throw error;
    }
  }
}

/** The half of a pipeline that starts at the spool: it owns the queues and the exporters, and ends them. */
export class Outlet {
  readonly records: Queue<Entry>;
  /** Exists only if an exporter takes spans. */
  readonly spans: Queue<SpanData> | undefined;
  readonly notices: Queue<Notice> | undefined;
  readonly waiting: WaitingRoom;
  readonly setAside: SetAside | undefined;
  closed = false;
  readonly #root: string | undefined;
  readonly #exporters: readonly Exporter[];
  readonly #queues: Queue<unknown>[] = [];
  readonly #deliveries: Delivery<unknown>[];
  /** Exporter ids that need no report of stranded records: reported already, or served by a sibling pipeline. */
  readonly #explained: Set<string>;
  readonly #adoptTimer: NodeJS.Timeout;
  readonly #forgetProcessEnd: () => void;
  #workAtLastExitTry = -1;

  constructor(
    { directory, spool, exporters }: PipelineSettings,
    private readonly log: Log,
    siblingExporters: readonly string[],
    /** Called after the last delivery of records, and once more before the spools close. */
    private readonly onEnding: () => void,
  ) {
    const root = directory === false ? undefined : resolve(directory);
    const caps = DEFAULT_CAPS[root ? 'disk' : 'memory'];
    const spanTakers = exporters.filter(({ takesSpans }) => takesSpans);
    const noticeTakers = exporters.filter(({ takesNotices }) => takesNotices);
    this.#root = root;
    this.#exporters = exporters;
    this.#explained = new Set(siblingExporters);
    this.setAside = root ? new SetAside(join(root, 'set-aside')) : undefined;
    openExporters(exporters, root, log);
    const open = <Item>(lane: Lane<Item>, takers: readonly Exporter[], maxBytes: number): Queue<Item> => {
      const folder = root && join(root, 'spool', lane.noun);
      const queue = new Queue({ lane, exporters: takers, folder, maxBytes, log });
      this.#queues.push(queue as Queue<unknown>);
      return queue;
    };
    try {
      this.records = open(recordLane(this.setAside), exporters, spool.maxBytes ?? caps.maxBytes);
      if (spanTakers.length > 0) this.spans = open(SPAN_LANE, spanTakers, spool.maxSpanBytes ?? caps.maxSpanBytes);
      if (noticeTakers.length > 0) this.notices = open(NOTICE_LANE, noticeTakers, caps.maxNoticeBytes);
    } catch (error) {
      for (const queue of this.#queues) queue.close();
      void closeExporters(exporters);
      if (error instanceof ConfigError) throw error;
      const fix = 'Give a writable `directory`, or `directory: false` to queue in memory where no disk lasts.';
      throw new ConfigError(`cannot keep a spool in ${root}: ${messageOf(error)}. ${fix}`, { cause: error });
    }
    this.#deliveries = this.#queues.flatMap((queue) => [...queue.deliveries.values()]);
    this.waiting = new WaitingRoom(this.records, log);
    this.#adoptLeftovers();
    this.#adoptTimer = setInterval(() => this.#adoptLeftovers(), ADOPT_EVERY_MS).unref();
    this.#forgetProcessEnd = atProcessEnd({ beforeExit: () => void this.#beforeExit(), exit: () => this.#release() });
  }

  exporterStats(): Record<string, ExporterStats> {
    return Object.fromEntries(
      [...this.records.deliveries].map(([id, delivery]) => {
        const [spans, notices] = [this.spans?.deliveries.get(id), this.notices?.deliveries.get(id)];
        const stats: ExporterStats = deliveryStats(delivery);
        if (spans) stats.spans = deliveryStats(spans);
        if (notices) stats.notices = deliveryStats(notices);
        return [id, stats];
      }),
    );
  }

  /** Waits, keeping the process alive, until what has been taken so far is delivered or the time is up. */
  async flush(timeoutMs: number): Promise<void> {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), Math.min(timeoutMs, MAX_TIMER_MS));
    const drain = (): Promise<unknown> =>
      Promise.all(this.#deliveries.map((delivery) => delivery.drain(deadline.signal)));
    await drain();
    // Delivery makes room for records that wait on a full spool.
    for (let before = Infinity; this.waiting.size > 0 && this.waiting.size < before && !deadline.signal.aborted; ) {
      before = this.waiting.size;
      this.waiting.retry();
      await drain();
    }
    clearTimeout(timer);
    await this.records.idle();
  }

  async shutdown(timeoutMs: number): Promise<void> {
    clearInterval(this.#adoptTimer);
    this.#adoptLeftovers();
    const ends = performance.now() + timeoutMs;
    // The last notices tell how the last deliveries went, so a part of the time is kept for them.
    await this.flush(this.notices ? timeoutMs * 0.8 : timeoutMs);
    this.onEnding();
    if (this.notices) await this.flush(Math.max(0, ends - performance.now()));
    await Promise.all(this.#deliveries.map((delivery) => delivery.stop()));
    await closeExporters(this.#exporters);
    this.waiting.close();
    this.onEnding();
    this.closed = true;
    for (const queue of this.#queues) queue.seal();
    await Promise.all(this.#queues.map((queue) => queue.idle()));
    this.#release();
  }

  #adoptLeftovers(): void {
    for (const queue of this.#queues) queue.adoptLeftovers();
    for (const [id, count] of this.records.stranded) {
      if (this.#explained.has(id)) continue;
      this.#explained.add(id);
      const fix = 'They stay until a process starts with an exporter of that id';
      this.log.write('warn', `stranded ${id}`, `an ended process left ${count} records for exporter "${id}". ${fix}`);
    }
  }

  /** Grows with everything that enters a queue, and does not change as that is delivered. */
  #work(): number {
    return this.#deliveries.reduce((sum, it) => sum + it.backlog + it.delivered + it.setAside + it.lost, 0);
  }

  /** One more try for each exporter, for as long as it makes progress. Without new work, the process then exits. */
  async #beforeExit(): Promise<void> {
    this.waiting.retry();
    if (this.#workAtLastExitTry === this.#work()) return;
    this.#workAtLastExitTry = this.#work();
    await this.#tryOnceMore(this.#deliveries);
    this.onEnding();
    this.#workAtLastExitTry = this.#work();
    await this.#tryOnceMore([...(this.notices?.deliveries.values() ?? [])].filter(({ failing }) => !failing));
    await Promise.all(this.#queues.map((queue) => queue.idle()));
  }

  async #tryOnceMore(deliveries: Delivery<unknown>[]): Promise<void> {
    await Promise.all(
      deliveries.map(async (delivery) => {
        for (let before = Infinity; delivery.backlog > 0 && delivery.backlog < before; ) {
          before = delivery.backlog;
          if (
            await within(
              delivery.hurry().then(() => true),
              EXIT_PATIENCE_MS,
            ).catch(ignore)
          )
            return;
        }
        delivery.interrupt();
      }),
    );
  }

  #release(): void {
    this.closed = true;
    this.#forgetProcessEnd();
    this.waiting.close();
    for (const [id, { backlog }] of this.records.deliveries) {
      if (backlog === 0) continue;
      const what = `${backlog} records for exporter "${id}"`;
      if (this.#root)
        this.log.write('warn', `left ${id}`, `${what} stay in ${this.#root}, for the next start to deliver`);
      else this.log.write('error', `left ${id}`, `lost ${what}: the queue was in memory`);
    }
    for (const queue of this.#queues) queue.close();
    this.log.flush();
  }
}
