import { ENTRY } from '../formats/avro.js';
import { NOTICE } from '../formats/avro-notice.js';
import { AVRO_HEADER_BYTES, isSingleObject } from '../formats/avro-schema.js';
import { parseJson } from '../record/json.js';
import { messageOf } from '../support/errors.js';
import type { RegistryConfig } from './config.js';
import { MAX_MESSAGE_BYTES, type TopicMessage } from './fetched-batches.js';
import { FRAME_BYTES, framedId, isFramed, SchemaRegistry } from './registry.js';

/** What a message holds, unchecked, or why it holds nothing. A problem quotes none of it. */
export type Read = { value: unknown; problem?: undefined } | { problem: string };

type BodyReader = (body: Buffer) => unknown;

const SCHEMAS = [ENTRY, NOTICE];

/** The message is one of ours, so passing over it would lose a record. */
class Unreadable extends Error {}

/** Every version of our schemas begins with the id: a string of 32 hex digits. */
const looksLikeOurs = (body: Buffer): boolean => /^@[0-9a-f]{32}$/.test(body.toString('latin1', 0, 33));

/** Reads entries and notices, in Avro of either framing or in JSON, and records in JSON. */
export class MessageReader {
  readonly #registry: SchemaRegistry | undefined;
  readonly #readers = new Map<number, BodyReader>();

  constructor(registry: RegistryConfig | undefined) {
    this.#registry = registry && new SchemaRegistry(registry);
  }

  /** Rejects on what an operator can mend, such as a registry that is down. The caller must then pass over nothing. */
  async read(messages: readonly TopicMessage[]): Promise<Read[]> {
    const unknown = new Map<number, Buffer>();
    for (const { value } of messages)
      if (value && isFramed(value) && !this.#readers.has(framedId(value)) && looksLikeOurs(value.subarray(FRAME_BYTES)))
        unknown.set(framedId(value), value.subarray(FRAME_BYTES));
    for (const [id, body] of unknown) await this.#learn(id, body);
    return messages.map(({ value, isTooLarge }) => {
      if (isTooLarge) return { problem: `it is larger than ${MAX_MESSAGE_BYTES} bytes` };
      try {
        return { value: this.#decode(value ?? Buffer.alloc(0)) };
      } catch (error) {
        if (error instanceof Unreadable) throw error;
        return { problem: messageOf(error) };
      }
    });
  }

  async #learn(id: number, body: Buffer): Promise<void> {
    if (!this.#registry) throw new Unreadable("the topic has entries in Confluent's framing: give its schema registry");
    const text = await this.#registry.schemaOf(id);
    const schema = text === undefined ? undefined : SCHEMAS.find((ours) => ours.canRead(text));
    if (schema) this.#readers.set(id, (framed) => schema.decode(framed, text));
    else if (text?.includes('verdictlog')) throw new Unreadable(`the schema ${id} needs a later release of verdictlog`);
    else if (text === undefined || SCHEMAS.some((ours) => ours.fits(body)))
      throw new Unreadable(
        `the registry's schema ${id} is missing or not ours: give the registry of the topic's writers`,
      );
  }

  #decode(message: Buffer): unknown {
    if (isSingleObject(message)) {
      const body = message.subarray(AVRO_HEADER_BYTES);
      for (const schema of SCHEMAS) {
        const writerSchema = schema.writerOf(message);
        if (writerSchema) return schema.decode(body, writerSchema);
      }
      if (looksLikeOurs(body)) throw new Unreadable('the topic has entries that need a later release of verdictlog');
    }
    const read = isFramed(message) && this.#readers.get(framedId(message));
    const value = read ? read(message.subarray(FRAME_BYTES)) : parseJson(message.toString().trim());
    if (value === undefined) throw new Error('it is neither JSON nor an entry in Avro');
    return value;
  }
}
