/** The two forms in which `admit` gives the entries and spans of an arrival. */
import { decodeEntries, idsIn } from '../../formats/avro.js';
import { type EncodedBatch, joinBatches, unpackJson } from '../../formats/encoded-batch.js';
import type { Batch } from '../contracts.js';
import type { DecisionSeries } from '../decision-counts.js';

/** Entries and spans as a spool takes them. */
export interface EncodedItems {
  records: EncodedBatch;
  spans: EncodedBatch;
  decisions: DecisionSeries[];
}

export type AdmittedItems = Batch | EncodedItems;

const isEncoded = (items: AdmittedItems): items is EncodedItems => 'records' in items;

export function asObjects(items: AdmittedItems): Batch {
  return isEncoded(items) ? { entries: decodeEntries(items.records), spans: unpackJson(items.spans) } : items;
}

/** The result stays encoded if all of them are. */
export function joined(all: readonly AdmittedItems[]): AdmittedItems {
  if (all.length === 1) return all[0] as AdmittedItems;
  if (all.every(isEncoded))
    return {
      records: joinBatches(all.map(({ records }) => records)),
      spans: joinBatches(all.map(({ spans }) => spans)),
      decisions: all.flatMap(({ decisions }) => decisions),
    };
  const batches = all.map(asObjects);
  return { entries: batches.flatMap(({ entries }) => entries), spans: batches.flatMap(({ spans }) => spans) };
}

/** The function gives the id of each entry, and keeps no entry in memory as an object. */
export function idsOf(items: AdmittedItems): () => string[] {
  if (isEncoded(items)) return idsIn.bind(undefined, items.records);
  const ids = items.entries.map(({ id }) => id);
  return () => ids;
}
