/** Releases that wrote spool format 1 keyed no identities, so what they left in a spool is keyed on its way out. */
import { EVENT } from '../../record/event.js';
import { canonicalRecord, idOf } from '../../record/id.js';
import { hasUnkeyedIdentity } from '../../record/identity-key.js';
import type { SpanData } from '../../record/span.js';
import type { Entry, InterceptionRecord } from '../../record/types.js';
import type { KeySource } from '../admit/identities.js';

/** Changes the entry in place. It gets a new id, since the old one would confirm a guess, as the old identities do. */
export function keyEntry(entry: Pick<Entry, 'id' | 'record'>, key: KeySource): void {
  if (!hasUnkeyedIdentity(entry.record)) return;
  key().replaceIdentities(entry.record);
  entry.id = idOf(entry.record);
}

/** Changes the span in place, so that each copy of an entry on it stays equal to that entry. */
export function keyCopies({ events }: SpanData, key: KeySource): void {
  for (const { name, attributes } of events) {
    const text = attributes[EVENT.record];
    if (name !== EVENT.name || typeof text !== 'string') continue;
    const copy = { id: attributes[EVENT.id] as string, record: JSON.parse(text) as InterceptionRecord };
    keyEntry(copy, key);
    attributes[EVENT.id] = copy.id;
    attributes[EVENT.record] = canonicalRecord(copy.record);
  }
}
