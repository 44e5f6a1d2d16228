import { EVENT, eventAttributes } from '../../src/record/event.js';
import { hmacWith } from '../../src/record/hmac.js';
import type { Notice } from '../../src/record/notice.js';
import { GEN_AI } from '../../src/record/semconv.js';
import type { SpanAttributes, SpanData } from '../../src/record/span.js';
import type { Entry, Facts, InterceptionRecord } from '../../src/record/types.js';

const PREFIX = 'pseudonym-';
const PSEUDONYM = new RegExp(`^${PREFIX}[0-9a-f]{32}$`);

export const isPseudonym = (value: string): boolean => PSEUDONYM.test(value);
const FACTS = ['conversation', 'tenant', 'actor', 'approver', 'earlier_approvers'] as const;
const ATTRIBUTES = ['session.id', GEN_AI.conversation];
/** The ids of one session come again and again, and each identity twice. */
const REMEMBERED = 4096;

/** One value has one pseudonym in every field. What it is given stays unchanged, since other pipelines share it. */
export class Pseudonyms {
  readonly #hmac: (text: string) => string;
  readonly #recent = new Map<string, string>();

  constructor(key: string) {
    this.#hmac = hmacWith(key);
  }

  entry(entry: Entry): Entry {
    return { ...entry, record: this.#record(entry.record), facts: this.#replaced(entry.facts, FACTS) };
  }

  span(span: SpanData): SpanData {
    const events = span.events.map((event) => ({ ...event, attributes: this.#eventAttributes(event.attributes) }));
    return { ...span, attributes: this.#replaced(span.attributes, ATTRIBUTES), events };
  }

  notice(notice: Notice): Notice {
    return this.#replaced(notice, ['session_id']);
  }

  #eventAttributes(attributes: SpanAttributes): SpanAttributes {
    const [record, facts = '{}'] = [attributes[EVENT.record], attributes[EVENT.facts]];
    if (record === undefined) return this.#replaced(attributes, ATTRIBUTES);
    const hiddenFacts = this.#replaced(JSON.parse(facts as string) as Facts, FACTS);
    return {
      ...attributes,
      ...eventAttributes({ record: this.#record(JSON.parse(record as string)), facts: hiddenFacts }),
    };
  }

  #record(record: InterceptionRecord): InterceptionRecord {
    const hidden = this.#replaced(record, ['session_id', 'input_identity', 'enforced_identity']);
    // The provider's name says how to compute an identity, and the old one no longer does.
    hidden.identity_provider &&= 'pseudonym';
    return hidden;
  }

  /** What is absent or empty stays so: it says that there is none. */
  #replaced<Holder extends object>(holder: Holder, keys: readonly (keyof Holder)[]): Holder {
    const copy = { ...holder };
    for (const key of keys) {
      const value = holder[key];
      if (typeof value === 'string' && value !== '') copy[key] = this.#of(value) as Holder[keyof Holder];
    }
    return copy;
  }

  /** A pseudonym stays, since entries that were set aside come through again. */
  #of(value: string): string {
    if (isPseudonym(value)) return value;
    let pseudonym = this.#recent.get(value);
    if (pseudonym === undefined) {
      pseudonym = `${PREFIX}${this.#hmac(value).slice(0, 32)}`;
      if (this.#recent.size >= REMEMBERED) this.#recent.clear();
      this.#recent.set(value, pseudonym);
    }
    return pseudonym;
  }
}
