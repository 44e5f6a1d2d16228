import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonView } from '../../src/adapters/json-view.js';
import { cloneJson } from '../../src/record/json.js';

const read = (value) => new JsonView(value).readTarget(value);

function after(value, change) {
  const view = new JsonView(value);
  return view.restore(change(cloneJson(view.readTarget(value))));
}
const ordinary = fc.anything({
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withTypedArray: true,
  withNullPrototype: true,
  withSparseArray: true,
});

test('any ordinary value maps to JSON, and comes back itself if nothing changed it', () => {
  fc.assert(fc.property(ordinary, (value) => void expect(after(value, (same) => same)).toBe(value)));
});

test('what comes back from a transform maps to what the transform left, and nothing of the old value', () => {
  fc.assert(
    fc.property(ordinary, fc.jsonValue().map(read), (value, target) => {
      expect(read(after(value, () => target))).toEqual(target);
    }),
    { numRuns: 2000 },
  );
});

test('a changed value keeps its type where it fits, and a moved one wherever it lands', () => {
  const [link, scan] = [new URL('https://example.com/'), Buffer.from('scan')];
  const value = { on: new Date(0), off: new Date(0), files: ['x', link, scan], tags: new Set(['a']), n: 1n };
  const change = ({ files }) => ({
    on: '2027-01-02T00:00:00.000Z',
    off: '[hidden]',
    files: files.slice(1),
    tags: ['b'],
    n: '2',
  });
  expect(after(value, change)).toEqual({
    on: new Date('2027-01-02'),
    off: '[hidden]',
    files: [link, scan],
    tags: new Set(['b']),
    n: 2n,
  });
});

test('an instance that a transform changed cannot bring back what was removed', () => {
  class Card {
    #number = '4111';
    toJSON = () => ({ number: this.#number });
  }
  expect(JSON.stringify(after(new Card(), () => ({ number: '****' })))).toBe('{"number":"****"}');
});

const doubling = Array.from({ length: 40 }).reduce((half) => [half, half], []);

test.each([
  [Promise.resolve()],
  [new Blob(['x'])],
  [[() => {}]],
  [doubling],
  [
    {
      toJSON() {
        return this;
      },
    },
  ],
])('what hides its content or has no end is unreadable (%#)', (value) => {
  expect(() => read({ value })).toThrow(/hides its content|is not JSON|cycle/);
});
