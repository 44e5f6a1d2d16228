import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { archiveExporter } from '../../exporters/archive/index.js';
import { Archive } from '../../src/archive/archive.js';
import { writeNewKey } from '../../src/archive/keys.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { send } from '../exporters/contract.js';
import { jsonLines, scratch } from './files.js';
import { cli } from './processes.js';
import { entries } from './records.js';

const folder = mkdtempSync(join(tmpdir(), 'verdictlog-key-'));
const key = await writeNewKey(join(folder, 'key'));
const keyFiles = ['key', 'key.pub'].map((name) => [name, readFileSync(join(folder, name))]);
rmSync(folder, { recursive: true });

/** A folder with `key` and `key.pub`, in which `archive` and `published` will be. Each batch fills a segment. */
export function site(defaults = {}) {
  const cwd = scratch();
  const at = (name) => join(cwd, name);
  for (const [name, content] of keyFiles) writeFileSync(at(name), content);
  const run = (line) => cli(line.split(' '), { cwd });
  const exporter = (options) => {
    const usual = { key: at('key'), segmentBytes: 1, minimumRetention: '0s', publish: { directory: at('published') } };
    const made = archiveExporter({ directory: at('archive'), ...usual, ...defaults, ...options });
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
    verify: async (published) => verifyArchive(Archive.load(at('archive')), key.publicKey, published),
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
