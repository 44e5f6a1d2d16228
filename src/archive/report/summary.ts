import { boundsOf, type Criteria, filterFor } from '../../query/filter.js';
import { judgementOf } from '../../record/outcome.js';
import { sessionNumber, sessionOwnerOf } from '../../record/sequence.js';
import { type ShadowVerdict, shadowVerdictsOf } from '../../record/shadow.js';
import { timeOf } from '../../record/time.js';
import type { Entry } from '../../record/types.js';
import { rowsIn, timeSpanOf } from '../format/block-index.js';
import type { Group } from '../format/events.js';
import type { Archive } from '../reader/archive.js';
import { blocksOf, readIndex } from '../reader/blocks.js';
import { segmentsOf } from '../reader/catalog.js';
import { matcherFor, matchesIn, search, searchDistinct } from '../reader/search.js';
import type { Hold } from '../state/state.js';

export const OUTCOMES = [
  'Allowed',
  'Transformed',
  'Denied',
  'Shadow deny',
  'Shadow transform',
  'Host error',
  'Waiting',
] as const;
export type Outcome = (typeof OUTCOMES)[number];
export type Counts = Record<Outcome, number>;

const MOST = { bars: 60, names: 10_000, approvals: 50, sessions: 12, steps: 60 } as const;
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const BAR_WIDTHS = [1000, 10_000, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY];

export interface Summary {
  total: Counts;
  bars: { from: number; widthMs: number; counts: Counts[] };
  reasons: Map<string, Counts>;
  tools: Map<string, Counts>;
  /** What shadow policies would have done, by policy, whatever was enforced. */
  shadows: Map<string, Counts>;
  approvals: { count: number; first: Entry[] };
  /** Those that cover an entry of the report. */
  holds: Hold[];
  /** Of the first sessions in which something was stopped or approved, or else of the first sessions. */
  timelines: { session: string; owner: string | undefined; count: number; first: Entry[] }[];
}

const shadowOutcome = ({ decision }: ShadowVerdict): Outcome =>
  decision === 'transform' ? 'Shadow transform' : 'Shadow deny';

/** A report shows what a shadow verdict was, and counts an approver's answer as the verdict that it led to. */
export function outcomeOf({ record }: Entry): Outcome {
  const [judgement, isEnforced] = [judgementOf(record), record.mode === 'enforce'];
  if (judgement === 'error') return 'Host error';
  if (judgement === 'waiting') return 'Waiting';
  if (judgement === 'allowed' || judgement === 'approved') {
    const [shadow] = shadowVerdictsOf(record);
    return shadow ? shadowOutcome(shadow) : 'Allowed';
  }
  if (judgement === 'transformed') return isEnforced ? 'Transformed' : 'Shadow transform';
  return isEnforced ? 'Denied' : 'Shadow deny';
}

const noCounts = (): Counts => Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0])) as Counts;
export const sumOf = (counts: Counts): number => Object.values(counts).reduce((a, b) => a + b);

function tally(names: Map<string, Counts>, given: string | undefined, outcome: Outcome): void {
  if (!given) return;
  const name = names.has(given) || names.size < MOST.names ? given : '(all others)';
  const counts = names.get(name) ?? noCounts();
  counts[outcome]++;
  names.set(name, counts);
}

