import { boundsOf, type Criteria } from '../../query/filter.js';
import { cutId } from '../../record/text.js';
import { INDEXED_FACTS, indexesFacts, keyOf, type Row, timeSpanOf } from '../format/block-index.js';
import type { Extent } from '../format/pages.js';

/** Rules out pages, groups and blocks that cannot have a matching entry. It never rules out one that has. */
export class IndexFilter {
  readonly #ids: Buffer[];
  readonly #idsAndFacts: Buffer[];
  readonly #bounds: { from: number; to: number };

  constructor(criteria: Criteria) {
    const { id, trace, session, fact = [] } = criteria;
    const facts = fact.flatMap((pair) => {
      const name = INDEXED_FACTS.find((indexed) => pair.startsWith(`${indexed}=`));
      return name ? [pair.slice(name.length + 1)] : [];
    });
    const keysOf = (texts: (string | undefined)[]): Buffer[] =>
      texts.filter((text) => text !== undefined).map((text) => keyOf(cutId(text)));
    this.#ids = keysOf([id?.toLowerCase(), trace?.toLowerCase(), session]);
    this.#idsAndFacts = [...this.#ids, ...keysOf(facts)];
    this.#bounds = boundsOf(criteria);
  }

  hasKeysFor(format: number): boolean {
    return this.#keysFor(format).length > 0;
  }

  allowsTimes({ earliest, latest }: Pick<Extent, 'earliest' | 'latest'>): boolean {
    return (latest ?? Infinity) >= this.#bounds.from && (earliest ?? -Infinity) <= this.#bounds.to;
  }

  /** For the keys of a row, a whole index, or several indexes. */
  allowsKeys(bytes: Buffer, format: number): boolean {
    return this.#keysFor(format).every((key) => bytes.includes(key));
  }

  allowsRow(row: Row, format: number): boolean {
    return row.count > 0 && this.allowsTimes(timeSpanOf(row, format)) && this.allowsKeys(row.keys, format);
  }

  #keysFor(format: number): Buffer[] {
    return indexesFacts(format) ? this.#idsAndFacts : this.#ids;
  }
}
