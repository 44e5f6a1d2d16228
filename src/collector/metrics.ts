import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { DecisionSeries } from '../pipeline/decision-counts.js';
import type { DeliveryStats, PipelineStats } from '../pipeline/stats.js';

interface ReceiverStats {
  accepted: number;
  refused: number;
  deferred: number;
  discarded: { logs: number; metrics: number };
}

export interface ServiceStats {
  truncated: number;
  unreadableTimes: number;
  threads: number;
  receivers: Record<string, ReceiverStats>;
  pipelines: Record<string, PipelineStats>;
  /** By pipeline. */
  decisions: Record<string, DecisionSeries[]>;
}

type Sample = [labels: Record<string, string>, value: number];
type Read = (stats: ServiceStats) => Sample[];

const byReceiver =
  (counter: 'accepted' | 'refused' | 'deferred'): Read =>
  ({ receivers }) =>
    Object.entries(receivers).map(([receiver, counts]) => [{ receiver }, counts[counter]]);

const discardedByKind: Read = ({ receivers }) =>
  Object.entries(receivers).flatMap(([receiver, { discarded }]) =>
    Object.entries(discarded).map(([kind, count]): Sample => [{ receiver, kind }, count]),
  );

const byPipeline =
  (records: (stats: PipelineStats) => number, spans?: (stats: PipelineStats['spans']) => number): Read =>
  ({ pipelines }) =>
    Object.entries(pipelines).flatMap(([pipeline, stats]): Sample[] => [
      [{ pipeline, kind: 'records' }, records(stats)],
      ...(spans ? [[{ pipeline, kind: 'spans' }, spans(stats.spans)] as Sample] : []),
    ]);

const byExporter =
  (read: (stats: DeliveryStats) => number): Read =>
  ({ pipelines }) =>
    Object.entries(pipelines).flatMap(([pipeline, { exporters }]) =>
      Object.entries(exporters).flatMap(([exporter, stats]) =>
        Object.entries({ records: stats, spans: stats.spans, notices: stats.notices }).flatMap(
          ([kind, it]): Sample[] => (it ? [[{ pipeline, exporter, kind }, read(it)]] : []),
        ),
      ),
    );

const decisionsByLabels: Read = ({ decisions }) =>
  Object.entries(decisions).flatMap(([pipeline, series]) =>
    series.map(({ labels, count }): Sample => [{ pipeline, ...labels }, count]),
  );

const both =
  (...reads: Read[]): Read =>
  (stats) =>
    reads.flatMap((read) => read(stats));

/** A name that ends in `_total` is a counter. */
const METRICS: [name: string, help: string, read: Read][] = [
  ['decisions_total', 'Decisions that a pipeline has taken.', decisionsByLabels],
  ['accepted_total', 'Records that a receiver acknowledged.', byReceiver('accepted')],
  ['refused_total', 'Malformed records, messages and requests.', byReceiver('refused')],
  ['deferred_total', 'Times that a sender was told to come back.', byReceiver('deferred')],
  ['discarded_total', 'Log records and metric points that are no audit data.', discardedByKind],
  ['truncated_total', 'Records in which something was cut.', ({ truncated }) => [[{}, truncated]]],
  ['unreadable_times_total', 'Records with a time that cannot be read.', (it) => [[{}, it.unreadableTimes]]],
  ['threads', 'Threads that admit requests beside the main one.', ({ threads }) => [[{}, threads]]],
  ['filtered_total', 'Records that a processor left out.', byPipeline((it) => it.filtered)],
  ['gaps_total', 'Gaps in the sequence of a session.', byPipeline((it) => it.gaps)],
  ['conflicts_total', 'Records whose sequence number another record has.', byPipeline((it) => it.conflicts)],
  ['delivered_total', 'Items that a destination acknowledged.', byExporter((it) => it.delivered)],
  ['export_failures_total', 'Attempts that failed, and are retried.', byExporter((it) => it.failures)],
  [
    'set_aside_total',
    'Records in a file that ship can send again.',
    both(
      byPipeline((it) => it.setAside),
      byExporter((it) => it.setAside),
    ),
  ],
  [
    'dropped_total',
    'Items that are lost.',
    both(
      byPipeline(
        (it) => it.dropped,
        (it) => it.dropped,
      ),
      byExporter((it) => it.lost),
    ),
  ],
  [
    'spool_bytes',
    'The size of the spools.',
    byPipeline(
      (it) => it.spoolBytes,
      (it) => it.spoolBytes,
    ),
  ],
  [
    'spool_cap_bytes',
    'The size at which a spool takes no more.',
    byPipeline(
      (it) => it.capBytes,
      (it) => it.capBytes,
    ),
  ],
  ['backlog', 'Items that an exporter has not acknowledged.', byExporter((it) => it.backlog)],
  [
    'oldest_undelivered_seconds',
    'How long the next item of an exporter has waited.',
    byExporter((it) => it.oldestMs / 1000),
  ],
];

export function metricsOf(stats: () => ServiceStats): Registry {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  for (const [name, help, read] of METRICS) {
    const Metric = name.endsWith('_total') ? Counter : Gauge;
    const metric: Counter | Gauge = new Metric({
      name: `verdictlog_${name}`,
      help,
      labelNames: ['receiver', 'pipeline', 'exporter', 'kind', 'outcome', 'point', 'policy', 'tool'],
      registers: [registry],
      collect() {
        metric.reset();
        for (const [labels, value] of read(stats())) metric.inc(labels, value);
      },
    });
  }
  return registry;
}
