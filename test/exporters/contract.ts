import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { encodeEntries } from '../../src/formats/avro.js';
import { batchOfEntries } from '../../src/pipeline/delivery/exported-batch.js';
import { open } from '../helpers/pipeline.js';
import { anyFacts, entries, entryOf, range, record, sequences, wildRecords } from '../helpers/records.js';

let sent = 0;

/** Calls the exporter as a delivery does: with the spool's bytes behind the batch. `wrap` stands for a user's wrapper. */
export function send(exporter, given, signal = new AbortController().signal, wrap = (batch) => batch) {
  const position = { spool: `test-${sent++}`, index: 0, count: given.length };
  return exporter.export(wrap(batchOfEntries(encodeEntries(given))), { signal, position });
}

const withoutActor = ({ facts: { actor: _, ...facts }, ...entry }) => ({ ...entry, facts });

/** The ways in which a wrapper may hand on other entries than it got. */
const WRAPPERS = {
  'spreads the batch': (batch) => ({ ...batch, entries: batch.entries.map(withoutActor) }),
  'inherits from the batch': (batch) => Object.create(batch, { entries: { value: batch.entries.map(withoutActor) } }),
  'assigns to the batch': (batch) => Object.assign(batch, { entries: batch.entries.map(withoutActor) }),
  'changes the entries in place': (batch) => {
    for (const { facts } of batch.entries) delete facts.actor;
    return batch;
  },
};

/**
 * What every exporter owes the pipeline. `setUp` gives `{ exporter, received, mend }` for a new destination;
 * with `{ broken: true }` the destination takes nothing until `mend()`.
 */
export function exporterContract(setUp) {
  async function destination(options = {}) {
    const made = await setUp(options);
    onTestFinished(() => made.exporter.close?.());
    return made;
  }

  test('the destination has every entry, exactly, by the time the call resolves', async () => {
    const { exporter, received } = await destination();
    const batch = fc.sample(fc.tuple(wildRecords, anyFacts), 100).map(([given, facts]) => entryOf(given, facts));
    const before = JSON.stringify(batch);
    expect((await send(exporter, batch)) ?? []).toEqual([]);
    const sorted = (all) => all.map((entry) => canonicalize(entry)).sort();
    expect(sorted(await received())).toEqual(sorted(JSON.parse(before)));
  });

  test("a session's order holds within and across batches", async () => {
    const { exporter, received } = await destination();
    for (const from of [0, 1500, 3000]) await send(exporter, entries(1500, from));
    expect(sequences(await received())).toEqual(range(4500));
  });

  test('an entry that comes twice is sent twice, with one id', async () => {
    const { exporter, received } = await destination();
    const [entry] = entries(1);
    await send(exporter, [entry, entry]);
    expect((await received()).map(({ id }) => id)).toEqual([entry.id, entry.id]);
  });

  test('a failure rejects, nothing of it is kept for later, and the next call works', async () => {
    const { exporter, received, mend } = await destination({ broken: true });
    await expect(send(exporter, entries(2))).rejects.toThrow();
    await mend();
    await send(exporter, entries(1, 5));
    expect(sequences(await received())).toEqual([5]);
  });

  test('an aborted call sends nothing', async () => {
    const { exporter, received } = await destination();
    await expect(send(exporter, entries(2), AbortSignal.abort())).rejects.toThrow();
    await send(exporter, entries(1, 5));
    expect(sequences(await received())).toEqual([5]);
  });

  test('what a wrapper has removed does not ship, however it hands the batch on', async () => {
    const { exporter, received } = await destination();
    for (const [sequence, wrap] of Object.values(WRAPPERS).entries())
      await send(exporter, [entryOf(record({ sequence }), { actor: 'u-1', tool: 'lookup' })], undefined, wrap);
    expect((await received()).map(({ facts }) => facts)).toEqual(Object.keys(WRAPPERS).map(() => ({ tool: 'lookup' })));
  });

  test('behind a pipeline, a wrapper that splits each batch loses nothing', async () => {
    const { exporter, received } = await destination();
    const splitting = {
      id: exporter.id,
      open: (host) => exporter.open?.(host),
      async export(batch, context) {
        for (const entry of batch.entries) await exporter.export({ ...batch, entries: [entry] }, context);
      },
    };
    const { audit } = await open({ exporters: [splitting] });
    for (const sequence of range(3)) audit.sink(record({ sequence }));
    await audit.flush({ timeoutMs: 30_000 });
    expect(sequences(await received())).toEqual(range(3));
  });

  test('behind a pipeline, an outage loses nothing, and closing twice is safe', async () => {
    const { exporter, received, mend } = await destination({ broken: true });
    const { audit } = await open({ exporters: [exporter] });
    for (const sequence of range(20)) audit.sink(record({ sequence }));
    await expect.poll(() => audit.stats().exporters[exporter.id].failing, { timeout: 20_000 }).toBe(true);
    await mend();
    expect((await audit.shutdown({ timeoutMs: 30_000 })).remaining).toBe(0);
    await exporter.close?.();
    expect(sequences(await received())).toEqual(range(20));
  });
}
