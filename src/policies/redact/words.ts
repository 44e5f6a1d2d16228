/** E-mail addresses and API keys, which never hold a space. */
import type { Finder } from './finding.js';

/** Latin, Greek and Cyrillic. Scripts that put no space between words are left out, or a whole sentence would be masked. */
const LETTERS = 'A-Za-z\u00c0-\u052f';
const LOCAL_CHARACTER = new RegExp(`[${LETTERS}\\d._%+'-]`);
const DOMAIN = new RegExp(`(?:[${LETTERS}\\d-]{1,63}\\.){1,8}(?:xn--[a-z\\d-]{2,59}|[${LETTERS}]{2,63})`, 'y');

/** Every character that an address, a key or a number with no space can hold, or that decides where one ends. */
export const WORD_CHARACTER = new RegExp(`[${LETTERS}\\d._%+'@\\\\-]`);

/** Tools often give JSON as text, where the `n` of a `\n` belongs to no word. */
const isEscapeLetter = (text: string, index: number): boolean =>
  text[index - 1] === '\\' && 'nrt'.includes(text[index] as string);

export const findEmails: Finder = (text, found) => {
  for (let at = text.indexOf('@'); at >= 0; at = text.indexOf('@', at + 1)) {
    DOMAIN.lastIndex = at + 1;
    if (!DOMAIN.test(text)) continue;
    let start = at;
    while (start > 0 && LOCAL_CHARACTER.test(text[start - 1] as string)) start--;
    if (start < at - 1 && isEscapeLetter(text, start)) start++;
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
    Google: 'AIza[\\w-]{35,}',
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
    const isWithinWord = /[\w-]/.test(text[start - 1] ?? '') && !isEscapeLetter(text, start - 1);
    if (!isWithinWord) found.push({ kind: 'api_key', start, end: API_KEY.lastIndex });
  }
};
