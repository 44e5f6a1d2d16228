// What the benchmarks of the archive share.
import { archiveExporter } from '../../dist/exporters/archive/index.js';
import { encodeEntries } from '../../dist/src/formats/avro.js';
import { joinBatches } from '../../dist/src/formats/encoded-batch.js';
import { storedEntry } from '../../dist/src/pipeline/admit/stored-entry.js';
import { batchOfEntries } from '../../dist/src/pipeline/delivery/exported-batch.js';

const PIECE = 250;

/** Encodes records in small pieces, as the spool has them. */
export function encodeAll(records) {
  const pieces = [];
  const entries = [];
  for (const record of records)
    if (entries.push(storedEntry(record)) === PIECE) pieces.push(encodeEntries(entries.splice(0)));
  return entries.length > 0 ? [...pieces, encodeEntries(entries)] : pieces;
}

/** Gives an exporter the pieces in batches of the size that it asks for, and gives how many entries a second it took. */
export async function writeAll(options, pieces, spool = 'bench') {
  const exporter = archiveExporter(options);
  const batches = [];
  let waiting = [];
  let bytes = 0;
  for (const piece of pieces) {
    waiting.push(piece);
    bytes += piece.bytes.length;
    if (bytes < exporter.batchBytes && piece !== pieces.at(-1)) continue;
    batches.push(joinBatches(waiting));
    waiting = [];
    bytes = 0;
  }
  const { signal } = new AbortController();
  const began = performance.now();
  let index = 0;
  for (const batch of batches) {
    await exporter.export(batchOfEntries(batch), { signal, position: { spool, index } });
    index += batch.count;
  }
  await exporter.close();
  return (index * 1000) / (performance.now() - began);
}
