export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [member: string]: Json;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Assigns an own member, also where plain assignment would change the prototype. */
export function setMember<Value>(object: Record<string, Value>, key: string, value: Value): void {
  if (key === '__proto__') {
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    object[key] = value;
  }
}

/** `undefined` for text that is not JSON. The parser's own errors quote their input, so they never travel. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Gets its own copy of a payload, and gives what may be shown of it. `undefined` shows none. */
export type Redact = (payload: Json, about: { message: string; from: string; to: string }) => unknown;

const { hasOwnProperty: owns } = Object.prototype;

/**
 * Copies the containers of checked JSON. Strings cannot change, so they are shared. Wherever `twin` stands as
 * a member, `twinCopy` takes its place.
 */
export function cloneJson<Value>(value: Value, twin?: unknown, twinCopy?: unknown): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.slice();
    for (let index = 0; index < items.length; index++) {
      if (typeof items[index] === 'object') items[index] = cloneJson(items[index]);
    }
    return items as Value;
  }
  const copy: Record<string, unknown> = {};
  for (const key in value) {
    if (!owns.call(value, key)) continue;
    let member: unknown = value[key];
    if (typeof member === 'object') member = member === twin ? twinCopy : cloneJson(member, twin, twinCopy);
    if (key === '__proto__') setMember(copy, key, member);
    else copy[key] = member;
  }
  return copy as Value;
}
