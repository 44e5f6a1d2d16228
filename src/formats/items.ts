/** Items in one buffer, each after its length in four little-endian bytes. */

export const LENGTH_BYTES = 4;
const FIRST_BYTES = 256 * 1024;
/** A buffer that has grown past this is let go after its use. */
const KEPT_BYTES = 4 * 2 ** 20;

let scratch = Buffer.allocUnsafeSlow(FIRST_BYTES);

/** `write` gives where the item ends, or less than 0 if the target is too small. The bytes are valid until the next call. */
export function packItems<Item>(
  items: readonly Item[],
  write: (item: Item, target: Buffer, start: number) => number,
): Buffer {
  let [target, at] = [scratch, 0];
  for (const item of items) {
    let end = write(item, target, at + LENGTH_BYTES);
    for (; end < 0; end = write(item, target, at + LENGTH_BYTES)) target = Buffer.concat([target], 2 * target.length);
    target.writeUInt32LE(end - at - LENGTH_BYTES, at);
    at = end;
  }
  if (target.length <= KEPT_BYTES) scratch = target;
  return target.subarray(0, at);
}

export function forEachItem(items: Buffer, visit: (start: number, end: number) => unknown): void {
  for (let at = 0; at < items.length; ) {
    const start = at + LENGTH_BYTES;
    at = start + items.readUInt32LE(at);
    visit(start, at);
  }
}

export function mapItems<Result>(items: Buffer, read: (item: Buffer) => Result): Result[] {
  const results: Result[] = [];
  forEachItem(items, (start, end) => results.push(read(items.subarray(start, end))));
  return results;
}

/** Runs of at most `count` items, each of which is items again. */
export function slicesOf(items: Buffer, count: number): Buffer[] {
  const starts: number[] = [];
  let index = 0;
  forEachItem(items, (start) => index++ % count === 0 && starts.push(start - LENGTH_BYTES));
  return starts.map((start, at) => items.subarray(start, starts[at + 1]));
}

/** With its length, so that it is items again. */
export const firstItem = (items: Buffer): Buffer => items.subarray(0, LENGTH_BYTES + items.readUInt32LE(0));

export function packTexts(texts: readonly string[]): Buffer {
  return packItems(texts, (text, target, start) =>
    start + 3 * text.length > target.length ? -1 : start + target.write(text, start),
  );
}
