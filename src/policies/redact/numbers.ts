/** Card numbers, US social security numbers and IBANs. One pass over the digits of a text serves all three. */
import type { Finder } from './finding.js';
import { continuesWord } from './words.js';

/** The spaces and hyphens that people and word processors put between the groups of a number. */
const SPACE_OR_HYPHEN = '[ \u00a0\u2009\u202f\u2010-\u2015\u2212-]';
const GAP = `[.${SPACE_OR_HYPHEN.slice(1)}`;

/** A number that stands alone: it is not the fraction of a decimal, nor a stretch of a longer hex string. */
const alone = (number: string): RegExp =>
  new RegExp(`(?<!\\d[.a-f]|\\d[a-f]{2,6})(?:${number})(?![a-f]{0,6}\\d)`, 'iy');

/** The longest layout first. */
const CARD_LAYOUTS = [
  `\\d{4}(?:${GAP}\\d{4}){3}${GAP}\\d{1,3}`,
  `\\d{13,19}|\\d{4}(?:${GAP}\\d{4}){2}${GAP}\\d{1,4}|\\d{4}${GAP}\\d{6}${GAP}\\d{4,5}`,
].map(alone);
/** The first digits and the lengths that issuers use. That leaves out most times and ids, of which one in ten passes Luhn. */
const ISSUED = new RegExp(
  `^(?:${Object.values({
    Visa: '4\\d{12}(?:\\d{3}){0,2}',
    'Mastercard, Mir': '(?:5[1-5]|2[2-7])\\d{14}',
    'American Express': '3[47]\\d{13}',
    'Diners Club, JCB': '3[0-35689]\\d{12,17}',
    'Discover, UnionPay, Maestro': '(?:5[06-9]|6\\d)\\d{11,17}',
  }).join('|')})$`,
);

const SSN = new RegExp(`(?<!\\d-)\\d{3}(${SPACE_OR_HYPHEN})\\d\\d\\1\\d{4}(?!-?\\d)`, 'y');

/** The countries of the IBAN registry, by the length of their numbers. */
const IBAN_COUNTRIES = {
  15: 'NO',
  16: 'BE',
  18: 'DK FI FK FO GL NL SD',
  19: 'MK SI',
  20: 'AT BA EE KZ LT LU MN XK',
  21: 'CH HR LI LV',
  22: 'BG BH CR DE GB GE IE ME RS VA',
  23: 'AE GI IL IQ OM SO TL',
  24: 'AD CZ ES MD PK RO SA SE SK TN VG',
  25: 'LY PT ST',
  26: 'IS TR',
  27: 'BI DJ FR GR IT MC MR SM',
  28: 'AL AZ BY CY DO GT HN HU LB NI PL SV',
  29: 'BR EG PS QA UA',
  30: 'JO KW MU YE',
  31: 'MT SC',
  32: 'LC',
  33: 'RU',
};
/** For each country, its IBAN as one word or in groups of four. */
const IBANS = new Map(
  Object.entries(IBAN_COUNTRIES).flatMap(([length, countries]) => {
    const groups = `(?:${GAP}[A-Z\\d]{4}){${Math.floor((Number(length) - 5) / 4)}}`;
    const lastGroup = `${GAP}[A-Z\\d]{${((Number(length) - 1) % 4) + 1}}`;
    const iban = new RegExp(
      `[A-Z]{2}\\d\\d(?:[A-Z\\d]{${Number(length) - 4}}|${groups}${lastGroup})(?![A-Z\\d])`,
      'iy',
    );
    return countries.split(' ').map((country) => [country, iban] as const);
  }),
);

/** The first digits of each of the three. Nearly all other numbers of a text fail here, at the engine's own speed. */
const CANDIDATE = new RegExp(
  `\\d\\d(?<!\\d{3})(?:\\d{11}|\\d\\d${GAP}\\d{4}|\\d${GAP}\\d\\d${GAP}\\d|(?<=[A-Za-z]{2}..)(?:[A-Za-z\\d]{11}|${GAP}[A-Za-z\\d]{4}${GAP}))`,
  'g',
);

function passesLuhn(number: string): boolean {
  let sum = 0;
  let isDoubled = false;
  for (let index = number.length - 1; index >= 0; index--) {
    const digit = number.charCodeAt(index) - 48;
    if (digit < 0 || digit > 9) continue;
    const value = isDoubled ? digit * 2 : digit;
    sum += value > 9 ? value - 9 : value;
    isDoubled = !isDoubled;
  }
  return sum % 10 === 0;
}

/** The check of ISO 13616: with its first four characters moved to the end, the number is 1 modulo 97. */
function passesMod97(iban: string): boolean {
  let remainder = 0;
  for (const character of iban.slice(4) + iban.slice(0, 4)) {
    const value = Number.parseInt(character, 36);
    if (!Number.isNaN(value)) remainder = (remainder * (value > 9 ? 100 : 10) + value) % 97;
  }
  return remainder === 1;
}

function matchAt(pattern: RegExp | undefined, text: string, start: number): string | undefined {
  if (!pattern) return undefined;
  pattern.lastIndex = start;
  return pattern.exec(text)?.[0];
}

function cardAt(text: string, start: number): string | undefined {
  for (const layout of CARD_LAYOUTS) {
    const number = matchAt(layout, text, start);
    if (number && passesLuhn(number) && ISSUED.test(number.replace(/\D/g, ''))) return number;
  }
  return undefined;
}

/** Base64 mixes the cases, and ids are hex in lower case. One such string in 97 would pass the check. */
const isSpelledAsIban = (text: string): boolean =>
  text === text.toUpperCase() || (text === text.toLowerCase() && !/^[\da-f]{4}\d*[a-f][\da-f]*$/.test(text));

function ibanAt(text: string, start: number): string | undefined {
  if (start < 0 || continuesWord(text, start, /[A-Za-z\d]/)) return undefined;
  const iban = matchAt(IBANS.get(text.slice(start, start + 2).toUpperCase()), text, start);
  return iban && isSpelledAsIban(iban) && passesMod97(iban) ? iban : undefined;
}

export function numberFinder(kinds: ReadonlySet<string>): Finder {
  return (text, found) => {
    const add = (kind: string, start: number, value: string | undefined): void => {
      if (value && kinds.has(kind)) found.push({ kind, start, end: start + value.length });
    };
    CANDIDATE.lastIndex = 0;
    for (let match = CANDIDATE.exec(text); match; match = CANDIDATE.exec(text)) {
      const { index } = match;
      add('card', index, cardAt(text, index));
      add('ssn', index, matchAt(SSN, text, index));
      add('iban', index - 2, ibanAt(text, index - 2));
      // A number may begin at the next group of this one, as a card that follows a year does.
      CANDIDATE.lastIndex = index + 2;
    }
  };
}

/** Text that ends with a gap after which one of these numbers may go on. */
export const OPEN_NUMBER = new RegExp(`(?:\\d|[A-Z]{2}\\d\\d(?:${GAP}[A-Z\\d]{4}){1,7})${GAP}$`, 'i');
/** How much of the end of a text `OPEN_NUMBER` needs. */
export const OPEN_NUMBER_LENGTH = 40;
