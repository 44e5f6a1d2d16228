import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { allow, deny, InterceptionBlocked, transform } from '../../src/index.js';
import { allowTools, redact, shadow } from '../../src/policies/index.js';
import { emitterOf, throwing } from '../helpers/emitter.js';
import { PROSE, SECRETS, secretTexts } from '../helpers/secrets.js';
import { eventually } from '../helpers/service.js';
import { cut, STREAMING_WAYS, streamed } from '../helpers/streams.js';

const points = ({ records }) => records.map(({ interception_point }) => interception_point);
const denial = ({ records }) => records.find(({ verdict }) => verdict.decision === 'deny')?.verdict;
/** The same policy, which cannot stream. */
const held = ({ intercept, points }) => ({ intercept, points });

/** As a user would write it: it has `cleanPrefix` alone. */
function hiding(word, verdictFor = (text) => transform('$target', JSON.parse(text.replaceAll(word, '***')))) {
  return {
    points: ['post_model_call'],
    intercept: ({ target }) => (JSON.stringify(target).includes(word) ? verdictFor(JSON.stringify(target)) : allow()),
    cleanPrefix: (text) => (text.includes(word) ? text.indexOf(word) : text.length - word.length + 1),
  };
}

const chunked = (texts, kind) =>
  fc.tuple(texts, fc.infiniteStream(fc.integer({ min: 1, max: 12 }))).map(([text, sizes]) => {
    const chunks = [];
    for (let at = 0; at < text.length; at += chunks.at(-1).text.length)
      chunks.push({ kind, text: text.slice(at, at + sizes.next().value) });
    return chunks;
  });
const spelledArgs = fc
  .tuple(secretTexts, secretTexts, fc.constantFrom(0, 2), fc.boolean())
  .map(([q, note, indent, escapes]) => {
    const spelled = JSON.stringify({ price: 1.5, q, more: [{ note }] }, null, indent).replace('1.5', '1.50');
    return escapes ? spelled.replaceAll('@', '\\u0040').replaceAll('-', '\\u002d') : spelled;
  });
const scripts = fc
  .tuple(
    fc.option(chunked(secretTexts, 'reasoning'), { nil: [] }),
    chunked(secretTexts, 'text'),
    fc.option(chunked(spelledArgs, 'tool-input'), { nil: [] }),
  )
  .map((parts) => parts.flat());

const POLICY_SETS = [
  () => [redact({ patterns: { order: /order \d{3,6}\b/ } })],
  () => [
    redact({ kinds: ['card', 'ssn', 'iban'] }),
    redact({ kinds: ['email', 'api_key'], patterns: { order: /order \d+/ } }),
  ],
  () => [hiding('refund'), redact({ patterns: { order: /order \d+/ } })],
];

