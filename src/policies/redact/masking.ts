import { type Json, type JsonObject, setMember } from '../../record/json.js';
import type { Scanner } from './scanner.js';

/** The smallest number that can be a card. Other numbers are not read, since a pattern is about text. */
const SMALLEST_CARD = 1e12;

/** In JSON text, the mask of a member that is a number needs quotation marks, spelled as those of its key are. */
function quoteFor(text: string, start: number, end: number): string {
  const quote = /(\\?"): ?$/.exec(text.slice(Math.max(0, start - 4), start))?.[1];
  return quote && /^\d+$/.test(text.slice(start, end)) ? quote : '';
}

/** Masks one target. Only the lists and objects that hold a finding are copied. */
export class Masking {
  readonly kinds = new Set<string>();
  /** Rows repeat their keys, so each is scanned once. */
  readonly #maskedKeys = new Map<string, string>();

  constructor(private readonly scanner: Scanner) {}

  value(value: Json): Json {
    if (typeof value === 'string') return this.#text(value);
    if (typeof value === 'number') return value >= SMALLEST_CARD ? this.#number(value) : value;
    if (typeof value !== 'object' || value === null) return value;
    return Array.isArray(value) ? this.#list(value) : this.#object(value);
  }

  #list(list: Json[]): Json[] {
    let copy: Json[] | undefined;
    for (let index = 0; index < list.length; index++) {
      const masked = this.value(list[index] as Json);
      if (masked === list[index]) continue;
      copy ??= [...list];
      copy[index] = masked;
    }
    return copy ?? list;
  }

  /** Findings that overlap get one mask. */
  #text(text: string): string {
    let masked = '';
    let copiedTo = 0;
    for (const { kind, start, end } of this.scanner.find(text)) {
      if (end <= copiedTo) continue;
      this.kinds.add(kind);
      if (start >= copiedTo) {
        const quote = quoteFor(text, start, end);
        masked += `${text.slice(copiedTo, start)}${quote}[REDACTED:${kind}]${quote}`;
      }
      copiedTo = end;
    }
    return copiedTo === 0 ? text : masked + text.slice(copiedTo);
  }

  #number(number: number): Json {
    const masked = this.#text(String(number));
    return masked === String(number) ? number : masked;
  }

  #key(key: string): string {
    let masked = this.#maskedKeys.get(key);
    if (masked === undefined) {
      masked = this.#text(key);
      this.#maskedKeys.set(key, masked);
    }
    return masked;
  }

  #object(object: JsonObject): JsonObject {
    let copy: JsonObject | undefined;
    let hasMaskedKey = false;
    for (const key of Object.keys(object)) {
      const member = object[key] as Json;
      const masked = this.value(member);
      hasMaskedKey ||= this.#key(key) !== key;
      if (masked === member) continue;
      copy ??= { ...object };
      setMember(copy, key, masked);
    }
    return hasMaskedKey ? this.#withMaskedKeys(copy ?? object) : (copy ?? object);
  }

  /** Keys that become the same are numbered, so that no member is lost. */
  #withMaskedKeys(object: JsonObject): JsonObject {
    const renamed: JsonObject = {};
    let count = 1;
    for (const [key, member] of Object.entries(object)) {
      const masked = this.#key(key);
      let name = masked;
      while (name !== key && (Object.hasOwn(renamed, name) || Object.hasOwn(object, name)))
        name = `${masked} ${++count}`;
      setMember(renamed, name, member);
    }
    return renamed;
  }
}
