import { createHash, type Hash as Hasher } from 'node:crypto';
import { join } from 'node:path';
import { ENTRY } from '../formats/avro.js';
import { AVRO_HEADER_BYTES } from '../formats/avro-schema.js';
import { type EncodedBatch, forEachItem } from '../formats/encoded-batch.js';
import type { ExportContext } from '../pipeline/contracts.js';
import { ignore } from '../support/errors.js';
import { allEnded, syncDirectory, writeAndSync } from '../support/files.js';
import type { Archive } from './archive.js';
import { headingReaderFor, RowBuilder } from './block-index.js';
import { Damage, type Segment, VERSION } from './checkpoint.js';
import { encodeBlock, encodeHeader, syncMarker } from './container.js';
import { dataFile, indexFile, SEGMENTS } from './layout.js';
import { LeafRange, leafHash, toBase64 } from './merkle.js';
import type { Store } from './store.js';

/** A batch comes again only from a spool that was being delivered at the crash, so few are worth remembering. */
const REMEMBERED_SPOOLS = 32;

/** Adds each batch to the open segment as one block. */
export class Appender {
  /** The running hash of the open index, as long as `segment` is the archive's open one. */
  #index: { segment: Segment | null; hasher: Hasher } | undefined;

  constructor(private readonly store: Store) {}

  /** Within `Store.change`. It leaves out the entries that it has stored before, by their place in the spool. */
  async append(archive: Archive, batch: EncodedBatch, position: ExportContext['position']): Promise<void> {
    // A wrapper that has removed, added or split entries has also changed their numbers.
    const isNumbered = (position.count ?? batch.count) === batch.count;
    const storedUpTo = (isNumbered && new Map(archive.positions).get(position.spool)) || 0;
    const entries = Buffer.allocUnsafe(batch.bytes.length);
    const ends: number[] = [];
    let [next, length] = [position.index, 0];
    forEachItem(batch, (start, end) => {
      if (next++ < storedUpTo) return;
      length += batch.bytes.copy(entries, length, start + AVRO_HEADER_BYTES, end);
      ends.push(length);
    });
    if (ends.length === 0) return;

    // A segment has one schema and one rule for its index.
    if (archive.open && (archive.open.format !== VERSION || archive.open.schema !== ENTRY.fingerprint))
      await this.store.seal(archive);
    this.store.trim(archive);
    const { open } = archive;
    const first = open?.first ?? archive.size;
    const sync = syncMarker(archive.origin, first);
    // Another thread compresses while this one hashes.
    const compressing = encodeBlock(entries.subarray(0, length), ends.length, sync);
    compressing.catch(ignore);
    const leaves = new LeafRange(first);
    const row = new RowBuilder(VERSION);
    const readHeading = headingReaderFor(ENTRY.canonical);
    if (open) leaves.addCover(open);
    let start = 0;
    for (const end of ends) {
      leaves.add(leafHash(entries, start, end));
      row.add(readHeading(entries, start).value);
      start = end;
    }
    const block = await compressing;
    const header = open ? undefined : encodeHeader(sync);
    const data = header ? Buffer.concat([header, block]) : block;
    const rows = Buffer.concat([...(header ? [new RowBuilder(VERSION).encode(header)] : []), row.encode(block)]);

    const [hasher, time] = [this.#hasherOf(archive).update(rows), new Date().toISOString()];
    const segment: Segment = {
      first,
      count: leaves.end - first,
      bytes: (open?.bytes ?? 0) + data.length,
      indexBytes: (open?.indexBytes ?? 0) + rows.length,
      indexHash: hasher.copy().digest('base64'),
      subtrees: leaves.hashes.map(toBase64),
      openedAt: open?.openedAt ?? time,
      storedAt: [time, archive.lastStoredAt].sort()[1] as string,
      format: VERSION,
      schema: ENTRY.fingerprint,
    };
    const others = archive.positions.filter(([spool]) => spool !== position.spool).slice(1 - REMEMBERED_SPOOLS);
    const positions: Archive['positions'] = isNumbered ? [...others, [position.spool, next]] : archive.positions;
    const written = this.#write(segment, data, rows, !open);
    await this.store.commit(archive, segment, positions, written);
    this.#index = { segment: archive.open, hasher };
  }

  #hasherOf(archive: Archive): Hasher {
    const { open } = archive;
    if (!open) return createHash('sha256');
    if (this.#index?.segment === open) return this.#index.hasher.copy();
    const hasher = createHash('sha256').update(archive.read(indexFile(open)));
    // To go on would put the archive's signature on the damage.
    if (hasher.copy().digest('base64') !== open.indexHash)
      throw new Damage(`${indexFile(open)} was changed: restore it, or start a new archive`);
    return hasher;
  }

  async #write(segment: Segment, data: Buffer, rows: Buffer, isNew: boolean): Promise<void> {
    const add = (name: string, bytes: Buffer): Promise<void> =>
      writeAndSync(join(this.store.directory, name), bytes, 'a', 0o640);
    await allEnded([add(dataFile(segment), data), add(indexFile(segment), rows)]);
    if (isNew) await syncDirectory(join(this.store.directory, SEGMENTS));
  }
}
