import { createCipheriv } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { InterceptionBlocked } from '../../src/index.js';
import { redact } from '../../src/policies/index.js';
import { builder, emitterOf, toolCall } from '../helpers/emitter.js';
import { PROSE, SECRETS, secretTexts } from '../helpers/secrets.js';

function masked(content, policy = redact()) {
  return policy.intercept(builder().output(content)).transform?.value.content ?? content;
}

describe.each(Object.entries(SECRETS))('%s', (kind, values) => {
  test.each(values)('%s is masked wherever it stands', (value) => {
    for (const around of [
      '#',
      'It is #.',
      '(#)',
      "'#'",
      'key=#&next',
      '{"a":"line\\n#\\tmore"}',
      '请用#谢谢',
      '2024, #, 12',
    ])
      expect(masked(around.replace('#', value))).toBe(around.replace('#', `[REDACTED:${kind}]`));
  });
});

test.each([
  ['4111 1111 1111 1111 123', '[REDACTED:card] 123'],
  ['in 2024 4111 1111 1111 1111', 'in 2024 [REDACTED:card]'],
  ['4111\u20111111\u20111111\u20111111, 078\u00a005\u00a01120', '[REDACTED:card], [REDACTED:ssn]'],
  [`_${SECRETS.api_key[2]}_ Bearer%20${SECRETS.api_key[0]}`, '_[REDACTED:api_key]_ Bearer%20[REDACTED:api_key]'],
  [`\x1b[32m${SECRETS.api_key[0]}`, '\x1b[32m[REDACTED:api_key]'],
  ['jane\\_doe@example.com', '[REDACTED:email]'],
  ['{"to":"jos\\u00e9@example.com","card": 4111111111111111}', '{"to":"[REDACTED:email]","card": "[REDACTED:card]"}'],
  ['card4111111111111111', 'card[REDACTED:card]'],
  ['4111\u00a01111\u00a01111\u00a01111', '[REDACTED:card]'],
  ['4111111111111111 5555555555554444', '[REDACTED:card] [REDACTED:card]'],
  ['4111111111111111,5555555555554444', '[REDACTED:card],[REDACTED:card]'],
  ['078-05-1120/219-09-9999', '[REDACTED:ssn]/[REDACTED:ssn]'],
  ['4111111111111111@example.com', '[REDACTED:email]'],
  ['BE68 5390 0754 7034 with more', '[REDACTED:iban] with more'],
])('%s becomes %s', (text, expected) => expect(masked(text)).toBe(expected));

test.each([
  PROSE,
  '4111 1111 1111 1112 fails the check',
  'DE89 3704 0044 0532 0130 01 fails the check',
  'at 1798880000003 or 20270104182627',
  '0.4111111111111111',
  '0ae2235cad46e3d7318d5670 ae2235cad46e3d7318d5670',
  'commit 9fc4111111111111111ab07',
  '550e8400-e29b-41d4-a716-446655440000',
  'call 555-123-4567 on 2027-01-04',
  'react@18.2.0 and @jane and a@b',
  'the task-0123456789abcdefghijk and sk-learn-is-a-library-for-python',
])('%s is left alone', (text) => expect(masked(text)).toBe(text));

test('it masks at any depth, in keys and in numbers, and the record has only the kinds', async () => {
  const [email, other] = SECRETS.email;
  const args = { customers: [{ [email]: { cards: [[4111111111111111]] }, [other]: 2 }], total: 4111, ok: null };
  const given = structuredClone(args);
  const { target, record } = await emitterOf([redact()]).emit(toolCall(given));
  expect(target).toEqual({
    customers: [{ '[REDACTED:email]': { cards: [['[REDACTED:card]']] }, '[REDACTED:email] 2': 2 }],
    total: 4111,
    ok: null,
  });
  expect(record.verdict).toEqual({
    decision: 'transform',
    reason: 'redacted:card,email',
    transform: { path: '$target' },
  });
  expect([given, /customers|jane|4111111/.test(JSON.stringify(record))]).toEqual([args, false]);
});

test('it can deny, look for some kinds only, and judge some points only', async () => {
  const emitter = emitterOf([redact({ action: 'deny', kinds: ['ssn'], points: ['pre_tool_call'] })]);
  await emitter.emit(toolCall({ to: SECRETS.email[0] }));
  await emitter.emit(builder().input(SECRETS.ssn[0]));
  await expect(emitter.emit(toolCall({ to: SECRETS.ssn[0] }))).rejects.toThrow(InterceptionBlocked);
  expect(emitter.records.at(-1).verdict).toEqual({ decision: 'deny', reason: 'found:ssn' });
});

