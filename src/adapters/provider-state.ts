/**
 * Providers attach state to what a model says, and get it back with the next request. After a transform, state that
 * stands for the old content must go, or the provider would go on from the original. All other state must stay, since
 * providers refuse a request that lacks it.
 */
import { isObject } from '../record/json.js';

/** Members that name a stored copy of a response, or that spell it in pieces too small to be recognised. */
const COPIES = new Set(['responseId', 'logprobs']);

/** Shorter words occur by chance in signatures. */
const WORD = /[\p{L}\p{N}_]{4,}/gu;

function addWords(value: unknown, words: Set<string>): Set<string> {
  if (typeof value === 'string' || typeof value === 'number') {
    const text = String(value).replace(/\\[nrt]/g, ' ');
    for (const word of text.match(WORD) ?? []) words.add(word);
    if (text !== '') words.add(text);
  } else if (typeof value === 'object' && value !== null && !ArrayBuffer.isView(value)) {
    for (const member of Object.values(value)) addWords(member, words);
  }
  return words;
}

/** The words that a transform has taken out of some content. */
export class Removal {
  readonly #words: Set<string>;

  constructor(before: unknown, after: unknown) {
    this.#words = addWords(before, new Set());
    for (const word of addWords(after, new Set())) this.#words.delete(word);
  }

  /** The members of a provider's state that neither repeat what was removed, nor are named as `stale`. */
  filter(state: object | undefined, stale: readonly string[] = []): Record<string, unknown> {
    const isKept = ([name, value]: [string, unknown]): boolean =>
      !COPIES.has(name) && !stale.includes(name) && !this.#isRepeatedIn(value);
    return Object.fromEntries(Object.entries(isObject(state) ? state : {}).filter(isKept));
  }

  #isRepeatedIn(value: unknown): boolean {
    return typeof value !== 'number' && [...addWords(value, new Set())].some((word) => this.#words.has(word));
  }
}

/** One item of a response as the model gave it. */
export interface StoredItem {
  /** The id under which the provider has stored it. */
  reference: string | undefined;
  isReasoning: boolean;
  /** A transform has changed or removed it. */
  isChanged: boolean;
}

/**
 * The references that may not be sent back: those of changed items, and those that depend on them. OpenAI takes a stored
 * reasoning item only with the item that followed it, and the items that followed it only with the reasoning.
 */
export function staleReferences(items: readonly StoredItem[]): Set<string | undefined> {
  const stale = new Set(items.filter(({ isChanged }) => isChanged).map(({ reference }) => reference));
  stale.delete(undefined);
  let isNextStale = false;
  for (const { reference, isReasoning, isChanged } of items.toReversed()) {
    if (isReasoning && isNextStale && reference !== undefined) stale.add(reference);
    isNextStale = isChanged || stale.has(reference);
  }
  let isReasoningStale = false;
  for (const { reference, isReasoning } of items) {
    if (isReasoning) isReasoningStale = stale.has(reference);
    else if (isReasoningStale && reference !== undefined) stale.add(reference);
  }
  return stale;
}
