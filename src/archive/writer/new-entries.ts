import { ENTRY } from '../../formats/avro.js';
import { ignore } from '../../support/errors.js';
import { encodeRow, RowBuilder, type RowContent } from '../format/block-index.js';
import { VERSION } from '../format/checkpoint.js';
import { compress, encodeBlock, encodeHeader, syncMarker } from '../format/container.js';
import type { Group } from '../format/events.js';
import { coverOfLeaves } from '../format/merkle.js';
import { type Extent, joinExtents } from '../format/pages.js';
import { asBuffer, type Digest, type Digester } from './digest.js';
import type { RawBlock } from './split.js';

/** Bytes for the end of a segment's data file, and the rows that index them. */
export interface SegmentPart {
  count: number;
  data: Buffer;
  /** Waits for the digest, so the data can be on its way before that. */
  rows(): Promise<Buffer>;
}

/** Entries on their way into an archive. They are compressed and digested once, wherever they end up. */
export class NewEntries {
  readonly periods: string[];
  readonly #compressed: Promise<Buffer>[];
  readonly #digest: Promise<Digest>;

  constructor(
    private readonly blocks: readonly RawBlock[],
    expectedPlace: number,
    digester: Digester,
  ) {
    this.periods = [...new Set(blocks.map(({ period }) => period))];
    this.#compressed = blocks.map(({ entries }) => compress(entries));
    this.#digest = digester({ blocks: [...blocks], first: expectedPlace });
    for (const work of [...this.#compressed, this.#digest]) work.catch(ignore);
  }

  /** Resolves when nothing slow is left to do. */
  async ready(): Promise<void> {
    await Promise.all([...this.#compressed, this.#digest]);
  }

  async leaves(): Promise<Buffer> {
    return asBuffer((await this.#digest).leaves);
  }

  /** The blocks of one period for the segment `name`, in a group that has `before` entries already. */
  async partFor(period: string, origin: string, name: string, before: number, isNew: boolean): Promise<SegmentPart> {
    const sync = syncMarker(origin, { format: VERSION, first: 0 }, name);
    const parts: { stored: Buffer; place: number; at?: number }[] = isNew
      ? [{ stored: encodeHeader(sync), place: 0 }]
      : [];
    let place = before;
    let count = 0;
    for (const [at, block] of this.blocks.entries()) {
      if (block.period === period) {
        parts.push({
          stored: encodeBlock(await (this.#compressed[at] as Promise<Buffer>), block.count, sync),
          place,
          at,
        });
        count += block.count;
      }
      place += block.count;
    }
    const rows = async (): Promise<Buffer> => {
      const { rows: contents } = await this.#digest;
      const contentOf = (at?: number): RowContent => contents[at ?? -1] ?? new RowBuilder(VERSION).content;
      return Buffer.concat(parts.map((part) => encodeRow(VERSION, contentOf(part.at), part.stored, part.place)));
    };
    return { count, data: Buffer.concat(parts.map(({ stored }) => stored)), rows };
  }

  /** A group of these entries from the place `first`, or the open group with them at its end. It lacks its segments. */
  async groupAt(first: number, open: Group | null): Promise<Omit<Group, 'segments' | 'openedAt'>> {
    const digest = await this.#digest;
    const finite = (time: number): number | null => (Number.isFinite(time) ? time : null);
    const own: Extent = {
      first,
      count: this.blocks.reduce((sum, { count }) => sum + count, 0),
      subtrees: digest.first === first ? digest.subtrees : coverOfLeaves(asBuffer(digest.leaves), first),
      earliest: finite(Math.min(...digest.rows.map(({ earliest }) => earliest))),
      latest: finite(Math.max(...digest.rows.map(({ latest }) => latest))),
      format: VERSION,
    };
    return { ...(open ? joinExtents(open.first, [open, own]) : own), schema: ENTRY.fingerprint };
  }
}