const withBooking = redact({ patterns: { booking: /\b[A-Z0-9]{8}\b/ } });

test('photos pass whole, also under a short pattern', () => {
  const noise = createCipheriv('aes-256-ctr', Buffer.alloc(32), Buffer.alloc(16));
  for (let count = 0; count < 20; count++) {
    const photo = `data:image/png;base64,${noise.update(Buffer.alloc(2e6)).toString('base64')}`;
    expect(withBooking.intercept(builder().input(photo)).decision).toBe('allow');
  }
});

test('a masked text is masked no further', () => {
  const twice = (text) => masked(masked(text, withBooking), withBooking);
  fc.assert(fc.property(secretTexts, (text) => void expect(twice(text)).toBe(masked(text, withBooking))));
});

const PATTERNS = [
  /ord \d{2,4}\b/,
  /\ba[b ]+1/i,
  /(?:ab|a )+\./,
  /(?<n>[^a\s]{2}) ?é/u,
  /1.*?b/,
  /b\s\S\s/,
  /[\]a-b]{3}|\.\./,
];
const jumbles = fc.string({
  unit: fc.constantFrom('a', 'b', 'A', ' ', ' ', '1', '.', '\n', 'ord ', 'é', ']', '😀'),
  maxLength: 40,
});

test("a user's pattern finds what JavaScript's own engine finds", () => {
  for (const pattern of PATTERNS.filter((it) => !it.source.includes('\\S'))) {
    const policy = redact({ kinds: [], patterns: { own: pattern } });
    const native = (text) => text.replace(new RegExp(pattern, `${pattern.flags}g`), '[REDACTED:own]');
    fc.assert(fc.property(jumbles, (text) => void expect(masked(text, policy)).toBe(native(text))));
  }
});

test('what it calls settled can be masked by itself, and what it calls clean stays, whatever follows', () => {
  const bits = fc.constantFrom(
    '4111',
    '1111',
    ' ',
    ' ',
    '-',
    '.',
    '@',
    'ab',
    'example.com',
    'GB82',
    'WEST',
    '1234 5698 7654 32',
    '078-05-',
    '\\n',
    'sk-',
    '"',
    ':',
    '4111111111111111',
    '[REDACTED:',
    'card]',
    '\u2011',
    '_',
    '0',
    'f',
  );
  const texts = fc.oneof(secretTexts, jumbles, fc.string({ unit: bits, maxLength: 25 }));
  const policies = [redact(), withBooking, ...PATTERNS.map((own) => redact({ patterns: { own } }))];
  const property = fc.property(fc.constantFrom(...policies), texts, (policy, text) => {
    const whole = masked(text, policy);
    for (let length = 0; length <= text.length; length++) {
      const head = text.slice(0, length);
      if (!head.isWellFormed()) continue;
      const split = policy.settledPrefix(head);
      expect(masked(text.slice(0, split), policy) + masked(text.slice(split), policy)).toBe(whole);
      expect(whole.startsWith(text.slice(0, policy.cleanPrefix(head)))).toBe(true);
    }
  });
  fc.assert(property, { numRuns: 400 });
});

test('a pattern that would backtrack without bound gives its answer', () => {
  const policy = redact({ patterns: { evil: /(a+)+b/ } });
  const text = `${'a'.repeat(50_000)} aab`;
  expect(masked(text, policy)).toBe(`${'a'.repeat(50_000)} [REDACTED:evil]`);
});

test('a text that makes a pattern read it again for every match is denied', async () => {
  const emitter = emitterOf([redact({ patterns: { slow: /a*b|a/ } })]);
  const { verdict } = await emitter.emitUnchecked(builder().input('a'.repeat(100_000)));
  expect(verdict).toMatchObject({ decision: 'deny', message: 'the pattern slow takes too long on this text' });
});

test.each([
  [{ patterns: { twice: /(a)\1/ } }, /redact.patterns.twice: .*backreferences/],
  [{ patterns: { ahead: /a(?=b)/ } }, /redact.patterns.ahead: .*lookaround/],
  [{ patterns: { text: 'a+' } }, /redact.patterns.text: must be a regular expression/],
  [{ patterns: [/a/] }, /give each pattern a name/],
  [{ kinds: ['phone'] }, /redact.kinds.0/],
  [{ kinds: [] }, /give a kind or a pattern/],
  [{ mode: 'deny' }, /unknown key "mode"/],
])('%o is refused when the policy is made', (options, message) => expect(() => redact(options)).toThrow(message));
