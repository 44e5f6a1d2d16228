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

const MASK = /\[REDACTED:[A-Za-z][\w-]*\]/g;
/** Text that ends within a mask, or between a JSON key and its value. What follows must be read with it. */
const OPEN_SYNTAX = /(?:\[(?:REDACTED:)?|"(?:: ?)?)$/;

/** An image, a file or a signature. A short pattern would match in it by chance, and the mask would destroy it. */
function isBase64(text: string): boolean {
  const start = text.length >= 256 ? text.slice(0, 256).replace(/^data:[^,]*,/, '') : '';
  const isMixed = /[a-z]/.test(start) && /[A-Z]/.test(start) && /\d/.test(start);
  return isMixed && !/[^\w+/=-]/.test(start) && !/[^\w+/=-]/.test(text.slice(256));
}

/** Those findings that lie within no mask of an earlier point. Both lists are in the order of the text. */
function outsideMasks(text: string, findings: Finding[]): Finding[] {
  if (findings.length === 0 || !text.includes('[REDACTED:')) return findings;
  const masks = [...text.matchAll(MASK)].map(({ index, 0: mask }) => ({ start: index, end: index + mask.length }));
  let next = 0;
  return findings.filter(({ start, end }) => {
    while ((masks[next]?.end ?? Infinity) <= start) next++;
    const mask = masks[next];
    return !mask || start < mask.start || end > mask.end;
  });
}

/** The last place up to `end` that is within no word, and within no number that is written in groups. */
function breakBefore(text: string, end: number): number {
  let index = end;
  for (;;) {
    while (index > 0 && WORD_CHARACTER.test(text[index - 1] as string)) index--;
    const before = text.slice(Math.max(0, index - OPEN_NUMBER_LENGTH), index);
    if (!OPEN_NUMBER.test(before) && !OPEN_SYNTAX.test(before)) return index;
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
    if (this.patterns.length > 0 && !isBase64(text)) {
      for (const pattern of this.patterns) {
        const matches: Finding[] = [];
        pattern.find(text, matches);
        for (const match of outsideMasks(text, matches)) found.push(match);
      }
    }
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
