import { judgementOf } from '../../record/outcome.js';
import { shadowVerdictsOf } from '../../record/shadow.js';
import { timeOf } from '../../record/time.js';
import type { Entry } from '../../record/types.js';
import { dataFile } from '../format/layout.js';
import type { Archive } from '../reader/archive.js';
import type { Hold } from '../state/state.js';
import type { Verification } from '../verify/verify.js';
import { holdText, statusLines } from '../wording.js';
import type { Due } from '../writer/due.js';
import { type Content, Html, html, table } from './html.js';
import { type Counts, OUTCOMES, type Outcome, outcomeOf, type Summary, sumOf } from './summary.js';

export interface Report {
  archive: Archive;
  /** Absent if no key was given. */
  verification: Verification | undefined;
  filters: string;
  /** Absent if the entries cannot be trusted. */
  content: { summary: Summary; periods: string; due: { count: number; first: Due[] } } | undefined;
}

const TOP = 10;
const STYLE = `
body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1080px;margin:0 auto;padding:24px}
h1{margin:0}h2{margin:28px 0 8px;font-size:18px}td,p,summary{overflow-wrap:anywhere}.quiet{color:#5b6675}
.status{border-left:6px solid #a86a00;background:#f4f6f8;padding:10px 16px}.status p{margin:2px 0}
.whole{border-color:#1a7f4b}.failed{border-color:#c62828}
.tiles{display:flex;flex-wrap:wrap;gap:10px}.tiles div{flex:1 1 130px;border-top:4px solid var(--colour);padding:6px 0}
.tiles b{display:block;font-size:24px}.scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;min-width:640px}
th,td{text-align:left;padding:4px 12px 4px 0;border-bottom:1px solid #e1e5ea}th{color:#5b6675;font-weight:600}
svg{width:100%}rect{fill:var(--colour)}text{font-size:12px;fill:#5b6675}summary{cursor:pointer;padding:3px 0}
i{display:inline-block;width:10px;height:10px;margin-right:3px;background:var(--colour)}
.o0{--colour:#b4c0cc}.o1{--colour:#1f6fc5}.o2{--colour:#c62828}.o3{--colour:#eda02b}.o4{--colour:#7cc4ea}.o5{--colour:#6a3fa0}.o6{--colour:#2e9c8a}`;

const number = (value: number): string => value.toLocaleString('en-US');
const time = (ms: number): string => new Date(ms).toISOString().slice(0, 19).replace('T', ' ');
const colour = (outcome: Outcome): string => `o${OUTCOMES.indexOf(outcome)}`;
const mark = (entry: Entry): Html => html`<i class="${colour(outcomeOf(entry))}"></i>`;
const shown = (first: unknown[], count: number): Content =>
  count > first.length && html`<p class="quiet">The first ${first.length} of ${number(count)}.</p>`;

function chart({ from, widthMs, counts }: Summary['bars']): Content {
  if (counts.length === 0) return html`<p class="quiet">None.</p>`;
  const [left, width, height] = [64, 1000, 160];
  const [highest, step] = [Math.max(1, ...counts.map(sumOf)), width / counts.length];
  const bars = counts.map((bar, at) => {
    let top = height + 10;
    // The rare outcomes lie at the bottom, where they can be compared.
    return OUTCOMES.toReversed().map((outcome) => {
      const size = (bar[outcome] / highest) * height;
      top -= size;
      const box = html`x="${(left + at * step).toFixed(1)}" y="${top.toFixed(1)}" width="${(step * 0.85).toFixed(1)}"`;
      const title = html`<title>${time(from + at * widthMs)}: ${outcome}, ${number(bar[outcome])}</title>`;
      return size > 0 && html`<rect class="${colour(outcome)}" ${box} height="${size.toFixed(1)}">${title}</rect>`;
    });
  });
  return html`<svg viewBox="0 0 ${left + width} ${height + 32}" role="img" aria-label="Decisions over time">${bars}
<text x="${left - 8}" y="18" text-anchor="end">${number(highest)}</text><text x="${left - 8}" y="${height + 10}" text-anchor="end">0</text>
<text x="${left}" y="${height + 28}">${time(from)}</text>
<text x="${left + width}" y="${height + 28}" text-anchor="end">${time(from + counts.length * widthMs)}</text></svg>`;
}

