import { decidingInterceptor, type Outcome, outcomeOf } from '../record/outcome.js';
import type { Entry } from '../record/types.js';

/** Tools and policies are named by senders, so without a bound one of them could flood a metrics backend. */
const MOST_SERIES = 1500;
const OTHER = '(other)';

export interface DecisionLabels {
  outcome: Outcome;
  point: string;
  /** The interceptor that decided, and the tool. Each is empty where there is none. */
  policy: string;
  tool: string;
}

export interface DecisionSeries {
  labels: DecisionLabels;
  count: number;
}

function labelsOf(entry: Entry): DecisionLabels {
  const { record, facts } = entry;
  const policy = decidingInterceptor(entry) ?? '';
  return { outcome: outcomeOf(record), point: record.interception_point, policy, tool: facts.tool ?? '' };
}

/** Counts decisions by their labels. Past the bound, a new series keeps only its outcome and its point. */
export class DecisionCounts {
  readonly series: DecisionSeries[] = [];
  /** By tool, and then by policy. One key of all four labels would cost a new string for each record. */
  readonly #index = new Map<string, Map<string, DecisionSeries[]>>();

  constructor(private readonly onAdd?: (labels: DecisionLabels, count: number) => void) {}

  addEntry(entry: Entry): void {
    this.add(labelsOf(entry), 1);
  }

  add(labels: DecisionLabels, count: number): void {
    const series = this.#seriesFor(labels);
    series.count += count;
    this.onAdd?.(series.labels, count);
  }

  #seriesFor(labels: DecisionLabels): DecisionSeries {
    const { outcome, point, policy, tool } = labels;
    const alike = this.#index.get(tool)?.get(policy) ?? [];
    for (const known of alike) if (known.labels.outcome === outcome && known.labels.point === point) return known;
    const isOther = policy === OTHER && tool === OTHER;
    if (this.series.length >= MOST_SERIES && !isOther)
      return this.#seriesFor({ ...labels, policy: OTHER, tool: OTHER });
    const series = { labels, count: 0 };
    this.series.push(series);
    const byPolicy = this.#index.get(tool) ?? new Map<string, DecisionSeries[]>();
    this.#index.set(tool, byPolicy.set(policy, [...alike, series]));
    return series;
  }
}
