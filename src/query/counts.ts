/** `query --count-by`: how many entries there are for each combination of some columns. */
import { decidingInterceptor, outcomeOf } from '../record/outcome.js';
import { isoTimeOf } from '../record/time.js';
import { type Entry, FACT_NAMES } from '../record/types.js';
import { ConfigError } from '../support/config.js';
import { LineSorter } from '../support/line-sorter.js';

type Column = (entry: Entry) => string | undefined;

const COLUMNS = new Map<string, Column>([
  ['day', (entry) => isoTimeOf(entry).slice(0, 'YYYY-MM-DD'.length)],
  ['month', (entry) => isoTimeOf(entry).slice(0, 'YYYY-MM'.length)],
  ['outcome', ({ record }) => outcomeOf(record)],
  ['decision', ({ record }) => record.verdict.decision],
  ['reason', ({ record }) => record.verdict.reason],
  ['policy', decidingInterceptor],
  ['point', ({ record }) => record.interception_point],
  ['session', ({ record }) => record.session_id],
  ...FACT_NAMES.map((name): [string, Column] => [name, ({ facts }) => facts[name]]),
]);

const COMBINATIONS_IN_MEMORY = 50_000;

export interface Count {
  /** Null where the entries have no such value. */
  values: (string | null)[];
  count: number;
}

/** Its memory is bounded, however many combinations there are. */
export class Counts {
  readonly #columns: Column[];
  readonly #counts = new Map<string, number>();
  readonly #sorter = new LineSorter();

  /** Throws `ConfigError`. */
  constructor(readonly names: readonly string[]) {
    if (new Set(names).size < names.length) throw new ConfigError('--count-by: give each name once');
    this.#columns = names.map((name) => {
      const column = COLUMNS.get(name);
      if (column) return column;
      throw new ConfigError(`--count-by: give any of ${[...COLUMNS.keys()].join(', ')}`);
    });
  }

  add(entry: Entry): void {
    const values = JSON.stringify(this.#columns.map((column) => column(entry) ?? null));
    this.#counts.set(values, (this.#counts.get(values) ?? 0) + 1);
    if (this.#counts.size === COMBINATIONS_IN_MEMORY) this.#handOver();
  }

  /** In the order of their values. */
  *all(): Generator<Count> {
    this.#handOver();
    let last: { values: string; count: number } | undefined;
    for (const line of this.#sorter.sorted()) {
      const [values = '', count] = line.split('\n');
      if (last && last.values !== values) yield { values: JSON.parse(last.values), count: last.count };
      last = { values, count: Number(count) + (last?.values === values ? last.count : 0) };
    }
    if (last) yield { values: JSON.parse(last.values), count: last.count };
  }

  close(): void {
    this.#sorter.close();
  }

  #handOver(): void {
    for (const [values, count] of this.#counts) this.#sorter.add(`${values}\n${count}`);
    this.#counts.clear();
  }
}