describe.each(STREAMING_WAYS)('%s', (way) => {
  const run = async (policies, script, options, signal) => {
    const emitter = emitterOf(policies, options);
    return Object.assign(await streamed(way, emitter, script, signal), { emitter });
  };

  test('however a response is cut, the reader gets what the held response gives, and no part of a secret', async () => {
    const property = fc.asyncProperty(scripts, fc.constantFrom(...POLICY_SETS), async (script, policies) => {
      const [flowing, whole] = [await run(policies(), script), await run(policies().map(held), script)];
      const parsed = ({ got }) => ({ ...got, 'tool-input': JSON.parse(got['tool-input'] || 'null') });
      expect([flowing.error, whole.error]).toEqual([undefined, undefined]);
      expect(parsed(flowing)).toEqual(parsed(whole));
      for (const secret of Object.values(SECRETS).flat()) {
        for (const part of [secret.slice(0, 9), secret.slice(-9)])
          expect(flowing.all + Object.values(flowing.got)).not.toContain(part);
      }
    });
    await fc.assert(property, { numRuns: 40 });
  });

  test('under redact, prose flows within 60 characters, before and after a finding', async () => {
    const [card] = SECRETS.card;
    const { got, arrivals, emitter } = await run([redact()], cut(`${PROSE} ${card} ${PROSE}`));
    expect(got.text).toBe(`${PROSE} [REDACTED:card] ${PROSE}`);
    const gaps = arrivals.map(({ given }, index) => given - (arrivals[index - 1]?.given ?? 0));
    expect(Math.max(...gaps)).toBeLessThan(60);
    expect(points(emitter).slice(3)).toEqual(['post_model_call', 'post_model_call', 'output', 'agent_shutdown']);
  });

  test.each([
    ['redact', redact],
    ['a policy with cleanPrefix alone', () => hiding('x'.repeat(100))],
  ])('under %s, a clean response makes the records that a held one does', async (_, policy) => {
    const script = cut(
      `${PROSE} https://example.com/${'a1'.repeat(90)} 1234 5678 9012 3456 7890 1234 5678 9012 ${PROSE}`,
    );
    const [flowing, whole] = [await run([policy()], script), await run([held(policy())], script)];
    expect([points(flowing.emitter), flowing.got]).toEqual([points(whole.emitter), whole.got]);
    expect([flowing.arrivals.length > 10, whole.arrivals.length]).toEqual([true, 1]);
  });

  test.each([
    ['a policy about tools', () => [allowTools([])], {}],
    ['a shadow that would deny', () => [shadow({ intercept: () => deny() })], {}],
    ['an emitter that only evaluates', () => [{ intercept: () => deny() }], { mode: 'evaluate_only' }],
  ])('under %s, each token passes as it comes', async (_, policies, options) => {
    const script = cut(PROSE);
    const { arrivals } = await run(policies(), script, options);
    expect(arrivals.map(({ text }) => text)).toEqual(script.map(({ text }) => text));
    expect(arrivals[0].given).toBeLessThan(20);
  });

  test.each([
    ['one judge has no cleanPrefix', [redact(), { points: ['output'], intercept: allow }], {}],
    ['a pattern is anchored', [redact({ patterns: { pin: /^\d{4}$/ } })], {}],
    ['an action must wait for its record', [redact()], { durable: true }],
  ])('the response is held whole if %s', async (_, policies, options) => {
    const { arrivals } = await run(policies, cut(PROSE), options);
    expect(arrivals).toEqual([{ kind: 'text', text: PROSE, given: PROSE.length }]);
  });

  test.each(['text', 'reasoning', 'tool-input'])(
    'a deny in the %s withholds the rest, and none of that is kept',
    async (kind) => {
      const text = `${PROSE} ${SECRETS.email[0]} harmless tail ${PROSE}`;
      const script = cut(kind === 'tool-input' ? JSON.stringify({ q: text }) : text, 4, kind);
      const { got, all, error, emitter } = await run([redact({ action: 'deny' })], script);
      expect(got[kind]).toContain(PROSE.slice(0, 50));
      expect(all + got[kind]).not.toMatch(/jane|harmless/);
      expect([error instanceof InterceptionBlocked, denial(emitter).reason]).toEqual([true, 'found:email']);
      await eventually(() => expect(points(emitter).slice(-2)).toEqual(['post_model_call', 'agent_shutdown']));
    },
  );

  test('a deny stops the model', async () => {
    const script = cut(`${SECRETS.email[0]} ${PROSE.repeat(20)}`);
    const scene = await run([redact({ action: 'deny' })], script);
    await new Promise((resolve) => setTimeout(resolve, 100));
    expect(scene.given).toBeLessThan(400);
  });

  test('with cleanPrefix alone, the stream goes on after a finding', async () => {
    const { got, arrivals } = await run([hiding('PASSWORD')], cut(`${PROSE} PASSWORD ${PROSE} ${PROSE}`));
    expect(got.text).toBe(`${PROSE} *** ${PROSE} ${PROSE}`);
    expect(arrivals.find(({ text }) => text.includes('***')).given).toBeLessThan(PROSE.length + 60);
  });

  test('the start of a long secret, which its verdict still allows, is not released', async () => {
    const block = /<key>.*<\/key>/s;
    const policy = {
      points: ['output'],
      intercept: ({ target }) => (block.test(JSON.stringify(target)) ? deny('key') : allow()),
      cleanPrefix: (text) => (text.includes('<') ? text.indexOf('<') : text.length),
    };
    const { got, error } = await run([policy], cut(`Here: <key>${PROSE.repeat(3)}</key> done`));
    expect([got.text, error.message]).toEqual(['Here: ', 'output was denied: key']);
  });

  test('a policy of the output alone gets its findings at that point', async () => {
    const { got, emitter } = await run(
      [redact({ points: ['output'] })],
      cut(`Write to ${SECRETS.email[0]} and ${PROSE}`),
    );
    expect(got.text).toBe(`Write to [REDACTED:email] and ${PROSE}`);
    expect(points(emitter).slice(3, -1)).toEqual(['output', 'post_model_call', 'output']);
  });

  test.each([
    ['text', () => transform('$target.content', 'something else')],
    [
      'tool-input',
      ({ target }) => (target.tool_calls[0] ? transform('$target.tool_calls[0].args.q', 'else') : allow()),
    ],
    ['tool-input', () => transform('$target.tool_calls', [])],
  ])('a late transform of released %s is a deny', async (kind, intercept) => {
    const liar = { points: ['post_model_call'], intercept, cleanPrefix: (text) => text.length - 30 };
    const text = `${PROSE} unreleased`;
    const { all, error, emitter } = await run(
      [liar],
      cut(kind === 'text' ? text : JSON.stringify({ q: text }), 4, kind),
    );
    expect([error instanceof InterceptionBlocked, denial(emitter).reason]).toEqual([
      true,
      'host_error:streaming_unsupported',
    ]);
    expect(all).not.toMatch(/else|unreleased/);
  });

  const broken = new RangeError('a bug that quotes Thank you');
  test.each([
    ['throws', (text) => (text.length < 20 ? text.length : throwing(broken)()), RangeError],
    ['goes back', (text) => (text.length < 20 ? text.length : 3), TypeError],
    ['claims more than there is', (text) => (text.length < 20 ? text.length : 1000), TypeError],
    ['gives no number', (text) => (text.length < 20 ? text.length : Promise.reject(broken)), TypeError],
  ])('a cleanPrefix that %s fails closed', async (_, cleanPrefix, kind) => {
    const told = [];
    const onError = (error, about) => told.push([error, about]);
    const { got, error, emitter } = await run([{ intercept: allow, cleanPrefix }], cut(PROSE), { onError });
    expect([PROSE.slice(0, 16).startsWith(got.text), denial(emitter).reason]).toEqual([
      true,
      'host_error:interceptor_failed',
    ]);
    expect(JSON.stringify(emitter.records)).not.toContain('Thank');
    expect([error.cause instanceof kind, told]).toEqual([
      true,
      [[error.cause, { interceptor: 'i0', point: 'post_model_call' }]],
    ]);
  });

  test('when the provider breaks, what was held back stays so, and the trail says that the stream was incomplete', async () => {
    const { got, all, error, emitter } = await run([redact()], [...cut(`${PROSE} 4111 1111 11`), { kind: 'error' }]);
    expect([PROSE.startsWith(got.text.trim()), error.message]).toEqual([true, 'the provider broke']);
    expect([all.includes('4111 1'), denial(emitter).reason]).toEqual([false, 'host_error:streaming_unsupported']);
    await eventually(() => expect(points(emitter).slice(-2)).toEqual(['post_model_call', 'agent_shutdown']));
  });

  test('a reader who aborts is no failure of the host, and the session ends after its last record', async () => {
    const stop = new AbortController();
    const script = [...cut(PROSE), { kind: 'text', text: 'more', before: () => stop.abort() }];
    const { emitter } = await run([redact()], script, {}, stop.signal);
    await eventually(() =>
      expect(points(emitter).slice(2)).toEqual(['pre_model_call', 'post_model_call', 'agent_shutdown']),
    );
    expect(denial(emitter)).toBeUndefined();
  });

  test('the last word of the reasoning comes before the text', async () => {
    const { arrivals } = await run([redact()], [...cut('Let me think.', 4, 'reasoning'), ...cut(PROSE)]);
    const first = arrivals.slice(
      0,
      arrivals.findIndex(({ kind }) => kind === 'text'),
    );
    expect(first.map(({ text }) => text).join('')).toBe('Let me think.');
  });

  test.each([
    ['Your card is 4111 1111 ', '1111 1111 as you know, and that is all.'],
    ['Write to jane.doe@example.com', 'Next, we wait for her, and that is all.'],
    ['Number 77', '4111111111111111 is the card, and that is all.'],
    ['That was order 4417.', '4111 1111 1111 1111 is the card, and that is all.'],
    ['That is done.', 'Now write to jane.doe@example.com, and that is all.'],
  ])('text in two parts gives what the held response does: %s', async (first, second) => {
    const script = [...cut('Hm.', 4, 'reasoning'), ...cut(first, 4, 'text', 1), ...cut(second, 4, 'text', 2)];
    for (const policies of [[redact()], [redact(), hiding('Bluebird')]]) {
      const [flowing, whole] = [await run(policies, script), await run(policies.map(held), script)];
      expect([flowing.error, flowing.got]).toEqual([undefined, whole.got]);
    }
  });

  test.each([
    ['are no JSON', [], '{"q":"first line\nwrite to jane.doe@example.com now"}'],
    ['are cut off', cut('Write to jane.doe@example.com now.'), '{"q":"some clean words that go on and'],
  ])('tool arguments that %s end the run no differently than when they are held', async (_, text, args) => {
    const script = [...text, ...cut(args, 4, 'tool-input')];
    const [flowing, whole] = [await run([redact()], script), await run([held(redact())], script)];
    expect([denial(flowing.emitter), flowing.got.text]).toEqual([denial(whole.emitter), whole.got.text]);
    expect(flowing.all).not.toContain('jane');
  });
});
