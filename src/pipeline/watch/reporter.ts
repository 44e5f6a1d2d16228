import { randomBytes } from 'node:crypto';
import { type Counts, type Notice, noticeId } from '../../record/notice.js';
import { now } from '../../record/time.js';
import type { PipelineStats } from '../stats.js';
import type { SequenceWatch } from './sequence-watch.js';

/** A pipeline of which notices tell. */
export interface Reported {
  name: string;
  stats(): PipelineStats;
  watch?: { sequences: SequenceWatch } | undefined;
}

type LossTotal = Pick<Notice, 'notice' | 'exporter'> & { total: number };

const keyOf = ({ notice, exporter }: Omit<LossTotal, 'total'>): string => `${notice} ${exporter}`;

function lossesIn(stats: PipelineStats): LossTotal[] {
  return [
    { notice: 'refused', total: stats.refused + stats.setAside },
    { notice: 'dropped', total: stats.dropped },
    ...Object.entries(stats.exporters).flatMap(([exporter, { setAside, lost }]): LossTotal[] => [
      { notice: 'refused', exporter, total: setAside },
      { notice: 'dropped', exporter, total: lost },
    ]),
  ];
}

/** Makes the heartbeats and the notices of loss of one pipeline, under one `instance`. */
export class Reporter {
  readonly #instance = randomBytes(16).toString('hex');
  /** By kind and exporter, how many losses have been told. */
  readonly #told = new Map<string, number>();
  #beats = 0;
  #beatAt = -Infinity;
  /** The counts of the last heartbeat, if it announced no other. */
  #finalCounts: string | undefined;

  constructor(
    private readonly pipeline: Reported,
    /** Gives whether the spool took them. */
    private readonly publish: (notices: readonly Notice[]) => boolean,
  ) {}

  notice(id: string, { notice, ...rest }: Omit<Notice, 'id' | 'observed_at' | 'pipeline' | 'instance'>): Notice {
    return { id, observed_at: now(), notice, pipeline: this.pipeline.name, instance: this.#instance, ...rest };
  }

  /** Leaves out a loss of this pipeline that another reporter tells. */
  passOver(notice: 'refused' | 'dropped', count: number): void {
    const key = keyOf({ notice });
    this.#told.set(key, (this.#told.get(key) ?? 0) + count);
  }

  tellLosses(): void {
    for (const { total, ...loss } of lossesIn(this.pipeline.stats())) {
      const key = keyOf(loss);
      const count = total - (this.#told.get(key) ?? 0);
      if (count <= 0) continue;
      const notice = this.notice(noticeId(loss.notice, this.#instance, key, total), { ...loss, count });
      // What a full disk keeps from being told now is told when there is room.
      if (this.publish([notice])) this.#told.set(key, total);
    }
  }

  beatEvery(heartbeatMs: number): void {
    if (performance.now() - this.#beatAt >= heartbeatMs) this.#beat({ isLast: false });
  }

  /** Does nothing if such a heartbeat has been published, and nothing has happened since. */
  beatForTheLastTime(): void {
    const { accepted, refused, dropped } = this.#counts();
    const finalCounts = [accepted, refused, dropped].join();
    if (this.#finalCounts === finalCounts) return;
    this.#beat({ isLast: true });
    this.#finalCounts = finalCounts;
  }

  #beat({ isLast }: { isLast: boolean }): void {
    const counts = this.#counts();
    const idAt = (beat: number): string => noticeId('heartbeat', this.#instance, beat);
    const next_id = isLast ? undefined : idAt(this.#beats + 1);
    if (!this.publish([this.notice(idAt(this.#beats), { notice: 'heartbeat', counts, next_id })])) return;
    this.#beats++;
    this.#beatAt = performance.now();
    this.#finalCounts = undefined;
  }

  #counts(): Counts {
    const stats = this.pipeline.stats();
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
      ...(this.pipeline.watch?.sequences.counts ?? { gaps: 0, conflicts: 0, unjudged: 0, untold: 0 }),
    };
  }
}
