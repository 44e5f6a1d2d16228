/**
 * Checks the objects of a JSON request. OTLP has a receiver ignore unknown keys, so a request in a dialect that we do not
 * know would look empty, and be acknowledged. These checks tell such a request from one with a new, harmless field.
 */
import { isObject } from '../../src/record/json.js';
import { retiredFormat } from './decoder.js';
import { HttpError } from './http-error.js';

export type Part = Record<string, unknown>;

interface Shape {
  /** The key without which the object means nothing, or '' if any key may be absent. */
  content: string;
  keys: ReadonlySet<string>;
  /** The same keys, by their letters in lower case. */
  byLetters: ReadonlyMap<string, string>;
}

const lettersOf = (key: string): string => key.replace(/[_-]/g, '').toLowerCase();

function shape(content: string, others = ''): Shape {
  const keys = `${content} ${others}`.split(' ').filter(Boolean);
  return { content, keys: new Set(keys), byLetters: new Map(keys.map((key) => [lettersOf(key), key])) };
}

function groups(suffix: string, items: string): Record<'request' | 'resourceGroup' | 'scopeGroup', Shape> {
  return {
    request: shape(`resource${suffix}`),
    resourceGroup: shape(`scope${suffix}`, 'resource schemaUrl'),
    scopeGroup: shape(items, 'scope schemaUrl'),
  };
}

const WITH_ATTRIBUTES = 'attributes droppedAttributesCount';
const IN_TRACE = `traceId spanId flags ${WITH_ATTRIBUTES}`;

export const SHAPES = {
  spans: groups('Spans', 'spans'),
  logs: groups('Logs', 'logRecords'),
  metrics: groups('Metrics', 'metrics'),
  resource: shape('', WITH_ATTRIBUTES),
  span: shape(
    '',
    `${IN_TRACE} parentSpanId name kind startTimeUnixNano endTimeUnixNano status events droppedEventsCount links droppedLinksCount`,
  ),
  event: shape('name', `timeUnixNano ${WITH_ATTRIBUTES}`),
  log: shape('', `${IN_TRACE} eventName timeUnixNano observedTimeUnixNano severityNumber severityText body`),
  attribute: shape('key', 'value'),
  value: shape('', 'stringValue boolValue intValue doubleValue arrayValue kvlistValue bytesValue'),
} as const;

/** Gives the object, unless a key of it is misspelt, or it has unknown keys in the place of its content. */
export function understood(part: Part, { content, keys, byLetters }: Shape): Part {
  for (const key in part) {
    if (keys.has(key)) continue;
    const meant = byLetters.get(lettersOf(key));
    if (meant) throw new HttpError(400, `the key ${meant} is misspelt: OTLP's JSON has its keys in lowerCamelCase`);
    if (!content || content in part) continue;
    if (key.startsWith('instrumentationLibrary')) throw retiredFormat();
    throw new HttpError(400, `an object that should have ${content} has unknown keys instead`);
  }
  return part;
}

const NO_PARTS: readonly Part[] = [];
const EMPTY: Part = {};

export function listIn(holder: Part, name: string): readonly Part[] {
  const value = holder[name] ?? NO_PARTS;
  if (Array.isArray(value) && value.every(isObject)) return value;
  throw new HttpError(400, `${name} must be a list of objects`);
}

export function objectIn(holder: Part, name: string): Part {
  const value = holder[name] ?? EMPTY;
  if (isObject(value)) return value;
  throw new HttpError(400, `${name} must be an object`);
}

export function textIn(holder: Part, name: string): string {
  const value = holder[name] ?? '';
  if (typeof value === 'string') return value;
  throw new HttpError(400, `${name} must be a string`);
}
