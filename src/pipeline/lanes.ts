import { decodeEntries } from '../formats/avro.js';
import { mapItems, packTexts } from '../formats/items.js';
import type { Notice } from '../record/notice.js';
import type { SpanData } from '../record/span.js';
import type { Entry } from '../record/types.js';
import type { Batch } from './contracts.js';
import type { SetAside } from './set-aside.js';

/** What differs between delivering entries, spans and notices. */
export interface Lane<Item> {
  readonly noun: 'records' | 'spans' | 'notices';
  decode(items: Buffer): Item[];
  batch(items: Buffer): Batch;
  /** In milliseconds since 1970. */
  timeOf(item: Item): number;
  /** Durably keeps items that an exporter refused, and says where; `undefined` if they cannot be kept. */
  setAside(exporter: string, items: Item[]): string | undefined;
}

/** Entries wait as the Avro that Kafka gets, so that way out costs no decoding. */
export function recordLane(setAside: SetAside | undefined): Lane<Entry> {
  return {
    noun: 'records',
    decode: decodeEntries,
    batch(avro) {
      let entries: Entry[] | undefined;
      return {
        avro,
        spans: [],
        get entries() {
          entries ??= decodeEntries(avro);
          return entries;
        },
      };
    },
    timeOf: (entry) => Date.parse(entry.observed_at),
    setAside: (exporter, entries) => setAside?.keep(exporter, entries, { sync: true }),
  };
}

export const encodeJson = (items: readonly object[]): Buffer => packTexts(items.map((item) => JSON.stringify(item)));
const decodeJson = <Item>(items: Buffer): Item[] => mapItems(items, (item) => JSON.parse(item.toString()));

export const SPAN_LANE: Lane<SpanData> = {
  noun: 'spans',
  decode: decodeJson,
  batch: (items) => ({ entries: [], spans: decodeJson(items) }),
  timeOf: ({ endTime }) => endTime[0] * 1000,
  setAside: () => undefined,
};

export const NOTICE_LANE: Lane<Notice> = {
  noun: 'notices',
  decode: decodeJson,
  batch: (items) => ({ entries: [], spans: [], notices: decodeJson(items) }),
  timeOf: ({ observed_at }) => Date.parse(observed_at),
  setAside: () => undefined,
};
