/**
 * The one form in which entries, spans and notices pass from `admit` through the spool to an exporter.
 * Nobody changes its bytes, so every stage may share them.
 */
export interface EncodedBatch {
  /** The items, each after its length in four little-endian bytes. */
  readonly bytes: Buffer;
  readonly count: number;
}

export const LENGTH_BYTES = 4;
export const EMPTY_BATCH: EncodedBatch = { bytes: Buffer.alloc(0), count: 0 };

const FIRST_BYTES = 256 * 1024;
/** A buffer that has grown past this is let go after its use. */
const KEPT_BYTES = 4 * 2 ** 20;

/** The items may be made while they are packed, so a call takes the buffer for itself until it ends. */
let scratch: Buffer | undefined = Buffer.allocUnsafeSlow(FIRST_BYTES);

/** `write` gives where the item ends, or less than 0 if the target is too small. */
export function packItems<Item>(
  items: Iterable<Item>,
  write: (item: Item, target: Buffer, start: number) => number,
): EncodedBatch {
  let target = scratch ?? Buffer.allocUnsafeSlow(FIRST_BYTES);
  scratch = undefined;
  let at = 0;
  let count = 0;
  for (const item of items) {
    let end = write(item, target, at + LENGTH_BYTES);
    while (end < 0) {
      target = Buffer.concat([target], 2 * target.length);
      end = write(item, target, at + LENGTH_BYTES);
    }
    target.writeUInt32LE(end - at - LENGTH_BYTES, at);
    at = end;
    count++;
  }
  if (target.length <= KEPT_BYTES) scratch = target;
  const bytes = Buffer.allocUnsafe(at);
  target.copy(bytes, 0, 0, at);
  return { bytes, count };
}

export function packJson(items: readonly unknown[]): EncodedBatch {
  if (items.length === 0) return EMPTY_BATCH;
  const texts = items.map((item) => JSON.stringify(item));
  return packItems(texts, (text, target, start) =>
    start + 3 * text.length > target.length ? -1 : start + target.write(text, start),
  );
}

export const unpackJson = <Item>(batch: EncodedBatch): Item[] => mapItems(batch, (item) => JSON.parse(item.toString()));

export function forEachItem({ bytes }: EncodedBatch, visit: (start: number, end: number) => unknown): void {
  for (let at = 0; at < bytes.length; ) {
    const start = at + LENGTH_BYTES;
    at = start + bytes.readUInt32LE(at);
    visit(start, at);
  }
}

export function mapItems<Result>(batch: EncodedBatch, read: (item: Buffer) => Result): Result[] {
  const results: Result[] = [];
  forEachItem(batch, (start, end) => results.push(read(batch.bytes.subarray(start, end))));
  return results;
}

export function joinBatches(batches: readonly EncodedBatch[]): EncodedBatch {
  const count = batches.reduce((sum, batch) => sum + batch.count, 0);
  return count === 0 ? EMPTY_BATCH : { bytes: Buffer.concat(batches.map(({ bytes }) => bytes)), count };
}

export const firstItem = ({ bytes }: EncodedBatch): Buffer =>
  bytes.subarray(LENGTH_BYTES, LENGTH_BYTES + bytes.readUInt32LE(0));

/** Splits it into batches of at most `most` items, which share its bytes. */
export function slicesOf(batch: EncodedBatch, most: number): EncodedBatch[] {
  if (batch.count <= most) return batch.count === 0 ? [] : [batch];
  const slices: EncodedBatch[] = [];
  let sliceStart = 0;
  let count = 0;
  forEachItem(batch, (_, end) => {
    if (++count < most && end < batch.bytes.length) return;
    slices.push({ bytes: batch.bytes.subarray(sliceStart, end), count });
    sliceStart = end;
    count = 0;
  });
  return slices;
}
