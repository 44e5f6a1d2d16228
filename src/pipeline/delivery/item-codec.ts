import { projectNotice } from '../../../processors/projection/notice.js';
import { projectEntry } from '../../../processors/projection/record.js';
import { checkSpanShape } from '../../../processors/projection/span-shape.js';
import { ENTRY, encodeEntries, headingReader } from '../../formats/avro.js';
import { AVRO_HEADER_BYTES } from '../../formats/avro-schema.js';
import { type EncodedBatch, packJson, unpackJson } from '../../formats/encoded-batch.js';
import type { Notice } from '../../record/notice.js';
import type { SpanData } from '../../record/span.js';
import { receiptTimeOf } from '../../record/time.js';
import type { Entry } from '../../record/types.js';
import type { KeySource } from '../admit/identities.js';
import type { Batch } from '../contracts.js';
import { batchOfEntries } from './exported-batch.js';
import { keyCopies, keyEntry } from './first-format.js';

export type ItemKind = 'records' | 'spans' | 'notices';

/** What differs between entries, spans and notices on their way out. */
export interface ItemCodec<Item = unknown> {
  readonly kind: ItemKind;
  /** The Avro schema under which this release writes them. */
  readonly schema?: string;
  /** Reads one item that was written under `schema`, and checks nothing. */
  parse(item: Buffer, schema: string | undefined): unknown;
  /** Throws if an exporter could not use what `parse` gave. */
  check(parsed: unknown): Item;
  /** Keys, in place, the identities in an item of spool format 1. */
  keyIdentities?(item: Item, key: KeySource): void;
  encode(items: readonly Item[]): EncodedBatch;
  toBatch(encoded: EncodedBatch): Batch;
  /** When the item came, in milliseconds since 1970. */
  timeOf(item: Buffer): number;
}

const readTimes = headingReader(['observed_at', 'received_at'], ['timestamp']);
const parseJsonItem = (item: Buffer): unknown => JSON.parse(item.toString());

/** Entries wait as the Avro that Kafka gets, so that way out costs no decoding. */
const RECORDS: ItemCodec<Entry> = {
  kind: 'records',
  schema: ENTRY.canonical,
  parse: (item, schema) => ENTRY.decode(item.subarray(AVRO_HEADER_BYTES), schema),
  check: projectEntry,
  keyIdentities: keyEntry,
  encode: encodeEntries,
  toBatch: batchOfEntries,
  timeOf: (item) => Date.parse(receiptTimeOf(readTimes(ENTRY.canonical)(item, AVRO_HEADER_BYTES).value)),
};

const SPANS: ItemCodec<SpanData> = {
  kind: 'spans',
  parse: parseJsonItem,
  check: checkSpanShape,
  keyIdentities: keyCopies,
  encode: packJson,
  toBatch: (encoded) => ({ entries: [], spans: unpackJson(encoded) }),
  timeOf: (item) => (parseJsonItem(item) as SpanData).endTime[0] * 1000,
};

const NOTICES: ItemCodec<Notice> = {
  kind: 'notices',
  parse: parseJsonItem,
  check: (parsed) => projectNotice(parsed as object),
  encode: packJson,
  toBatch: (encoded) => ({ entries: [], spans: [], notices: unpackJson(encoded) }),
  timeOf: (item) => Date.parse((parseJsonItem(item) as Notice).observed_at),
};

export const CODECS: Record<ItemKind, ItemCodec> = { records: RECORDS, spans: SPANS, notices: NOTICES };
