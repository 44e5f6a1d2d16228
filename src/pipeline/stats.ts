export interface Deadline {
  timeoutMs?: number;
}

export interface DeliveryStats {
  delivered: number;
  /** Not yet acknowledged, with what this process took over from ended ones. */
  backlog: number;
  /** Refused for good by the destination, and kept in a file that `ship` can send again. */
  setAside: number;
  /** Lost to damage in a spool, or refused with nowhere to keep them. */
  lost: number;
  /** How long ago the next item to deliver was received; 0 with no backlog. */
  oldestMs: number;
  failures: number;
  /** Whether the latest attempt failed. */
  failing: boolean;
  /** How long every attempt has failed. */
  failingMs: number;
  lastError: string | null;
}

/** An exporter's figures for records, and the same for spans and notices, if it takes them. */
export interface ExporterStats extends DeliveryStats {
  spans?: DeliveryStats;
  notices?: DeliveryStats;
}

export interface PipelineStats {
  /** Records that passed projection. */
  accepted: number;
  /** Malformed records. */
  refused: number;
  /** Accepted records in which something was cut. */
  truncated: number;
  /** Accepted records with a time that cannot be read. */
  unreadableTimes: number;
  /** Records that a processor left out. */
  filtered: number;
  /** Records in a file that `ship` can send again, because a processor failed on them. */
  setAside: number;
  /** Records in memory, because appends fail. */
  waiting: number;
  /** Accepted records that never reached the spool. */
  dropped: number;
  /** Found in sessions' sequences, by a pipeline that has `watch.wholeSessions` or sends notices. */
  gaps: number;
  conflicts: number;
  spoolBytes: number;
  capBytes: number;
  spans: { accepted: number; dropped: number; attributesRemoved: number; spoolBytes: number; capBytes: number };
  exporters: Record<string, ExporterStats>;
  /** By exporter id, the records that ended processes left for an exporter that this pipeline does not have. */
  stranded: Record<string, number>;
  /** Spools of ended processes that are left undelivered, because they are of a newer format or their manifest is damaged. */
  unreadableSpools: number;
}

export interface FlushResult {
  /** Records that wait in memory, and the longest backlog of any exporter. */
  remaining: number;
  remainingSpans: number;
  /** Each exporter's backlog of records. */
  backlog: Record<string, number>;
}

type ExporterDelivery = DeliveryStats & { exporter: { id: string } };

function copyOf(delivery: DeliveryStats): DeliveryStats {
  const { delivered, backlog, setAside, lost, oldestMs, failures, failing, failingMs, lastError } = delivery;
  return { delivered, backlog, setAside, lost, oldestMs, failures, failing, failingMs, lastError };
}

export function exporterStats(
  records: readonly ExporterDelivery[],
  spans: readonly ExporterDelivery[] = [],
  notices: readonly ExporterDelivery[] = [],
): Record<string, ExporterStats> {
  const all = new Map<string, ExporterStats>(records.map((delivery) => [delivery.exporter.id, copyOf(delivery)]));
  for (const delivery of spans) (all.get(delivery.exporter.id) as ExporterStats).spans = copyOf(delivery);
  for (const delivery of notices) (all.get(delivery.exporter.id) as ExporterStats).notices = copyOf(delivery);
  return Object.fromEntries(all);
}

export function flushResult({ exporters, waiting }: PipelineStats): FlushResult {
  const all = Object.values(exporters);
  return {
    remaining: waiting + Math.max(...all.map(({ backlog }) => backlog)),
    remainingSpans: Math.max(...all.map(({ spans }) => spans?.backlog ?? 0)),
    backlog: Object.fromEntries(Object.entries(exporters).map(([id, { backlog }]) => [id, backlog])),
  };
}
