import { type Json, type JsonObject, setMember } from '../record/json.js';
import { InvalidValue } from './host-error.js';

const LIMITS = {
  depth: 256,
  characters: 64 * 2 ** 20,
  /** An object or a list counts four times, as it does in memory. */
  values: 16 * 2 ** 20,
} as const;

const LARGE_VALUES = 50_000;

// V8 compiles `for…in` with this very check into a walk over an object's fields: twice as fast as `Object.keys` (measured).

export const LONE_SURROGATE = 'a string has a lone surrogate';

/** Also true of a plain object from another realm, such as a test runner's sandbox. */
export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * Reads values that someone else owns, once, into checked JSON of our own. All that one reader reads shares the
 * limits, which also end a cycle or a structure that doubles at each level. Throws `InvalidValue`, or what a getter throws.
 */
export class JsonReader {
  /** Off for a part that the canonical writer will see: it finds lone surrogates at no cost, and this is a pass more. */
  checksStrings = true;
  #characters = LIMITS.characters;
  #values: number = LIMITS.values;
  #large: Map<object, { copy: Json; depth: number; values: number; characters: number }> | undefined;

  /** A `lenient` reader takes class instances and `toJSON`, as `JSON.stringify` does. */
  constructor(private readonly lenient = false) {}

  readTarget(value: unknown): Json {
    return this.read(value, 1);
  }

  read(value: unknown, depth = 0): Json {
    switch (typeof value) {
      case 'string':
        return this.#string(value);
      case 'number':
        // JSON writes -0 as 0, and what is judged must be what is stored.
        if (Number.isFinite(value)) return value === 0 ? 0 : value;
        throw new InvalidValue('a number is NaN or infinite');
      case 'boolean':
        return value;
      case 'object':
        return value === null ? null : this.#container(value, depth + 1);
      default:
        throw new InvalidValue(`a value of type ${typeof value} is not JSON`);
    }
  }

  /** The names of a plain object's members. */
  keys(object: object): string[] {
    if (!isPlain(object) && !(this.lenient && Object.prototype.toString.call(object) === '[object Object]')) {
      throw new InvalidValue('an object is not plain JSON, such as a Map, a Date or a class instance');
    }
    const keys = Object.keys(object);
    this.#spend(keys.length + 3, 0);
    for (const key of keys) this.#string(key);
    return keys;
  }

  /** Whether a member with this value is absent. */
  protected leavesOut(member: unknown): boolean {
    return member === undefined;
  }

  /** A large container that stands twice is read once and counted twice, so doubling meets the limits at once. */
  #container(container: object, depth: number): Json {
    if (depth > LIMITS.depth) throw new InvalidValue(`there is a cycle, or nesting deeper than ${LIMITS.depth} levels`);
    const known = this.#large?.get(container);
    if (known && known.depth >= depth) {
      this.#spend(known.values, known.characters);
      return known.copy;
    }
    const values = this.#values;
    const characters = this.#characters;
    const copy = Array.isArray(container) ? this.#array(container, depth) : this.#object(container, depth);
    if (values - this.#values > LARGE_VALUES) {
      this.#large ??= new Map();
      this.#large.set(container, {
        copy,
        depth,
        values: values - this.#values,
        characters: characters - this.#characters,
      });
    }
    return copy;
  }

  #string(text: string): string {
    this.#spend(0, text.length);
    if (this.checksStrings && !text.isWellFormed()) throw new InvalidValue(LONE_SURROGATE);
    return text;
  }

  #spend(values: number, characters: number): void {
    this.#values -= values;
    this.#characters -= characters;
    if (this.#characters < 0) throw new InvalidValue(`there are more than ${LIMITS.characters} characters of text`);
    if (this.#values < 0) throw new InvalidValue(`there is a cycle, or more than ${LIMITS.values} values`);
  }

  #array(items: unknown[], depth: number): Json[] {
    const { length } = items;
    this.#spend(length + 3, 0);
    const copy: Json[] = [];
    for (let index = 0; index < length; index++) copy.push(this.read(items[index], depth));
    return copy;
  }

  #object(object: object, depth: number): Json {
    if (this.lenient && 'toJSON' in object && typeof object.toJSON === 'function')
      return this.read(object.toJSON(), depth);
    const copy: JsonObject = {};
    for (const key of this.keys(object)) {
      const value = (object as Record<string, unknown>)[key];
      if (!this.leavesOut(value)) setMember(copy, key, this.read(value, depth));
    }
    return copy;
  }
}

/** Whether `other`, which is unchecked, is the same JSON as `known`. */
export function sameJson(known: Json | undefined, other: unknown): boolean {
  if (known === other) return true;
  if (typeof known !== 'object' || typeof other !== 'object' || known === null || other === null) return false;
  if (Array.isArray(known)) {
    if (!Array.isArray(other) || known.length !== other.length) return false;
    for (let index = 0; index < known.length; index++) if (!sameJson(known[index], other[index])) return false;
    return true;
  }
  if (Array.isArray(other) || !isPlain(other)) return false;
  const keys = Object.keys(known);
  let count = 0;
  for (const key in other) {
    if (key !== keys[count++] || !sameJson(known[key], (other as Record<string, unknown>)[key])) return false;
  }
  return count === keys.length;
}
