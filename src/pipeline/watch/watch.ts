import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { type Counts, type Notice, noticeId } from '../../record/notice.js';
import { now } from '../../record/time.js';
import type { Entry } from '../../record/types.js';
import { milliseconds } from '../../support/config.js';
import type { Log } from '../../support/log.js';
import type { PipelineStats } from '../stats.js';
import { type Finding, SequenceWatch } from './sequence-watch.js';

const LOOK_EVERY_MS = 1000;
/** After a restart, for senders' retries and for their clocks. */
const SETTLING_MS = 5 * 60_000;
/** How long a sender that was made to wait may take to try again. */
const BACKOFF_MS = 10_000;

export const watchSchema = z.strictObject({
  /** The word that every record of a session passes this pipeline, unfiltered. Only then is a missing number a gap. */
  wholeSessions: z.boolean().default(false),
  /** A record gets its number before it waits for an approver, which by default may take 15 minutes. */
  lateMs: milliseconds.default(20 * 60_000),
  heartbeatMs: milliseconds.default(60_000),
});

export interface Watched {
  name: string;
  /** Whether senders outlive the pipeline, so that a hole may be filled after its end. */
  isService: boolean;
  /** Whether an earlier instance may have taken a part of a session. */
  hasPredecessor: boolean;
  stats(): PipelineStats;
  /** Gives whether the spool took them. */
  publish(notices: readonly Notice[]): boolean;
}

/** Publishes a notice for each loss, and a periodic heartbeat. Its timer does not keep the process alive. */
export class Watch {
  readonly sequences: SequenceWatch;
  readonly #instance = randomBytes(16).toString('hex');
  /** By kind and exporter, how many losses have been told. */
  readonly #told = new Map<string, number>();
  readonly #timer: NodeJS.Timeout;
  #beats = 0;
  #beatAt = -Infinity;
  /** Runs only while nothing keeps senders waiting, since what is missing may be what waits. */
  #clock = 0;
  #tickedAt = performance.now();
  #delayedAt = -Infinity;
  #lastWord: string | undefined;

  constructor(
    private readonly settings: z.output<typeof watchSchema>,
    private readonly watched: Watched,
    private readonly log: Log,
  ) {
    const blindUntil =
      watched.isService && watched.hasPredecessor ? Date.now() + Math.min(SETTLING_MS, settings.lateMs) : -Infinity;
    this.sequences = new SequenceWatch(settings.wholeSessions, blindUntil);
    const everyMs = Math.min(LOOK_EVERY_MS, settings.lateMs, settings.heartbeatMs);
    this.#timer = setInterval(() => this.look(), everyMs).unref();
  }

  see(entries: readonly Entry[]): void {
    const time = this.#tick();
    for (const entry of entries) this.sequences.add(entry, time);
  }

  /** Records are known to be held up, by a full spool or by a source that cannot be read. */
  delay(): void {
    this.#tick();
    this.#delayedAt = performance.now();
  }

  /** Passes on notices that cannot be made again, and counts those that the spool does not take. */
  forward(notices: readonly Notice[]): void {
    if (notices.length > 0 && !this.watched.publish(notices)) this.sequences.counts.untold += notices.length;
  }

  look(): void {
    this.#report(this.#tick() - this.settings.lateMs);
    if (performance.now() - this.#beatAt >= this.settings.heartbeatMs) this.#beat({ isLast: false });
  }

  /** Says the last word, unless it has been said and nothing has happened since. */
  conclude(): void {
    this.#report(this.watched.isService ? this.#tick() - this.settings.lateMs : Infinity);
    const { accepted, refused, dropped } = this.#counts();
    if (this.#lastWord === [accepted, refused, dropped].join()) return;
    this.#beat({ isLast: true });
    this.#lastWord = [accepted, refused, dropped].join();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): number {
    const time = performance.now();
    this.#clock += Math.max(0, time - Math.max(this.#tickedAt, this.#delayedAt + BACKOFF_MS));
    this.#tickedAt = time;
    return this.#clock;
  }

  #report(holesSeenBy: number): void {
    const findings = this.sequences.takeFindings(holesSeenBy);
    for (const finding of findings) this.#logFinding(finding);
    // Any instance gives one finding the same id.
    const notices = findings.map((finding) => this.#notice(noticeId(finding.notice, finding.entry_id), finding));
    this.forward(notices);
    for (const { total, ...loss } of lossesIn(this.watched.stats())) {
      const key = `${loss.notice} ${loss.exporter}`;
      const count = total - (this.#told.get(key) ?? 0);
      // What a full disk keeps from being told now is told when there is room.
      if (
        count > 0 &&
        this.watched.publish([this.#notice(noticeId(loss.notice, this.#instance, key, total), { ...loss, count })])
      )
        this.#told.set(key, total);
    }
  }

  /** The session is left out, since a processor may be there to hide it. */
  #logFinding({ notice, count, sequence, entry_id }: Finding): void {
    const what =
      notice === 'gap'
        ? `a gap: ${count} records are missing before the entry ${entry_id}`
        : `a conflict: another record has the session and the sequence number ${sequence} of the entry ${entry_id}`;
    this.log.write('error', notice, `pipeline "${this.watched.name}" found ${what}`);
  }

  #counts(): Counts {
    const stats = this.watched.stats();
    const total = (kind: Notice['notice']): number =>
      lossesIn(stats).reduce((sum, { notice, total }) => sum + (notice === kind ? total : 0), 0);
    const exporters = Object.values(stats.exporters);
    return {
      accepted: stats.accepted,
      refused: total('refused'),
      filtered: stats.filtered,
      dropped: total('dropped'),
      backlog: Math.max(...exporters.map(({ backlog }) => backlog)),
      failing_seconds: Math.floor(Math.max(...exporters.map(({ failingMs }) => failingMs)) / 1000),
      ...this.sequences.counts,
    };
  }

  #beat({ isLast }: { isLast: boolean }): void {
    const counts = this.#counts();
    const idAt = (beat: number): string => noticeId('heartbeat', this.#instance, beat);
    const next_id = isLast ? undefined : idAt(this.#beats + 1);
    if (!this.watched.publish([this.#notice(idAt(this.#beats), { notice: 'heartbeat', counts, next_id })])) return;
    this.#beats++;
    this.#beatAt = performance.now();
    this.#lastWord = undefined;
  }

  #notice(id: string, { notice, ...rest }: Omit<Notice, 'id' | 'observed_at' | 'pipeline' | 'instance'>): Notice {
    return { id, observed_at: now(), notice, pipeline: this.watched.name, instance: this.#instance, ...rest };
  }
}

function lossesIn(stats: PipelineStats): (Pick<Notice, 'notice' | 'exporter'> & { total: number })[] {
  return [
    { notice: 'refused', total: stats.refused + stats.setAside },
    { notice: 'dropped', total: stats.dropped },
    ...Object.entries(stats.exporters).flatMap(([exporter, { setAside, lost }]) => [
      { notice: 'refused' as const, exporter, total: setAside },
      { notice: 'dropped' as const, exporter, total: lost },
    ]),
  ];
}
