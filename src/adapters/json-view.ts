/** Frameworks handle dates, URLs, bytes and class instances, and interceptors handle JSON. */
import { types } from 'node:util';
import { InvalidValue } from '../intercept/host-error.js';
import { isPlain, JsonReader, sameJson } from '../intercept/plain-json.js';
import { isObject, type Json, type JsonObject } from '../record/json.js';

function bytesOf(value: object): Buffer | undefined {
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return types.isAnyArrayBuffer(value) ? Buffer.from(value) : undefined;
}

/** The text that stands for a value which JSON has no type for. */
function textOf(value: unknown): string | undefined {
  const isAddress = value instanceof URL || value instanceof URLSearchParams;
  if (typeof value === 'bigint' || typeof value === 'number' || isAddress || types.isRegExp(value))
    return String(value);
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

const isBare = (value: object): boolean =>
  Array.isArray(value) || (isPlain(value) && typeof (value as { toJSON?: unknown }).toJSON !== 'function');

/** What an instance shows of itself, one level deep. */
function contentsOf(value: object): unknown {
  if (isBare(value)) return value;
  if ('toJSON' in value && typeof value.toJSON === 'function') return value.toJSON();
  if (types.isSet(value)) return [...value];
  if (value instanceof Headers) return Object.fromEntries(value);
  if (types.isMap(value))
    return [...value.keys()].every((key) => typeof key === 'string') ? Object.fromEntries(value) : [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (Object.prototype.toString.call(value) === '[object Object]') return { ...value };
  throw new InvalidValue('an object hides its content, as a promise, a stream or a Blob does');
}

/** Reads one context's values as the JSON that interceptors see, and knows the way back from what they made of its target. */
export class JsonView<Target> extends JsonReader {
  /** The target as it was read. */
  #json: Json | undefined;
  /** So that a date, a URL or bytes keep their type where a transform moves them. */
  #originals: Map<string, unknown> | undefined;

  constructor(private readonly target: Target) {
    super();
  }

  /** The target itself if `passed` is unchanged. Otherwise the changed parts are new, and the rest is the target's own. */
  restore(passed: unknown): Target {
    return passed === this.target ? this.target : (this.#restore(this.target, this.#json, passed as Json) as Target);
  }

  override readTarget(value: unknown): Json {
    this.#json = super.readTarget(value);
    return this.#json;
  }

  override read(value: unknown, depth = 0): Json {
    switch (typeof value) {
      case 'string':
        // Tools cut their output wherever its limit falls.
        return super.read(value.toWellFormed(), depth);
      case 'number':
        if (!Number.isFinite(value)) return null;
        return Math.abs(value) > Number.MAX_SAFE_INTEGER ? this.#instance(value, depth) : value;
      case 'undefined':
        return null;
      case 'bigint':
        return this.#instance(value, depth);
      case 'object':
        return value === null || isBare(value) ? super.read(value, depth) : this.#instance(value, depth);
      default:
        return super.read(value, depth);
    }
  }

  /** As in `JSON.stringify`, which is how a model would get it. */
  protected override leavesOut(member: unknown): boolean {
    return member === undefined || typeof member === 'function' || typeof member === 'symbol';
  }

  #instance(value: object | bigint | number, depth: number): Json {
    const text = textOf(value);
    // Within a list, so that the limit on depth also ends a `toJSON` that never gives plain data.
    if (text === undefined) return (super.read([contentsOf(value as object)], depth) as [Json])[0];
    this.#originals ??= new Map();
    this.#originals.set(text, value);
    return super.read(text, depth);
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
