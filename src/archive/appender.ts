import { createHash, type Hash as Hasher } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AVRO_HEADER_BYTES } from '../formats/avro-schema.js';
import { forEachItem } from '../formats/items.js';
import type { ExportContext } from '../pipeline/contracts.js';
import { ignore } from '../support/errors.js';
import { allEnded, syncDirectory } from '../support/files.js';
import type { Archive } from './archive.js';
import { RowBuilder, readHeading } from './block-index.js';
import { Damage, type Segment } from './checkpoint.js';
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

  /** Within `Store.change`. `items` are entries as the spool has them; those that it has stored before are left out. */
  async append(archive: Archive, items: Buffer, position: ExportContext['position']): Promise<void> {
    const storedUpTo = new Map(archive.positions).get(position.spool) ?? 0;
    const entries = Buffer.allocUnsafe(items.length);
    const ends: number[] = [];
    let [next, length] = [position.index, 0];
    forEachItem(items, (start, end) => {
      if (next++ < storedUpTo) return;
      length += items.copy(entries, length, start + AVRO_HEADER_BYTES, end);
      ends.push(length);
    });
    if (ends.length === 0) return;

    this.store.trim(archive);
    const { open } = archive;
    const first = open?.first ?? archive.size;
    const sync = syncMarker(archive.origin, first);
    // Another thread compresses while this one hashes.
    const compressing = encodeBlock(entries.subarray(0, length), ends.length, sync);
    compressing.catch(ignore);
    const [leaves, row] = [new LeafRange(first), new RowBuilder()];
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
    const rows = Buffer.concat([...(header ? [new RowBuilder().encode(header)] : []), row.encode(block)]);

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
    };
    const positions = archive.positions.filter(([spool]) => spool !== position.spool).slice(1 - REMEMBERED_SPOOLS);
    const written = this.#write(segment, data, rows, !open);
    await this.store.commit(archive, segment, [...positions, [position.spool, next]], written);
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
      appendFile(join(this.store.directory, name), bytes, { flush: true, mode: 0o640 });
    await allEnded([add(dataFile(segment), data), add(indexFile(segment), rows)]);
    if (isNew) syncDirectory(join(this.store.directory, SEGMENTS));
  }
}
