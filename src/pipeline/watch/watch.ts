import { z } from 'zod';
import { type Notice, noticeId } from '../../record/notice.js';
import type { Entry } from '../../record/types.js';
import { milliseconds } from '../../support/config.js';
import type { Log } from '../../support/log.js';
import { type Reported, Reporter } from './reporter.js';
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

export interface Watched extends Reported {
  /** The other pipelines of the service. Their own exporters may be what has stalled, so ours tell of them too. */
  siblings(): readonly Reported[];
  /** Whether senders outlive the pipeline, so that a hole may be filled after its end. */
  isService: boolean;
  /** Whether an earlier instance may have taken a part of a session. */
  hasPredecessor: boolean;
  /** Gives whether the spool took them. */
  publish(notices: readonly Notice[]): boolean;
}

/** Publishes a notice for each loss, and a periodic heartbeat. Its timer does not keep the process alive. */
export class Watch {
  readonly sequences: SequenceWatch;
  /** Those of the siblings, by name. */
  readonly #reporters = new Map<string, Reporter>();
  readonly #own: Reporter;
  readonly #timer: NodeJS.Timeout;
  /** Runs only while nothing keeps senders waiting, since what is missing may be what waits. */
  #clock = 0;
  #tickedAt = performance.now();
  #delayedAt = -Infinity;

  constructor(
    private readonly settings: z.output<typeof watchSchema>,
    private readonly watched: Watched,
    private readonly log: Log,
  ) {
    const blindUntil =
      watched.isService && watched.hasPredecessor ? Date.now() + Math.min(SETTLING_MS, settings.lateMs) : -Infinity;
    this.sequences = new SequenceWatch(settings.wholeSessions, blindUntil);
    this.#own = new Reporter({ name: watched.name, stats: watched.stats, watch: this }, watched.publish);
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

  /** A receiver's loss counts in each pipeline that it feeds. It is told once, as this pipeline's. */
  noteSharedLoss(notice: 'refused' | 'dropped', count: number, fed: readonly Reported[]): void {
    for (const { name } of fed) this.#siblingReporters().get(name)?.passOver(notice, count);
  }

  look(): void {
    this.#report(this.#tick() - this.settings.lateMs);
    for (const reporter of this.#allReporters()) reporter.beatEvery(this.settings.heartbeatMs);
  }

  /** Says the last word, unless it has been said and nothing has happened since. */
  conclude(): void {
    this.#report(this.watched.isService ? this.#tick() - this.settings.lateMs : Infinity);
    for (const reporter of this.#allReporters()) reporter.beatForTheLastTime();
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
    this.forward(findings.map((finding) => this.#own.notice(noticeId(finding.notice, finding.entry_id), finding)));
    for (const reporter of this.#allReporters()) reporter.tellLosses();
  }

  #siblingReporters(): Map<string, Reporter> {
    for (const sibling of this.watched.siblings())
      if (!this.#reporters.has(sibling.name))
        this.#reporters.set(sibling.name, new Reporter(sibling, this.watched.publish));
    return this.#reporters;
  }

  #allReporters(): Reporter[] {
    return [this.#own, ...this.#siblingReporters().values()];
  }

  /** The session is left out, since a processor may be there to hide it. */
  #logFinding({ notice, count, sequence, entry_id }: Finding): void {
    const what =
      notice === 'gap'
        ? `a gap: ${count} records are missing before the entry ${entry_id}`
        : `a conflict: another record has the session and the sequence number ${sequence} of the entry ${entry_id}`;
    this.log.write('error', `${notice}_found`, `pipeline "${this.watched.name}" found ${what}`, { entry_id, count });
  }
}
