/** E-mail addresses and API keys, which never hold a space. */
import type { Finder } from './finding.js';

/** Latin, Greek and Cyrillic. Scripts that put no space between words are left out, or a whole sentence would be masked. */
const LETTERS = 'A-Za-z\u00c0-\u052f';
const LOCAL_CHARACTER = new RegExp(`[${LETTERS}\\d._%+'-]`);
const DOMAIN = new RegExp(`(?:[${LETTERS}\\d-]{1,63}\\.){1,8}(?:xn--[a-z\\d-]{2,59}|[${LETTERS}]{2,63})`, 'y');

/** Every character that an address, a key or a number with no space can hold, or that decides where one ends. */
export const WORD_CHARACTER = new RegExp(`[${LETTERS}\\d._%+'@\\\\-]`);

/** What stands before a word and looks like its start: `\n` in JSON text, `%20`, a terminal's colour, Markdown's emphasis. */
const NO_PART_OF_WORD = /(?:\\[nrt]|%[\dA-Fa-f]{2}|(?:^|[^\w-])(?:\d{1,2}m|_{1,2}))$/;

/** Whether the text at `start` goes on from a word of such characters. */
export function continuesWord(text: string, start: number, character: RegExp): boolean {
  return character.test(text[start - 1] ?? '') && !NO_PART_OF_WORD.test(text.slice(Math.max(0, start - 5), start));
}

/** JSON text may spell a letter as `\u00e9`, and Markdown an underscore as `\_`. */
const isInLocalPart = (text: string, index: number): boolean =>
  text[index] === '\\'
    ? /^(?:_|u[\da-fA-F]{4})/.test(text.slice(index + 1, index + 6))
    : LOCAL_CHARACTER.test(text[index] as string);

export const findEmails: Finder = (text, found) => {
  for (let at = text.indexOf('@'); at >= 0; at = text.indexOf('@', at + 1)) {
    DOMAIN.lastIndex = at + 1;
    if (!DOMAIN.test(text)) continue;
    let start = at;
    while (start > 0 && isInLocalPart(text, start - 1)) start--;
    if (start < at - 1 && text[start - 1] === '\\' && 'nrt'.includes(text[start] as string)) start++;
    // A quotation mark or an ellipsis may stand before the address.
    while (text[start] === "'" || text[start] === '.') start++;
    if (start < at) found.push({ kind: 'email', start, end: DOMAIN.lastIndex });
  }
};

const API_KEY = new RegExp(
  Object.values({
    'OpenAI, Anthropic, OpenRouter':
      'sk-(?:(?:proj|svcacct|admin|ant|or)-[\\w-]{20,}|[\\w-]{0,16}[A-Za-z\\d]{16}[\\w-]*)',
    Stripe: '[sr]k_(?:live|test)_\\w{16,}|whsec_\\w{24,}',
    AWS: 'A[KS]IA[A-Z\\d]{16,}',
    Google: 'AIza(?:Sy[\\w-]{33,}|[\\w-]{35}(?![\\w+/-]))',
    GitHub: 'gh[pousr]_\\w{30,}|github_pat_\\w{22,}',
    GitLab: 'glpat-[\\w-]{20,}',
    Slack: 'xox[abeprs]-[\\w-]{10,}',
    'Hugging Face': 'hf_[A-Za-z\\d]{30,}',
    npm: 'npm_[A-Za-z\\d]{36,}',
  }).join('|'),
  'g',
);

export const findApiKeys: Finder = (text, found) => {
  API_KEY.lastIndex = 0;
  for (let match = API_KEY.exec(text); match; match = API_KEY.exec(text)) {
    const start = match.index;
    // Within a word, as in `task-…` or in base64, such a prefix is chance.
    if (!continuesWord(text, start, /[\w-]/)) found.push({ kind: 'api_key', start, end: API_KEY.lastIndex });
  }
};
