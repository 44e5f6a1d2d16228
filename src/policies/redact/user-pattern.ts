import { InvalidValue } from '../../intercept/host-error.js';
import { ConfigError } from '../../support/config.js';
import { messageOf } from '../../support/errors.js';
import type { Finder } from './finding.js';
import loadRe2 from './load-re2.cjs';

/** A pattern of the user's. It runs on RE2, which never backtracks. */
export interface UserPattern {
  find: Finder;
  /** Where the earliest match begins that reaches the end of the text, or would with more. The length if none does. */
  openFrom(text: string): number;
  /** With `^` or `$`, what it finds depends on where a text is split, so it cannot judge a part of a stream. */
  isAnchored: boolean;
}

/**
 * One search is linear, but a pattern such as `a*b|a` can read to the end of the text for each of many matches. Such a
 * text is denied when it has had this long, which is far more than any other needs.
 */
const BUDGET = { ms: 500, msPerCharacter: 0.005 };

/** The tokens of RE2's syntax. The first group is an assertion, and the second a token that takes one character. */
const TOKEN =
  /(\\[bBAz]|[$^])|\(\?(?:P?<\w+>|[a-zU-]*[:)])|[()|*+?]|\{\d+(?:,\d*)?\}|(\\[xpP]\{[^}]*\}|\\x..|\\[pP].|\\[0-7]{1,3}|\\.|\[(?:\\.|[^\]\\])*\]|.)/gsu;

/** A pattern for every beginning of a match that stands at the end of a text: each character may be the end instead. */
function beginningsOf(source: string): string {
  const lenient = source.replace(TOKEN, (token, assertion, character) => {
    if (assertion) return '(?:)';
    return character ? `(?:${character}|\\z)` : token;
  });
  return `(?:${lenient})\\z`;
}

/** Throws `ConfigError`. */
export function userPattern(kind: string, given: RegExp): UserPattern {
  const { RE2JS } = loadRe2();
  const compile = (source: string): InstanceType<typeof RE2JS> => {
    try {
      return RE2JS.compile(source);
    } catch (error) {
      const hint = 'It runs in linear time on RE2, which has no backreferences, lookaround or counts above 1,000';
      throw new ConfigError(`redact.patterns.${kind}: ${messageOf(error)}. ${hint}`);
    }
  };
  if (given.flags.includes('v')) throw new ConfigError(`redact.patterns.${kind}: RE2 does not have the flag v; use u`);
  const source = RE2JS.translateRegExp(given);
  const whole = compile(source);
  const beginnings = compile(beginningsOf(source));
  return {
    find(text, found) {
      const deadline = performance.now() + BUDGET.ms + BUDGET.msPerCharacter * text.length;
      for (const matcher = whole.matcher(text); matcher.find(); ) {
        if (performance.now() > deadline) throw new InvalidValue(`the pattern ${kind} takes too long on this text`);
        if (matcher.end() > matcher.start()) found.push({ kind, start: matcher.start(), end: matcher.end() });
      }
    },
    openFrom(text) {
      const matcher = beginnings.matcher(text);
      return matcher.find() ? matcher.start() : text.length;
    },
    isAnchored: [...source.matchAll(TOKEN)].some(([, assertion]) => assertion && !/\\[bB]/.test(assertion)),
  };
}
