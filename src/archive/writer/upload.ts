import { randomBytes } from 'node:crypto';
import { allEnded } from '../../support/files.js';
import { sha256 } from '../format/checkpoint.js';
import type { Progress, Segment } from '../format/events.js';
import { dataFile, indexFile, leavesFile, segmentName } from '../format/layout.js';
import { MOST_NOTES_DURING_UPLOAD } from '../reader/inventory.js';
import { LONGEST_UPLOAD_MS } from '../state/apply.js';
import type { LedgerWriter } from './ledger-writer.js';
import type { NewEntries } from './new-entries.js';
import { segmentLock } from './object-locks.js';

interface Uploaded {
  entries: NewEntries;
  /** The number of notes, and the time, when the upload began. */
  notes: number;
  storedAt: string;
  segments: Segment[];
  leaves: string | undefined;
}

/**
 * In a store of objects, each batch is a group of its own. Its objects do not depend on the place that it gets, so a
 * writer that is overtaken only signs its note again.
 */
export class Upload {
  #last: Uploaded | undefined;

  constructor(private readonly writer: LedgerWriter) {}

  /** Within `change`. */
  async commit(entries: NewEntries, progress: Progress): Promise<void> {
    const { writer } = this;
    await writer.seal();
    if (!(await this.#isUploaded(entries))) this.#last = await this.#upload(entries);
    const { segments, leaves, storedAt } = this.#last as Uploaded;
    const group = { ...(await entries.groupAt(writer.archive.size, null)), openedAt: storedAt, leaves, segments };
    await writer.record({ type: 'seal', group, progress });
    this.#last = undefined;
  }

  async #isUploaded(entries: NewEntries): Promise<boolean> {
    if (this.#last?.entries !== entries) return false;
    const { notes, storedAt } = this.#last;
    const ageMs = Date.parse((await this.writer.clock()).time) - Date.parse(storedAt);
    return this.writer.archive.state.notes - notes < MOST_NOTES_DURING_UPLOAD && ageMs < LONGEST_UPLOAD_MS / 2;
  }

  async #upload(entries: NewEntries): Promise<Uploaded> {
    const { storage, archive } = this.writer;
    const { origin, policy, notes } = archive.state;
    const storedAt = (await this.writer.clock()).time;
    const suffix = randomBytes(6).toString('hex');
    const lockFor = (periods: string[]): number => segmentLock(policy, periods, Date.parse(storedAt));
    const uploadSegment = async (period: string): Promise<Segment> => {
      const name = segmentName(archive.size, period, `x${suffix}`);
      const { count, data, rows } = await entries.partFor(period, origin, name, 0, true);
      const indexing = rows();
      await allEnded([
        storage.put(dataFile({ name }), data, lockFor([period])),
        indexing.then((index) => storage.put(indexFile({ name }), index, lockFor([period]))),
      ]);
      const index = await indexing;
      return { name, period, count, bytes: data.length, indexBytes: index.length, indexHash: sha256(index), storedAt };
    };
    const leaves = entries.periods.length > 1 ? segmentName(archive.size, '', `x${suffix}`) : undefined;
    const uploads = entries.periods.map(uploadSegment);
    const uploadOfLeaves =
      leaves && entries.leaves().then((bytes) => storage.put(leavesFile(leaves), bytes, lockFor(entries.periods)));
    await allEnded([...uploads, uploadOfLeaves]);
    return { entries, notes, storedAt, segments: await Promise.all(uploads), leaves };
  }
}
