import { crc32 } from 'node:zlib';
import { hashWithoutKeying, hasUnkeyedIdentity, keyNameOf } from '../record/identity-key.js';
import { isNumbered, sessionOwnerOf } from '../record/sequence.js';
import type { Entry } from '../record/types.js';
import { SeenTable } from './seen-table.js';

/** Tells which entries are a record that has come before, as at-least-once delivery allows. Its memory is bounded. */
export class Duplicates {
  readonly #seen = new SeenTable();

  isRepeat(entry: Entry): boolean {
    const { id, record, observed_at, salted } = entry;
    // Two tenants may send the same record, and neither's may hide the other's.
    const owner = sessionOwnerOf(entry) ?? '';
    // Two failures of a host can be alike in all but the time at which a pipeline first saw them.
    if (!isNumbered(record)) return this.#isKnown(`${id}${observed_at}${owner}`);
    const keyName = keyNameOf(record);
    if (salted || !(keyName || hasUnkeyedIdentity(record))) return this.#isKnown(id + owner);

    // Pipelines with different identity keys give one record different ids. Under one key, another id is another record.
    const own = [crc32(keyName), crc32(id)] as const;
    const first = this.#seen.add(hashWithoutKeying(record) + owner, own);
    if (!first) return false;
    return first[0] !== own[0] || first[1] === own[1] || this.#isKnown(id + owner);
  }

  close(): void {
    this.#seen.close();
  }

  #isKnown(name: string): boolean {
    return this.#seen.add(name) !== undefined;
  }
}
