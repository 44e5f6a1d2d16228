/** Frameworks handle dates, URLs, bytes and class instances, and interceptors handle JSON. */
import { types } from 'node:util';
import { InvalidValue } from '../intercept/host-error.js';
import { isPlain, LIMITS, sameJson } from '../intercept/plain-json.js';
import { isObject, type Json, type JsonObject, setMember } from '../record/json.js';

/** A target that the emitter cannot read, so that it denies it with this error's words and leaves the record. */
export function unreadable(error: unknown): Json {
  return {
    get value(): Json {
      throw error;
    },
  };
}

function bytesOf(value: object): Buffer | undefined {
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return types.isAnyArrayBuffer(value) ? Buffer.from(value) : undefined;
}

/** The text that stands for a value which JSON has no type for. */
function textOf(value: unknown): string | undefined {
  if (typeof value === 'bigint' || value instanceof URL || types.isRegExp(value)) return String(value);
  if (types.isDate(value)) return value.toJSON() ?? undefined;
  return typeof value === 'object' && value !== null ? bytesOf(value)?.toString('base64') : undefined;
}

/** Text that a transform wrote in the place of such a value, in that value's type if it fits. */
function inTypeOf(original: unknown, text: string): unknown {
  let value: unknown;
  if (typeof original === 'bigint') value = /^-?\d+$/.test(text) && BigInt(text);
  else if (original instanceof URL) return URL.canParse(text) ? new URL(text) : text;
  else if (types.isDate(original)) return /^\d{4}-/.test(text) && Date.parse(text) ? new Date(text) : text;
  else if (original instanceof Uint8Array) value = Buffer.from(text, 'base64');
  return textOf(value) === text ? value : text;
}

/** What an instance shows of itself, one level deep. */
function contentsOf(value: object): unknown {
  if (Array.isArray(value) || (isPlain(value) && !('toJSON' in value))) return value;
  if ('toJSON' in value && typeof value.toJSON === 'function') return value.toJSON();
  if (types.isSet(value)) return [...value];
  if (types.isMap(value))
    return [...value.keys()].every((key) => typeof key === 'string') ? Object.fromEntries(value) : [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (Object.prototype.toString.call(value) === '[object Object]') return { ...value };
  throw new InvalidValue('an object hides its content, as a promise, a stream or a Blob does');
}

/** One value as interceptors see it, and the way back from what they made of it. */
export class JsonView<Value> {
  /** Shares with the value whatever is JSON already. If it cannot be mapped, no emitter can read this. */
  readonly json: Json;
  /** So that a date, a URL or bytes keep their type where a transform moves them. */
  #originals: Map<string, unknown> | undefined;
  #values: number = LIMITS.values;

  constructor(private readonly value: Value) {
    try {
      this.json = this.#map(value, 0);
    } catch (error) {
      this.json = unreadable(error);
    }
  }

  /** The value itself if `target` is unchanged. Otherwise the changed parts are new, and the rest is the value's own. */
  restore(target: unknown): Value {
    return this.#restore(this.value, this.json, target as Json) as Value;
  }

  #map(value: unknown, depth: number): Json {
    switch (typeof value) {
      case 'string':
        // Tools cut their output wherever its limit falls.
        return value.toWellFormed();
      case 'number':
        if (!Number.isFinite(value)) return null;
        return Math.abs(value) > Number.MAX_SAFE_INTEGER ? String(value) : value;
      case 'boolean':
        return value;
      case 'undefined':
        return null;
      case 'function':
      case 'symbol':
        throw new InvalidValue(`a ${typeof value} has no JSON form`);
    }
    if (value === null) return null;
    if (depth > LIMITS.depth || --this.#values < 0) throw new InvalidValue('there is a cycle, or too deep a nesting');
    const text = Array.isArray(value) || isPlain(value as object) ? undefined : textOf(value);
    if (text !== undefined) {
      this.#originals ??= new Map();
      this.#originals.set(text, value);
      return text;
    }
    const contents = contentsOf(value as object);
    if (contents !== value) return this.#map(contents, depth + 1);
    return Array.isArray(value) ? this.#list(value, depth + 1) : this.#object(value as JsonObject, depth + 1);
  }

  #list(items: unknown[], depth: number): Json {
    let copy = items;
    for (let index = 0; index < items.length; index++) {
      const mapped = this.#map(items[index], depth);
      if (mapped === items[index]) continue;
      if (copy === items) copy = [...items];
      copy[index] = mapped;
    }
    return copy as Json;
  }

  #object(object: Record<string, unknown>, depth: number): Json {
    let copy = object;
    for (const key of Object.keys(object)) {
      const member = object[key];
      // As in `JSON.stringify`, which is how a model would get it.
      const isLeftOut = member === undefined || typeof member === 'function' || typeof member === 'symbol';
      const mapped = isLeftOut ? undefined : this.#map(member, depth);
      if (!isLeftOut && mapped === member) continue;
      if (copy === object) copy = { ...object };
      if (isLeftOut) delete copy[key];
      else setMember(copy, key, mapped);
    }
    return copy as Json;
  }

  #restore(original: unknown, seen: Json | undefined, target: Json): unknown {
    if (sameJson(seen, target)) return original;
    if (typeof target === 'string') return this.#originals?.get(target) ?? inTypeOf(original, target);
    if (typeof target !== 'object' || target === null) return target;
    const isAlike = Array.isArray(target) ? Array.isArray(seen) : isObject(seen);
    const [contents, before] = (isAlike ? [contentsOf(original as object), seen] : [{}, {}]) as [
      JsonObject,
      JsonObject,
    ];
    const member = (key: string | number, value: Json): unknown =>
      this.#restore(contents[key], Object.hasOwn(before, key) ? before[key] : undefined, value);
    if (Array.isArray(target)) {
      const items = target.map((item, index) => member(index, item));
      return isAlike && types.isSet(original) && new Set(items).size === items.length ? new Set(items) : items;
    }
    // A changed instance becomes a plain object: its class might bring back what the transform removed.
    const members = Object.entries(target).map(([key, value]): [string, unknown] => [key, member(key, value)]);
    return isAlike && types.isMap(original) ? new Map(members) : Object.fromEntries(members);
  }
}
