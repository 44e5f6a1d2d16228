/** Sorts a batch's entries into blocks, by the retention period of their tenants. */
import { ENTRY, headingReader } from '../../formats/avro.js';
import { AVRO_HEADER_BYTES } from '../../formats/avro-schema.js';
import { type EncodedBatch, forEachItem } from '../../formats/encoded-batch.js';
import { DEFAULT_PERIOD, type Policy } from '../format/events.js';

/** Entries as they stand in a block before it is compressed. */
export interface RawBlock {
  period: string;
  entries: Buffer;
  count: number;
}

const factsReaderFor = headingReader(['facts'], []);

/** Leaves out the first `skipped` entries. A block is begun once the last one of its period has `blockBytes`. */
export function splitBatch(batch: EncodedBatch, skipped: number, { tenants }: Policy, blockBytes: number): RawBlock[] {
  const byTenant = new Map<string | undefined, string>(tenants);
  const readFacts = byTenant.size > 0 ? factsReaderFor(ENTRY.canonical) : undefined;
  // For each period, where each of its entries starts and ends.
  const bounds = new Map<string, number[]>();
  let seen = 0;
  forEachItem(batch, (itemStart, end) => {
    if (seen++ < skipped) return;
    const start = itemStart + AVRO_HEADER_BYTES;
    const period = (readFacts && byTenant.get(readFacts(batch.bytes, start).value.facts.tenant)) ?? DEFAULT_PERIOD;
    if (!bounds.get(period)?.push(start, end)) bounds.set(period, [start, end]);
  });

  const target = Buffer.allocUnsafe(batch.bytes.length);
  const blocks: RawBlock[] = [];
  let length = 0;
  for (const [period, ofPeriod] of bounds) {
    let blockStart = length;
    let count = 0;
    for (let at = 0; at < ofPeriod.length; at += 2) {
      length += batch.bytes.copy(target, length, ofPeriod[at], ofPeriod[at + 1]);
      count++;
      if (length - blockStart < blockBytes && at + 2 < ofPeriod.length) continue;
      blocks.push({ period, entries: target.subarray(blockStart, length), count });
      blockStart = length;
      count = 0;
    }
  }
  return blocks;
}
