import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hmacWith } from '../../src/record/hmac.js';

test("it equals Node's HMAC for keys and texts of any length, call after call", () => {
  const texts = fc.array(fc.string({ unit: 'binary', maxLength: 600, size: 'max' }), { maxLength: 4 });
  fc.assert(
    fc.property(fc.string({ minLength: 32, maxLength: 140, size: 'max' }), texts, (key, all) => {
      const hmac = hmacWith(key);
      expect(all.map(hmac)).toEqual(all.map((text) => createHmac('sha256', key).update(text).digest('hex')));
    }),
  );
});
