import { hash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isIncluded, LeafRange, leafHash, pathOf, rootOf, toBase64 } from '../../src/archive/format/merkle.js';
import { endOf } from '../../src/archive/format/period.js';
import { range } from '../helpers/records.js';

/** The definition in RFC 9162. */
function treeHash(leaves) {
  const sha = (...parts) => hash('sha256', Buffer.concat(parts), 'buffer');
  if (leaves.length === 1) return sha(Buffer.from([0]), leaves[0]);
  const split = 2 ** Math.ceil(Math.log2(leaves.length) - 1);
  return sha(Buffer.from([1]), treeHash(leaves.slice(0, split)), treeHash(leaves.slice(split)));
}

test("segments of any sizes give the definition's root, and a proof holds for its own leaf alone", () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }), fc.nat(), (counts, pick) => {
      const [tree, leaves] = [new LeafRange(), []];
      for (const count of counts) {
        const part = new LeafRange(tree.end);
        for (const number of range(count, tree.end))
          part.add(leafHash(leaves[leaves.push(Buffer.from(`${number}`)) - 1]));
        tree.addCover({ count, subtrees: part.hashes.map(toBase64) });
      }
      const [root, index] = [rootOf(tree.hashes), pick % leaves.length];
      expect(root).toBe(treeHash(leaves).toString('latin1'));
      const proof = pathOf(index, leaves.length).map((ends) => treeHash(leaves.slice(...ends)).toString('latin1'));
      const holdsAt = (place) => isIncluded(leafHash(leaves[index]), place, proof, leaves.length, root);
      expect([holdsAt(index), holdsAt(index + 1)]).toEqual([true, false]);
    }),
  );
});

test.each([
  ['6mo', '2027-01-15', '2027-07-15'],
  ['6mo', '2026-08-31', '2027-03-03'],
  ['1y', '2027-03-01', '2028-03-01'],
  ['30d', '2027-02-01', '2027-03-03'],
])('%s from %s ends on %s', (period, from, to) => expect(endOf(period, Date.parse(from))).toBe(Date.parse(to)));
