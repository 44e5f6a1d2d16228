import { decodeEntries, ENTRY, headingReader, undecodable } from '../../src/formats/avro.js';
import { encodeNotice, NOTICE } from '../../src/formats/avro-notice.js';
import { AVRO_HEADER_BYTES, type AvroSchema } from '../../src/formats/avro-schema.js';
import { type EncodedBatch, mapItems } from '../../src/formats/encoded-batch.js';
import { TEXT_ENCODINGS } from '../../src/formats/text-encodings.js';
import type { KafkaRecord } from '../../src/kafka/record-batch.js';
import { FRAME_BYTES, frameFor, SchemaRegistry } from '../../src/kafka/registry.js';
import type { Notice } from '../../src/record/notice.js';
import { ownSpanId, validTrace } from '../../src/record/trace.js';
import type { KafkaConfig } from './config.js';

export interface Message extends KafkaRecord {
  key: Buffer;
  /** Its place in the batch. */
  index: number;
}

/** An id is looked up again after this long, in case the registry has been replaced. */
const ID_LIFE_MS = 60_000;

const readBody = headingReader(['id'], ['session_id', 'trace'])(ENTRY.canonical);
type Heading = ReturnType<typeof readBody>['value'];

function headingOf(item: Buffer): Heading {
  try {
    const { value, offset } = readBody(item, AVRO_HEADER_BYTES);
    if (offset === item.length) return value;
  } catch {
    // avsc's own errors quote the value.
  }
  throw undecodable('its Avro is cut or damaged');
}

function entryMessage(entry: Heading, value: Buffer, index: number): Message {
  const { trace_id, span_id } = validTrace(entry.record);
  const traceparent = trace_id && `00-${trace_id}-${span_id ?? ownSpanId(entry)}-01`;
  return { key: Buffer.from(entry.record.session_id), value, traceparent, index };
}

/** Makes messages in the configured encoding. Its methods reject while the registry gives no id. */
export class MessageMaker {
  readonly #frames = new Map<AvroSchema, { frame: Buffer; expires: number }>();

  constructor(private readonly config: KafkaConfig) {}

  /** `items` are entries as the spool has them, and may be overwritten. */
  async entries(items: EncodedBatch): Promise<Message[]> {
    const { encoding, topic, registry } = this.config;
    if (encoding !== 'avro') {
      const encode = TEXT_ENCODINGS[encoding].entry;
      return decodeEntries(items).map((entry, index) => entryMessage(entry, Buffer.from(encode(entry)), index));
    }
    const framed = await this.#framing(ENTRY, registry?.subject ?? `${topic}-value`);
    let index = 0;
    return mapItems(items, (value) => entryMessage(headingOf(value), framed(value), index++));
  }

  async notices(notices: readonly Notice[], topic: string): Promise<Message[]> {
    const { encoding } = this.config;
    // Among the entries, they have a subject of their own, as Confluent's TopicRecordNameStrategy names it.
    const framed = await this.#framing(NOTICE, `${topic}-${topic === this.config.topic ? NOTICE.type.name : 'value'}`);
    const encode = (notice: Notice): Buffer =>
      encoding === 'avro' ? framed(encodeNotice(notice)) : Buffer.from(TEXT_ENCODINGS[encoding].notice(notice));
    return notices.map((notice, index) => ({ key: Buffer.from(notice.instance), value: encode(notice), index }));
  }

  /** Gives what turns the single-object encoding into the topic's, in place. */
  async #framing(schema: AvroSchema, subject: string): Promise<(value: Buffer) => Buffer> {
    if (!this.config.registry) return (value) => value;
    let known = this.#frames.get(schema);
    if (!known || known.expires < performance.now()) {
      const id = await new SchemaRegistry(this.config.registry).idOf(subject, schema.text);
      known = { frame: frameFor(id), expires: performance.now() + ID_LIFE_MS };
      this.#frames.set(schema, known);
    }
    const { frame } = known;
    return (value) => {
      const framed = value.subarray(AVRO_HEADER_BYTES - FRAME_BYTES);
      framed.set(frame);
      return framed;
    };
  }
}
