import { outcomeOf } from '../record/outcome.js';
import { shadowVerdictsOf } from '../record/shadow.js';
import { receiptTimeOf, timeOf } from '../record/time.js';
import { type Entry, FACT_NAMES, type FactName } from '../record/types.js';
import { printable } from '../support/printable.js';
import type { Count } from './counts.js';

export interface Printer {
  header: string;
  line(entry: Entry): string;
}

type Cell = string | number | boolean | null | undefined;

const time = (entry: Entry): string => new Date(timeOf(entry)).toISOString();

/** What was only evaluated must never read as enforced, nor a wait as a deny. */
function decision({ record }: Entry): string {
  const [shadow] = shadowVerdictsOf(record);
  if (record.mode !== 'enforce') return `${record.verdict.decision} (shadow)`;
  if (outcomeOf(record) === 'waiting') return 'waiting';
  return shadow ? `${record.verdict.decision} (shadow ${shadow.decision})` : record.verdict.decision;
}

const TABLE: [title: string, width: number, read: (entry: Entry) => Cell][] = [
  ['TIME', 24, time],
  ['SESSION', 36, ({ record }) => record.session_id],
  ['SEQ', 4, ({ record }) => record.sequence],
  ['POINT', 15, ({ record }) => record.interception_point],
  ['DECISION', 24, decision],
  ['REASON', 20, ({ record }) => record.verdict.reason ?? shadowVerdictsOf(record)[0]?.reason],
  ['TOOL', 12, ({ facts }) => facts.tool],
  ['TRACE', 32, ({ record }) => record.trace?.trace_id],
  ['ID', 0, ({ id }) => id],
];

/** They stand at the end, so that the other columns keep their places. */
const APPROVAL_FACTS: FactName[] = ['approval', 'earlier_approvals', 'earlier_approvers'];

const CSV: [title: string, read: (entry: Entry) => Cell][] = [
  ['id', ({ id }) => id],
  ['observed_at', ({ observed_at }) => observed_at],
  ...(['timestamp', 'session_id', 'sequence', 'interception_point', 'mode'] as const).map(recordColumn),
  ['decision', ({ record }) => record.verdict.decision],
  ['reason', ({ record }) => record.verdict.reason],
  ['message', ({ record }) => record.verdict.message],
  ['transform_path', ({ record }) => record.verdict.transform?.path],
  ...(['decided_by', 'resolved_by', 'input_identity', 'enforced_identity'] as const).map(recordColumn),
  ['trace_id', ({ record }) => record.trace?.trace_id],
  ['span_id', ({ record }) => record.trace?.span_id],
  ...FACT_NAMES.filter((name) => !APPROVAL_FACTS.includes(name)).map(factColumn),
  ['received_at', receiptTimeOf],
  ['shadow_decision', ({ record }) => shadowVerdictsOf(record)[0]?.decision],
  ['shadow_policy', ({ record }) => shadowVerdictsOf(record)[0]?.policy],
  ['shadow_reason', ({ record }) => shadowVerdictsOf(record)[0]?.reason],
  ['outcome', ({ record }) => outcomeOf(record)],
  ...APPROVAL_FACTS.map(factColumn),
];

function factColumn(name: FactName): [string, (entry: Entry) => Cell] {
  return [name, ({ facts }) => facts[name]];
}

function recordColumn(name: keyof Entry['record']): [string, (entry: Entry) => Cell] {
  return [name, ({ record }) => record[name] as Cell];
}

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function csvCell(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = printable(cell).replace(/^\s*[=+\-@＝＋－＠]/, "'$&");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const tableRow = (cells: Cell[]): string =>
  `${cells.map((cell, index) => printable(String(cell ?? '-')).padEnd(TABLE[index]?.[1] ?? 0)).join('  ')}\n`;

export const PRINTERS = {
  table: {
    header: tableRow(TABLE.map(([title]) => title)),
    line: (entry) => tableRow(TABLE.map(([, , read]) => read(entry))),
  },
  // The escapes of `printable` are JSON's own, so the value is unchanged.
  jsonl: { header: '', line: (entry) => `${printable(JSON.stringify(entry))}\n` },
  csv: {
    header: `${CSV.map(([title]) => title).join()}\n`,
    line: (entry) => `${CSV.map(([, read]) => csvCell(read(entry))).join()}\n`,
  },
} satisfies Record<string, Printer>;

export interface CountPrinter {
  header(names: readonly string[]): string;
  line(names: readonly string[], count: Count): string;
}

const countRow = (count: Cell, cells: readonly Cell[]): string =>
  `${[String(count).padStart(10), ...cells.map((cell) => printable(String(cell ?? '-')).padEnd(20))].join('  ').trimEnd()}\n`;

export const COUNT_PRINTERS: Record<keyof typeof PRINTERS, CountPrinter> = {
  table: {
    header: (names) =>
      countRow(
        'COUNT',
        names.map((name) => name.toUpperCase()),
      ),
    line: (_, { values, count }) => countRow(count, values),
  },
  jsonl: {
    header: () => '',
    line(names, { values, count }) {
      const members = Object.fromEntries(names.map((name, at) => [name, values[at]]));
      return `${printable(JSON.stringify({ ...members, count }))}\n`;
    },
  },
  csv: {
    header: (names) => `${names.join()},count\n`,
    line: (_, { values, count }) => `${[...values, count].map(csvCell).join()}\n`,
  },
};