function top(title: string, names: Map<string, Counts>, outcomes: readonly Outcome[] = OUTCOMES): Html {
  const rows = [...names].sort(([, a], [, b]) => sumOf(b) - sumOf(a)).slice(0, TOP);
  return table(
    [title, ...outcomes],
    rows.map(([name, counts]) => [name, ...outcomes.map((outcome) => number(counts[outcome]))]),
  );
}

function timeline({ session, owner, count, first }: Summary['timelines'][number]): Html {
  const rows = first.map((entry) => {
    const { sequence, interception_point, verdict } = entry.record;
    const reason = verdict.reason ?? shadowVerdictsOf(entry.record)[0]?.reason;
    const outcome = [mark(entry), ' ', outcomeOf(entry)];
    return [sequence, time(timeOf(entry)), interception_point, outcome, reason, entry.facts.tool, entry.id];
  });
  return html`<details><summary>${session || '(no session)'}${owner && ` of ${owner}`} &nbsp; ${first.map(mark)}</summary>
${table(['Sequence', 'Time', 'Point', 'Outcome', 'Reason', 'Tool', 'Entry'], rows)}${shown(first, count)}</details>`;
}

function sections(holds: Hold[], { summary, periods, due }: NonNullable<Report['content']>): Html {
  const { total, approvals } = summary;
  const approvalRows = approvals.first.map((entry) => {
    const { record, facts } = entry;
    return [time(timeOf(entry)), record.session_id, facts.tool, facts.approval, facts.approver, judgementOf(record)];
  });
  const holdRows = holds.map((hold) => [hold.id, hold.placedAt, holdText(hold.scope), hold.reason]);
  const dueRows = due.first.map(({ segment, holds: covering }) => [
    dataFile(segment),
    number(segment.count),
    segment.storedAt,
    [...covering.keys()].join(', '),
  ]);
  const overdue = table(['Segment', 'Entries', 'Last stored', 'Kept by hold'], dueRows);
  return html`<h2>Decisions</h2>
<div class="tiles">${OUTCOMES.map((it) => html`<div class="${colour(it)}"><b>${number(total[it])}</b>${it}</div>`)}</div>
<p class="quiet">A shadow decision was evaluated and not enforced. A host error is a failure, not a policy's verdict. Waiting counts each time that an action waited for an approver. A record that came twice counts once.</p>
${chart(summary.bars)}
<h2>Top reasons</h2>${top(
    'Reason',
    summary.reasons,
    OUTCOMES.filter((it) => it !== 'Waiting'),
  )}
<h2>Top tools</h2>${top('Tool', summary.tools)}
${summary.shadows.size > 0 && html`<h2>Shadow policies</h2>${top('Policy', summary.shadows, ['Shadow deny', 'Shadow transform'])}`}
<h2>Approvals</h2>${table(['Time', 'Session', 'Tool', 'Request', 'Approver', 'Outcome'], approvalRows)}
${shown(approvals.first, approvals.count)}
<h2>Session timelines</h2><p class="quiet">The first sessions with a deny or an approval, then others. Give --session for any one.</p>
${summary.timelines.map(timeline)}
<h2>Holds</h2>${table(['Hold', 'Placed', 'Covers', 'Reason'], holdRows)}
<h2>Overdue segments</h2>${periods ? html`<p class="quiet">Stored more than ${periods} ago.</p>${overdue}${shown(due.first, due.count)}` : html`<p class="quiet">Not judged: the archive deletes nothing by itself, and no --older-than was given.</p>`}`;
}

/** One page with no script, which fetches nothing. */
export function renderReport({ archive, verification, filters, content }: Report): string {
  // A report on one case is handed over, so it names no hold of another case.
  const holds = filters ? (content?.summary.holds ?? []) : archive.state.holds;
  const [headline, ...details] = verification
    ? statusLines(archive, verification)
    : ['Not verified: no --key was given.'];
  const status = verification && (verification.faults.count > 0 ? 'failed' : 'whole');
  return html`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Audit report</title><style>${new Html(STYLE)}</style>
<h1>Audit report</h1>
<p class="quiet">${archive.state.origin}, as of ${time(Date.parse(archive.checkpoint.time))}. Times are in UTC. ${filters && `Only ${filters}.`}</p>
<div class="status ${status}"><p><b>${headline}</b></p>${details.map((line) => html`<p>${line}</p>`)}</div>
${content ? sections(holds, content) : html`<p>The entries are not shown, since they cannot be trusted.</p>`}
</html>
`.text;
}
