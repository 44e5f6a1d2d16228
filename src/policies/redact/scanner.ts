import type { Finder, Finding } from './finding.js';
import { numberFinder, OPEN_NUMBER, OPEN_NUMBER_LENGTH } from './numbers.js';
import type { UserPattern } from './user-pattern.js';
import { findApiKeys, findEmails, WORD_CHARACTER } from './words.js';

export const KINDS = ['card', 'email', 'ssn', 'iban', 'api_key'] as const;
export type Kind = (typeof KINDS)[number];

/** That of `a@b.cd`. */
const SHORTEST_BUILT_IN = 6;
/** How often the search for a split steps back over a user's pattern. Without a bound, hostile text would be quadratic. */
const MOST_STEPS_BACK = 8;

/** The last place up to `end` that is within no word, and within no number that is written in groups. */
function breakBefore(text: string, end: number): number {
  let index = end;
  for (;;) {
    while (index > 0 && WORD_CHARACTER.test(text[index - 1] as string)) index--;
    if (!OPEN_NUMBER.test(text.slice(Math.max(0, index - OPEN_NUMBER_LENGTH), index))) return index;
    index--;
  }
}

/** Finds sensitive values in one text. */
export class Scanner {
  readonly #builtIn: Finder[] = [];

  constructor(
    kinds: ReadonlySet<Kind>,
    private readonly patterns: readonly UserPattern[],
  ) {
    if (kinds.has('card') || kinds.has('ssn') || kinds.has('iban')) this.#builtIn.push(numberFinder(kinds));
    if (kinds.has('email')) this.#builtIn.push(findEmails);
    if (kinds.has('api_key')) this.#builtIn.push(findApiKeys);
  }

  /** In the order of their starts, the longer first. They may overlap. */
  find(text: string): Finding[] {
    const found: Finding[] = [];
    if (text.length >= SHORTEST_BUILT_IN) for (const finder of this.#builtIn) finder(text, found);
    for (const pattern of this.patterns) pattern.find(text, found);
    return found.length > 1 ? found.sort((a, b) => a.start - b.start || b.end - a.end) : found;
  }

  /** The last place that no finding can span, whatever follows. What is found on one side does not depend on the other. */
  lastSplit(text: string): number {
    let split = breakBefore(text, text.length);
    for (let step = 0; step < MOST_STEPS_BACK; step++) {
      const head = text.slice(0, split);
      const open = this.patterns.reduce((earliest, pattern) => Math.min(earliest, pattern.openFrom(head)), split);
      if (open === split) return split;
      split = breakBefore(text, open);
    }
    return 0;
  }
}
