/** In a folder, one interrupted append may leave bytes that no head has signed. More than that is a sign of a rollback. */

import { VERSION } from '../format/checkpoint.js';
import { syncMarker } from '../format/container.js';
import { Damage } from '../format/damage.js';
import { dataFile, HEAD, SEGMENTS } from '../format/layout.js';
import type { Archive } from './archive.js';
import { inventory } from './inventory.js';
import { loadArchive } from './load.js';

/** Far more than any one append. */
const SEARCHED_BYTES = 2 ** 24;

/** Each block, and the header, ends in the sync marker. A file that no head names may be of any format. */
function countMarkers({ state }: Archive, name: string, bytes: Buffer): number {
  const base = name.slice(SEGMENTS.length, name.lastIndexOf('.'));
  const text = bytes.toString('latin1');
  const counts = [1, VERSION].map((format) => {
    const marker = syncMarker(state.origin, { format, first: state.sealed.count }, base);
    return text.split(marker.toString('latin1')).length - 1;
  });
  return Math.max(...counts);
}

/** Throws `Damage` unless a writer has gone on since the archive was loaded. */
export async function refuseUnaccounted(archive: Archive, name: string): Promise<void> {
  const { storage, checkpoint } = archive;
  if ((await loadArchive(storage)).checkpoint.note !== checkpoint.note) return;
  throw new Damage(`${HEAD} does not account for ${name}: the one was rolled back, or the other is foreign`);
}

/** Names the data after the sealed groups that is not signed. Throws `Damage` if one interrupted change cannot explain it. */
export async function checkLeftovers(archive: Archive): Promise<string[]> {
  const { storage, state } = archive;
  const unsigned: string[] = [];
  if (!storage.folder) return unsigned;
  for await (const { name, place } of inventory(archive, state.sealed.count)) {
    let isExplained = place === state.sealed.count;
    if (isExplained && name.endsWith('.avro')) {
      const signed = state.open?.segments.find((segment) => dataFile(segment) === name)?.bytes ?? 0;
      const extra = await storage.get(name, { range: [signed, signed + SEARCHED_BYTES] });
      if (!extra || extra.size <= signed) continue;
      unsigned.push(`the last ${extra.size - signed} bytes of ${name}`);
      isExplained = countMarkers(archive, name, extra.bytes) <= (signed > 0 ? 1 : 2);
    }
    if (isExplained) continue;
    await refuseUnaccounted(archive, name);
    return [];
  }
  return unsigned;
}
