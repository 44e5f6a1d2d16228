import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { archiveExporter } from '../../exporters/archive/index.js';
import { writeNewKey } from '../../src/archive/format/keys.js';
import { loadArchive } from '../../src/archive/reader/load.js';
import { search } from '../../src/archive/reader/search.js';
import { openStorage } from '../../src/archive/storage/open.js';
import { verifyArchive } from '../../src/archive/verify/verify.js';
import { LedgerWriter } from '../../src/archive/writer/ledger-writer.js';
import { send } from '../exporters/contract.js';
import { jsonLines, scratch } from './files.js';
import { cli } from './processes.js';
import { entries } from './records.js';

const folder = mkdtempSync(join(tmpdir(), 'verdictlog-key-'));
const key = await writeNewKey(join(folder, 'key'));
const keyFiles = ['key', 'key.pub'].map((name) => [name, readFileSync(join(folder, name))]);
rmSync(folder, { recursive: true });

export const load = async (location) => loadArchive(await openStorage(location));

/** Every stored entry, as Avro has it, duplicates included. */
export async function entriesOf(archive, criteria = {}) {
  const all = [];
  for await (const found of search(archive, criteria)) all.push(...found.map(({ entry }) => entry));
  return all;
}

/**
 * A folder with `key` and `key.pub`, in which `archive` and `published` will be. Each batch fills a segment. With a
 * `url`, the archive is there, and the word `archive` in a command stands for it.
 */
export function site(defaults = {}) {
  const cwd = scratch();
  const at = (name) => join(cwd, name);
  for (const [name, content] of keyFiles) writeFileSync(at(name), content);
  const location = defaults.url ?? at('archive');
  const words = (line) => line.split(' ').map((word) => (word === 'archive' && defaults.url) || word);
  const run = (line, env) => cli(words(line), { cwd, env: { VERDICTLOG_CACHE: at('cache'), ...env } });
  const exporter = (options) => {
    const usual = { key: at('key'), segmentBytes: 1, minimumRetention: '0s', publish: { directory: at('published') } };
    const made = archiveExporter({ directory: defaults.url ? undefined : location, ...usual, ...defaults, ...options });
    onTestFinished(() => made.close());
    return made;
  };
  return {
    cwd,
    at,
    key,
    run,
    exporter,
    async store(batches, options) {
      const writer = exporter(options);
      for (const batch of batches) await send(writer, batch);
      await writer.close();
    },
    stored: async (filters = '') => jsonLines((await run(`query archive --format jsonl${filters}`)).stdout),
    location,
    load: () => load(location),
    writer: async () => new LedgerWriter(await load(location), [key]),
    verify: async (options) => verifyArchive(await load(location), key.publicKey, options),
    edit(name, change) {
      chmodSync(at(name), 0o644);
      writeFileSync(at(name), change(readFileSync(at(name))));
    },
  };
}

export const session = (name, count, from = 0) => entries(count, from, { session_id: name });
export const segment = (first, ending = 'avro') => `archive/segments/${String(first).padStart(14, '0')}.${ending}`;
export const flipped = (place) => (bytes) => {
  bytes[(place + bytes.length) % bytes.length] ^= 1;
  return bytes;
};
export const told = ({ status, stdout, stderr }) => `${status} ${stdout}${stderr}`;

export const ofTenant = (tenant, name, count, from = 0) =>
  session(name, count, from).map((entry) => ({ ...entry, facts: tenant ? { tenant } : {} }));
export const sessionsOf = (all) => [...new Set(all.map((entry) => entry.record.session_id))].sort();

/** Runs `work` while this process's clock is so many days off. The file system's clock stays right. */
export async function withClockOff(days, work) {
  vi.setSystemTime(Date.now() + days * 86_400_000);
  return work().finally(() => vi.useRealTimers());
}
