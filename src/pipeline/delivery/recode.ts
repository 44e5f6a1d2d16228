import { setImmediate as nextTurn } from 'node:timers/promises';
import { FIRST_ENTRY_SCHEMA } from '../../formats/avro.js';
import { type EncodedBatch, mapItems, slicesOf } from '../../formats/encoded-batch.js';
import { messageOf } from '../../support/errors.js';
import type { KeySource } from '../admit/identities.js';
import type { Refusal } from '../contracts.js';
import type { ItemCodec } from './item-codec.js';

/** The event loop gets a turn after this many items. */
const SLICE = 200;

export interface Recoded {
  /** The items that can be decoded, in this release's schema. */
  batch: EncodedBatch;
  /** For each of them, its place among all the items. */
  places: number[];
  undecodable: Refusal[];
}

/** Throws as `codec.check` does. With a key, an item of spool format 1 is keyed. */
function checkAndKey(
  codec: ItemCodec,
  parsed: unknown,
  schema: string | undefined,
  key: KeySource | undefined,
): unknown {
  const checked = codec.check(parsed);
  if (key && schema === FIRST_ENTRY_SCHEMA) codec.keyIdentities?.(checked, key);
  return checked;
}

/** Decodes, checks and keys each item, and encodes the sound ones anew. */
export async function recode(
  codec: ItemCodec,
  given: EncodedBatch,
  schema: string | undefined,
  key: KeySource | undefined,
): Promise<Recoded> {
  const parts: Buffer[] = [];
  const places: number[] = [];
  const undecodable: Refusal[] = [];
  for (const slice of slicesOf(given, SLICE)) {
    if (parts.length > 0) await nextTurn();
    const sound = mapItems(slice, (item) => {
      const index = places.length + undecodable.length;
      try {
        const checked = checkAndKey(codec, codec.parse(item, schema), schema, key);
        places.push(index);
        return [checked];
      } catch (error) {
        // JSON's own errors quote their input.
        const cause = error instanceof SyntaxError ? 'it is no JSON' : messageOf(error);
        undecodable.push({ index, reason: `it cannot be decoded: ${cause}` });
        return [];
      }
    });
    parts.push(codec.encode(sound.flat()).bytes);
  }
  return { batch: { bytes: Buffer.concat(parts), count: places.length }, places, undecodable };
}

/** An item for a file of entries that are set aside: as `ship` reads it if that can be, and otherwise as it is. */
export function readableForm(
  codec: ItemCodec,
  item: Buffer,
  schema: string | undefined,
  key: KeySource | undefined,
): unknown {
  let form: unknown = { avro: item.toString('base64') };
  try {
    form = codec.parse(item, schema);
    return checkAndKey(codec, form, schema, key);
  } catch {
    return form;
  }
}
