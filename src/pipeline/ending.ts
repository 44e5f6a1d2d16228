import { MAX_TIMER_MS } from '../support/config.js';
import { unlessAborted, within } from '../support/deadline.js';
import { ignore } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { atProcessEnd } from '../support/process-end.js';
import type { Exporter } from './contracts.js';
import type { Delivery } from './delivery/delivery.js';
import { closeExporters } from './delivery/exporters.js';
import type { OverflowBuffer } from './overflow-buffer.js';
import { drain, type Route } from './route.js';
import type { Watch } from './watch/watch.js';

/** How long a process that is ready to exit waits for a destination that makes no progress. */
const EXIT_PATIENCE_MS = 5000;

interface Parts {
  routes: readonly Route[];
  exporters: readonly Exporter[];
  overflow: OverflowBuffer;
  watch: Watch | undefined;
  directory: string | undefined;
  log: Log;
}

/** One more try, which goes on for as long as it makes progress. */
async function tryOnceMore(delivery: Delivery): Promise<void> {
  let before = Infinity;
  while (delivery.backlog > 0 && delivery.backlog < before) {
    before = delivery.backlog;
    try {
      return await within(delivery.tryNow(), EXIT_PATIENCE_MS);
    } catch {
      // It is still at work. The loop's condition tells whether that gets anywhere.
    }
  }
  delivery.interrupt();
}

/** The ways in which a pipeline's work ends: a flush, a shutdown, and the exit of its process. No record passes here. */
export class Ending {
  /** From now on, records are only spooled for the next start. */
  hasEnded = false;
  readonly #deliveries: Delivery[];
  readonly #forgetProcessEnd: () => void;
  #shutdown: Promise<void> | undefined;
  #workAtLastExitTry = -1;

  constructor(private readonly parts: Parts) {
    this.#deliveries = parts.routes.flatMap(({ deliveries }) => deliveries);
    this.#forgetProcessEnd = atProcessEnd({ beforeExit: () => void this.#beforeExit(), exit: () => this.#exit() });
  }

  /** Waits, keeping the process alive, until what has been taken so far is delivered or the time is up. */
  async flush(timeoutMs: number, { searchesFirst = false } = {}): Promise<void> {
    if (this.hasEnded) return;
    const { routes, overflow } = this.parts;
    const deadline = new AbortController();
    const { signal } = deadline;
    const timer = setTimeout(() => deadline.abort(), Math.min(timeoutMs, MAX_TIMER_MS));
    const inTime = (work: Promise<unknown>[]): Promise<unknown> =>
      unlessAborted(Promise.all(work), signal).catch(ignore);
    if (searchesFirst) await inTime(routes.map(async ({ spool }) => spool.orphans?.search()));
    // Delivery makes room for the records that wait in memory, so it goes on for as long as they become fewer.
    let waiting = Infinity;
    for (;;) {
      await Promise.all(routes.map((route) => drain(route, signal)));
      await inTime(routes.map(({ spool }) => spool.idle()));
      if (overflow.size === 0 || overflow.size >= waiting || signal.aborted) break;
      waiting = overflow.size;
      overflow.retry();
    }
    clearTimeout(timer);
  }

  /** Safe twice. */
  shutdown(timeoutMs: number): Promise<void> {
    this.#shutdown ??= this.#shutDown(timeoutMs);
    return this.#shutdown;
  }

  async #shutDown(timeoutMs: number): Promise<void> {
    const { routes, exporters, overflow, watch } = this.parts;
    const hasNotices = routes.some(({ kind }) => kind === 'notices');
    const ends = performance.now() + timeoutMs;
    watch?.stop();
    // The last notices tell how the last deliveries went, so a part of the time is kept for them.
    await this.flush(hasNotices ? timeoutMs * 0.8 : timeoutMs, { searchesFirst: true });
    watch?.conclude();
    if (hasNotices) await this.flush(Math.max(0, ends - performance.now()));
    await Promise.all(this.#deliveries.map((delivery) => delivery.stop()));
    await closeExporters(exporters);
    overflow.close();
    watch?.conclude();
    this.hasEnded = true;
    await Promise.all(routes.map(({ spool }) => spool.close()));
    this.#exit();
  }

  #deliveriesOf(kind: Route['kind']): readonly Delivery[] {
    return this.parts.routes.find((route) => route.kind === kind)?.deliveries ?? [];
  }

  /** Grows with everything that enters a spool, and does not change as that is delivered. */
  #work(): number {
    return this.#deliveries.reduce((sum, it) => sum + it.backlog + it.delivered + it.setAside + it.lost, 0);
  }

  /** Gives each exporter one more try. Without new work, the process then exits. */
  async #beforeExit(): Promise<void> {
    const { routes, overflow, watch } = this.parts;
    overflow.retry();
    if (this.#workAtLastExitTry === this.#work()) return;
    this.#workAtLastExitTry = this.#work();
    await Promise.all(this.#deliveries.map(tryOnceMore));
    watch?.conclude();
    this.#workAtLastExitTry = this.#work();
    const working = this.#deliveriesOf('notices').filter(({ failing }) => !failing);
    await Promise.all(working.map(tryOnceMore));
    await Promise.all(routes.map(({ spool }) => spool.idle()));
  }

  /** Synchronous, since it also runs as the process exits. */
  #exit(): void {
    const { routes, overflow, directory, log } = this.parts;
    this.#forgetProcessEnd();
    overflow.close();
    this.hasEnded = true;
    for (const { exporter, backlog } of this.#deliveriesOf('records')) {
      if (backlog === 0) continue;
      const what = `${backlog} records for exporter "${exporter.id}"`;
      const fields = { exporter: exporter.id, count: backlog };
      if (directory)
        log.write('warn', 'records_left', `${what} stay in ${directory}, for the next start to deliver`, fields);
      else log.write('error', 'export_lost', `lost ${what}: the queue was in memory`, fields);
    }
    for (const { spool } of routes) spool.closeNow();
    log.flush();
  }
}
