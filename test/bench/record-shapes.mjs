import { seed, workloads } from './measure.mjs';

const remark = (reason, message) => ({ reason, message });

/** Each changes the peers' usual record, in sessions of 40. */
const CHANGES = {
  usual: () => {},
  'tiny sessions': (index) => ({ session_id: `s-${index}`, sequence: 0 }),
  'one endless session': (index) => ({ session_id: 'endless', sequence: index }),
  'long messages': (index) => ({
    verdict: {
      decision: 'deny',
      ...remark('long', `${index} `.repeat(300)),
      warnings: [1, 2, 3].map((n) => remark(`w${n}`, `${n * index}; `.repeat(60))),
    },
  }),
  'non-ASCII': (index, { session_id }) => ({
    session_id: `会話-${session_id}`,
    verdict: { decision: 'deny', ...remark('禁止', `顧客${index}の情報は送れません😀 `.repeat(8)) },
  }),
};

export const SHAPES = Object.keys(CHANGES);

export function* recordsOf(shape, count) {
  let index = 0;
  for (const record of workloads.records(count, seed)) yield { ...record, ...CHANGES[shape](index++, record) };
}
