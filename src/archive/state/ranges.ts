/** Places in the tree: from the first, and before the second. A list of them is sorted, and no two touch. */
export type Range = [from: number, to: number];

export function withRanges(ranges: readonly Range[], added: readonly Range[]): Range[] {
  const joined: Range[] = [];
  for (const [from, to] of [...ranges, ...added].sort(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

function firstEndingAfter(ranges: readonly Range[], place: number): Range | undefined {
  let low = 0;
  let high = ranges.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((ranges[middle] as Range)[1] > place) high = middle;
    else low = middle + 1;
  }
  return ranges[low];
}

export function contains(ranges: readonly Range[], from: number, to: number): boolean {
  const range = firstEndingAfter(ranges, from);
  return range !== undefined && range[0] <= from && to <= range[1];
}

export function overlaps(ranges: readonly Range[], from: number, to: number): boolean {
  const range = firstEndingAfter(ranges, from);
  return range !== undefined && range[0] < to;
}
