import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { decodeEntries } from '../../src/formats/avro.js';
import { project } from '../helpers/docs.js';
import { toLines } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { cli } from '../helpers/processes.js';
import { range, record, sequences } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';

const HOUR_MS = 3_600_000;
const emit = (audit, count, from = 0) => range(count, from).map((sequence) => audit.sink(record({ sequence })));
const sizes = ({ positions }) => positions.map(({ count }) => count);

describe.each([
  ['on a disk', {}],
  ['in memory', { directory: false }],
])('an exporter with batchAgeMs, %s,', (_, storage) => {
  test('gets what came within that age as one batch', async () => {
    const out = collector('out', { batchAgeMs: 1500 });
    const { audit } = await open({ exporters: [out], ...storage });
    for (const sequence of range(3)) await sleep(40, emit(audit, 1, sequence));
    await eventually(() => expect(sizes(out)).toEqual([3]));
  });

  test('gets a full batch at once, and the rest at a flush', async () => {
    const out = collector('out', { batchAgeMs: HOUR_MS, batchBytes: 10_000 });
    const { audit } = await open({ exporters: [out], ...storage });
    emit(audit, 10);
    await sleep(60);
    expect(out.calls).toBe(0);
    emit(audit, 60, 10);
    await eventually(() => expect(out.calls).toBe(1));
    await sleep(60);
    expect(audit.stats().exporters.out.backlog).toBeGreaterThan(0);
    await audit.flush();
    expect([sequences(out.entries), out.calls]).toEqual([range(70), 2]);
  });

  test('does not wait at the cap, and gets batches larger than a segment', async () => {
    const out = collector('out', { batchAgeMs: HOUR_MS, batchBytes: 1e9 });
    const { audit } = await open({ exporters: [out], spool: { maxBytes: 40_000 }, ...storage });
    emit(audit, 250);
    await eventually(() => expect([audit.stats().waiting, sizes(out)[0] > 100]).toEqual([0, true]));
  });
});

test('ship does not wait for the age of a batch', async () => {
  const { cwd, write } = project();
  const exporter = `{ id, batchAgeMs: ${HOUR_MS}, batchBytes: 1e9, export: async ({ entries }) => console.log(entries.length) }`;
  write(
    'slow.mjs',
    `import { z } from 'zod'; export const factory = { schema: z.object({}), create: (_, id) => (${exporter}) };`,
  );
  write(
    'config.yaml',
    JSON.stringify({
      exporters: { slow: { module: './slow.mjs' } },
      service: { pipelines: { a: { exporters: ['slow'] } } },
    }),
  );
  const input = toLines(range(21_000).map((sequence) => record({ sequence })));
  expect(await cli(['ship', '-', '--config', 'config.yaml'], { cwd, input })).toMatchObject({
    status: 0,
    stdout: '21000\n',
  });
});

test('the start waits for an asynchronous open; one that rejects stops it, and closes those before it', async () => {
  const slow = collector('slow', {
    down: true,
    close: vi.fn(),
    open: () => sleep(50).then(() => Object.assign(slow, { down: false })),
  });
  const { audit } = await open({ exporters: [slow] });
  expect(slow.down).toBe(false);
  await audit.shutdown();
  const failing = collector('failing', { open: () => Promise.reject(new Error('no such bucket')) });
  await expect(open({ exporters: [slow, failing] })).rejects.toThrow('no such bucket');
  expect(slow.close).toHaveBeenCalledTimes(2);
});

test("a batch's avro is always its entries, and changing it reaches no other exporter", async () => {
  const seen = [];
  const reading = {
    id: 'avro',
    async export(batch) {
      seen.push(sequences(decodeEntries({ bytes: batch.avro })));
      batch.avro.fill(0);
      batch.entries = batch.entries.slice(1);
      seen.push(sequences(decodeEntries({ bytes: batch.avro })), { ...batch }.avro);
    },
  };
  const other = collector();
  const { audit } = await open({ directory: false, exporters: [reading, other] });
  emit(audit, 2);
  await audit.flush();
  expect([seen, sequences(other.entries)]).toEqual([
    [[0, 1], [1], undefined],
    [0, 1],
  ]);
});
