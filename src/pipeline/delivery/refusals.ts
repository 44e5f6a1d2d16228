import { ENTRY, headingReader } from '../../formats/avro.js';
import { AVRO_HEADER_BYTES } from '../../formats/avro-schema.js';
import { type EncodedBatch, mapItems } from '../../formats/encoded-batch.js';
import type { Refusal } from '../contracts.js';

const idReaderFor = headingReader(['id'], ['sequence']);

function idsIn(entries: EncodedBatch): string[] {
  const read = idReaderFor(ENTRY.canonical);
  return mapItems(entries, (item) => read(item, AVRO_HEADER_BYTES).value.id);
}

/** For a built-in exporter, which a wrapper may have given other entries than the delivery did. */
export function withIds(refusals: readonly Refusal[], entries: EncodedBatch): Refusal[] {
  const ids = idsIn(entries);
  return refusals.map((refusal) => ({ ...refusal, id: ids[refusal.index] }));
}

/** An exporter's answer, as one refusal for each refused item of the delivery's batch. Throws if one names no item. */
export function checkedRefusals(answer: unknown, batch: EncodedBatch): Refusal[] {
  if (!Array.isArray(answer)) return [];
  // An exporter may hand on the list that its client gave it, which then refuses nothing.
  const given: Refusal[] = answer.filter((refusal) => typeof refusal?.index === 'number');
  const ids = given.some(({ id }) => id !== undefined) ? idsIn(batch) : [];
  const refusals = new Map<number, Refusal>();
  for (const { index: claimed, reason = 'no reason given', id } of given) {
    const found = ids[claimed] === id ? claimed : ids.findIndex((other, at) => other === id && !refusals.has(at));
    const index = found < 0 ? claimed : found;
    if (!Number.isInteger(index) || index < 0 || index >= batch.count)
      throw new Error(`it refused the item ${index} of a batch that has ${batch.count}`);
    refusals.set(index, { index, reason });
  }
  return [...refusals.values()];
}

export function countByReason(refusals: readonly Refusal[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { reason } of refusals) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  return counts;
}