async function emptyBars(archive: Archive, criteria: Criteria): Promise<Summary['bars']> {
  let [earliest, latest] = [Infinity, -Infinity];
  const cover = (from: number, to: number): void => {
    earliest = Math.min(earliest, from);
    latest = Math.max(latest, to);
  };
  const coverEntries = (found: { entry: Entry }[]): void => {
    for (const { entry } of found) cover(timeOf(entry), timeOf(entry));
  };
  const knowsTimes = (group: Group): boolean =>
    group.earliest !== null && group.latest !== null && group.segments.length === 1;
  // The ledger or the index gives the times, unless few entries are asked for or neither knows them.
  if ((criteria.session ?? criteria.trace ?? criteria.id) !== undefined) {
    for await (const found of search(archive, criteria)) coverEntries(found);
  } else {
    const matcher = matcherFor(criteria);
    for await (const { group, segment } of segmentsOf(archive)) {
      const rows = knowsTimes(group) ? [] : [...rowsIn(await readIndex(archive, group, segment), group.format)];
      const spans = knowsTimes(group)
        ? [group as { earliest: number; latest: number }]
        : rows.map((row) => timeSpanOf(row, group.format));
      if (spans.every(({ earliest: from }) => from !== -Infinity))
        for (const span of spans) cover(span.earliest, span.latest);
      else
        for await (const block of blocksOf(archive, group, segment))
          for (const found of matchesIn(block, matcher)) coverEntries(found);
    }
  }
  const bounds = boundsOf(criteria);
  [earliest, latest] = [Math.max(earliest, bounds.from), Math.min(latest, bounds.to)];
  if (earliest > latest) return { from: 0, widthMs: 1, counts: [] };
  const widthMs = BAR_WIDTHS.find((width) => (latest - earliest) / width < MOST.bars) ?? 3650 * DAY;
  const from = earliest - (earliest % widthMs);
  return { from, widthMs, counts: Array.from({ length: Math.floor((latest - from) / widthMs) + 1 }, noCounts) };
}

/** Its memory is bounded, whatever the archive holds. */
export async function summarize(archive: Archive, criteria: Criteria): Promise<Summary> {
  const [bars, total] = [await emptyBars(archive, criteria), noCounts()];
  const [reasons, tools] = [new Map<string, Counts>(), new Map<string, Counts>()];
  const shadows = new Map<string, Counts>();
  const approvals = { count: 0, first: [] as Entry[] };
  // Each session by its number, with one of its entries.
  const notable = new Map<number, Entry>();
  const any = new Map<number, Entry>();
  const unmet = new Map(archive.state.holds.map((hold) => [hold, filterFor(hold.scope)]));
  for await (const found of searchDistinct(archive, criteria)) {
    for (const [hold, covers] of unmet) if (found.some(({ entry }) => covers(entry))) unmet.delete(hold);
    for (const { entry } of found) {
      const [{ record, facts }, outcome] = [entry, outcomeOf(entry)];
      total[outcome]++;
      const bar = bars.counts[Math.floor((timeOf(entry) - bars.from) / bars.widthMs)];
      if (bar) bar[outcome]++;
      const shadowVerdicts = shadowVerdictsOf(record);
      for (const shadow of shadowVerdicts) tally(shadows, shadow.policy || '(no name)', shadowOutcome(shadow));
      // The reason of a shadow policy must not be counted under what another policy enforced.
      const shadowReason = record.verdict.decision === 'allow' ? shadowVerdicts[0]?.reason : undefined;
      if (outcome !== 'Waiting') tally(reasons, shadowReason ?? record.verdict.reason, outcome);
      tally(tools, facts.tool, outcome);
      if (record.resolved_by && approvals.count++ < MOST.approvals) approvals.first.push(entry);
      const sessions =
        record.resolved_by || record.verdict.decision === 'deny' || outcome === 'Shadow deny' ? notable : any;
      if (sessions.size < MOST.sessions) sessions.set(sessionNumber(entry), entry);
    }
  }
  const timelines: Summary['timelines'] = [];
  for (const [number, member] of [...new Map([...notable, ...any])].slice(0, MOST.sessions)) {
    const session = member.record.session_id;
    let count = 0;
    let first: Entry[] = [];
    for await (const found of searchDistinct(archive, { ...criteria, session })) {
      const own = found.map(({ entry }) => entry).filter((entry) => sessionNumber(entry) === number);
      count += own.length;
      first = [...first, ...own].sort((a, b) => a.record.sequence - b.record.sequence).slice(0, MOST.steps);
    }
    timelines.push({ session, owner: sessionOwnerOf(member), count, first });
  }
  const holds = archive.state.holds.filter((hold) => !unmet.has(hold));
  return { total, bars, reasons, tools, shadows, approvals, holds, timelines };
}
