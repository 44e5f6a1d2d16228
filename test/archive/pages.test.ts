import { expect, test } from 'vitest';
import { checkBundle } from '../../src/archive/bundle/check.js';
import { makeBundle } from '../../src/archive/bundle/make.js';
import { loadArchive } from '../../src/archive/reader/load.js';
import { DEFAULT_POLICY } from '../../src/archive/state/state.js';
import { verifyArchive } from '../../src/archive/verify/verify.js';
import { Appender } from '../../src/archive/writer/appender.js';
import { copyArchive } from '../../src/archive/writer/copy.js';
import { digest } from '../../src/archive/writer/digest.js';
import { createArchive, LedgerWriter } from '../../src/archive/writer/ledger-writer.js';
import { deleteDue } from '../../src/archive/writer/retention.js';
import { needsSummary, summarize } from '../../src/archive/writer/summarize.js';
import { encodeEntries } from '../../src/formats/avro.js';
import { entriesOf, session, sessionsOf, site } from '../helpers/archive.js';

/** A store in memory, since thousands of durable commits would take a minute. It counts what is read. */
function memoryStore() {
  const folders = new Map();
  const folderOf = (name) => {
    const key = name.slice(0, 'ledger/000000'.length);
    return folders.get(key) ?? folders.set(key, new Map()).get(key);
  };
  return {
    location: 'memory',
    concurrency: 4,
    reads: 0,
    async get(name, { range = [] } = {}) {
      this.reads++;
      const bytes = folderOf(name).get(name);
      return bytes && { bytes: Buffer.from(bytes.subarray(...range)), size: bytes.length };
    },
    async *list(prefix, after = '') {
      const near = [...folders].filter(
        ([key]) => (key.startsWith(prefix) || prefix.startsWith(key)) && key >= after.slice(0, key.length),
      );
      const names = near.flatMap(([, files]) =>
        [...files.keys()].filter((name) => name.startsWith(prefix) && name > after),
      );
      for (const name of names.sort()) yield { name, versions: [{}] };
    },
    put: async (name, bytes) => void folderOf(name).set(name, bytes),
    create: async (name, bytes) => !folderOf(name).has(name) && Boolean(folderOf(name).set(name, bytes)),
    remove: async (name) => folderOf(name).delete(name) || true,
    exclusively: (work) => work(),
    now: async () => Date.now(),
  };
}

test('with pages of pages, a reader opens it in few reads, and queries, proofs, retention and a copy are right', async () => {
  const { key } = site();
  const store = memoryStore();
  const writer = new LedgerWriter(await createArchive(store, key, { ...DEFAULT_POLICY, minimum: '0s' }), [key]);
  const appender = new Appender(writer, {}, async (request) => digest(structuredClone(request)));
  for (let turn = 0; writer.archive.state.notes < 64 * 64 + 100; turn++) {
    if (turn % 50 > 0) await writer.change(() => writer.record({ type: 'tick' }));
    else await appender.append(encodeEntries(session(`s-${turn}`, 3)), { spool: `${turn}`, index: 0 }, []);
    if (needsSummary(writer.archive)) await summarize(writer);
  }
  await writer.change(() => writer.record({ type: 'hold', scope: { session: 's-1000' }, reason: '' }));
  await deleteDue(writer, '0s', () => {});
  await appender.append(encodeEntries(session('last', 2)), { spool: 'last', index: 0 }, []);

  const copy = memoryStore();
  await copyArchive(store, copy, { files: 0, bytes: 0 });
  copy.reads = 0;
  const archive = await loadArchive(copy);
  expect([archive.pages.map(({ level }) => level), copy.reads < 70]).toEqual([[2, 1], true]);
  expect(sessionsOf(await entriesOf(archive))).toEqual(['last', 's-1000']);
  const { bundle } = await makeBundle(archive, { session: 's-1000' });
  expect(checkBundle(bundle, key.publicKey).entries).toHaveLength(3);
  expect(await verifyArchive(archive, key.publicKey)).toMatchObject({
    faults: { first: [] },
    unsigned: { first: [] },
    entries: 5,
  });
});
