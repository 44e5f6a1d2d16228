import { createHash, type Hash } from 'node:crypto';
import { ENTRY } from '../../formats/avro.js';
import { ignore } from '../../support/errors.js';
import { allEnded } from '../../support/files.js';
import { VERSION } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Progress, Segment } from '../format/events.js';
import { dataFile, indexFile, leavesFile, padded, segmentName } from '../format/layout.js';
import { HASH_BYTES } from '../format/merkle.js';
import { isoTime } from '../state/clock.js';
import { joinProgress } from '../state/state.js';
import type { GrowingFiles } from '../storage/storage.js';
import type { LedgerWriter } from './ledger-writer.js';
import type { NewEntries } from './new-entries.js';
import { timeFor } from './time.js';

export interface GroupLimits {
  segmentBytes: number;
  segmentAgeMs: number;
}

/** Within `change`: seals the open group if it is full or old, or if it cannot take what this release writes. */
export async function sealIfDue(writer: LedgerWriter, { segmentBytes, segmentAgeMs }: GroupLimits): Promise<void> {
  const { open } = writer.archive.state;
  if (!open) return;
  const bytes = open.segments.reduce((sum, segment) => sum + segment.bytes, 0);
  // A group that a clock from the future has opened is old too.
  const age = Math.abs((await timeFor(writer.archive)) - Date.parse(open.openedAt));
  const isForeign = open.format !== VERSION || open.schema !== ENTRY.fingerprint || !writer.storage.folder;
  if (bytes >= segmentBytes || age >= segmentAgeMs || isForeign) await writer.seal();
}

/** In a folder, all writers add their batches to one open group, as one block for each period. */
export class FolderAppend {
  /** The running hash of each open index, as far as this writer has seen it. */
  #hashers = new Map<string, { hasher: Hash; bytes: number }>();

  constructor(
    private readonly writer: LedgerWriter,
    private readonly folder: GrowingFiles,
    private readonly limits: GroupLimits,
  ) {}

  /** Within `change`. */
  async commit(entries: NewEntries, progress: Progress): Promise<void> {
    const { writer } = this;
    await sealIfDue(writer, this.limits);
    const { state, size } = writer.archive;
    const { open } = state;
    const clock = await writer.clock();
    const group = await entries.groupAt(size, open);
    const before = open?.count ?? 0;
    const segments = new Map(open?.segments.map((segment) => [segment.period, segment]));
    const hashers = new Map([...this.#hashers].filter(([name]) => open?.segments.some((it) => it.name === name)));
    const appends: [name: string, length: number, bytes: Buffer][] = [];
    for (const period of entries.periods) {
      const known = segments.get(period);
      const name = known?.name ?? segmentName(group.first, period);
      const { count, data, rows } = await entries.partFor(period, state.origin, name, before, !known);
      const index = await rows();
      const hasher = (await this.#hasherOf(known)).update(index);
      const segment: Segment = {
        name,
        period,
        count: (known?.count ?? 0) + count,
        bytes: (known?.bytes ?? 0) + data.length,
        indexBytes: (known?.indexBytes ?? 0) + index.length,
        indexHash: hasher.copy().digest('base64'),
        storedAt: known && known.storedAt > clock.time ? known.storedAt : clock.time,
      };
      segments.set(period, segment);
      hashers.set(name, { hasher, bytes: segment.indexBytes });
      appends.push([dataFile(segment), known?.bytes ?? 0, data], [indexFile(segment), known?.indexBytes ?? 0, index]);
    }
    // A change of the policy seals the group, so only one that was opened under several periods can have several.
    const leaves = state.policy.tenants.length > 0 ? padded(group.first) : undefined;
    if (leaves) appends.push([leavesFile(leaves), before * HASH_BYTES, await entries.leaves()]);

    const openedAt = open?.openedAt ?? isoTime(await timeFor(writer.archive));
    writer.signingKey();
    const written = allEnded(appends.map((append) => this.folder.append(...append)));
    written.catch(ignore);
    const next = { ...group, openedAt, leaves, segments: [...segments.values()] };
    await allEnded([writer.commitHead(next, joinProgress(state.openProgress, progress), clock, written), written]);
    this.#hashers = hashers;
  }

  /** It reads only what other writers have added. */
  async #hasherOf(segment: Segment | undefined): Promise<Hash> {
    if (!segment) return createHash('sha256');
    const known = this.#hashers.get(segment.name);
    const hasher = known?.hasher.copy() ?? createHash('sha256');
    if (known?.bytes !== segment.indexBytes) {
      const added = await this.writer.storage.get(indexFile(segment), {
        range: [known?.bytes ?? 0, segment.indexBytes],
      });
      hasher.update(added?.bytes ?? '');
    }
    // To go on would put the archive's signature on the damage.
    if (hasher.copy().digest('base64') !== segment.indexHash)
      throw new Damage(`${indexFile(segment)} was changed or rolled back: restore it, or start a new archive`);
    return hasher;
  }
}
