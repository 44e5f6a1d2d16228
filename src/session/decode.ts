import { isDeepStrictEqual } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { contentFree } from '../intercept/host-error.js';
import { JsonReader, sameJson } from '../intercept/plain-json.js';
import type { MessageType } from '../protocol/message.js';
import { isObject, type Json } from '../record/json.js';
import { InvalidMessage } from './errors.js';

/** A valid message. Nothing in it can be changed. */
export interface Decoded {
  type: MessageType;
  /** What the journal stores and interceptors see. */
  json: Json;
  /** What the schema makes of that, for participants. */
  payload: unknown;
}

function freeze<Value>(value: Value): Value {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  // An instance that a schema gives may be the application's own.
  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return value;
  Object.freeze(value);
  for (const key in value) freeze(value[key]);
  return value;
}

const keyOf = (step: PropertyKey | StandardSchemaV1.PathSegment): string =>
  String(typeof step === 'object' ? step.key : step);

/** A schema's words and the keys of a payload may be content, so the message names only members that the schema declares. */
function invalid(type: MessageType, issues: readonly StandardSchemaV1.Issue[]): InvalidMessage {
  const { properties } = type.jsonSchema;
  const members = new Set(issues.map(({ path = [] }) => path.map(keyOf)[0] ?? ''));
  const declared = [...members].filter((member) => isObject(properties) && Object.hasOwn(properties, member));
  const details = issues.map(({ path = [], message }) => `${['payload', ...path.map(keyOf)].join('.')}: ${message}`);
  const where = declared.length > 0 ? `, at ${declared.join(', ')}` : '';
  return new InvalidMessage(`the payload does not fit the schema of ${type.name}${where}`, details.join('\n'));
}

function decodedFrom(type: MessageType, json: Json, result: StandardSchemaV1.Result<unknown>): Decoded {
  if (result.issues) throw invalid(type, result.issues);
  return { type, json, payload: freeze(result.value) };
}

const schemaFailure = (type: MessageType, error: unknown): InvalidMessage =>
  new InvalidMessage(`the schema of ${type.name} failed on the payload: ${contentFree(error)}`);

/** Checks JSON that nobody else holds. A promise only if the schema gives one. Fails with `InvalidMessage`. */
export function decodeJson(type: MessageType, json: Json): Decoded | Promise<Decoded> {
  let result: ReturnType<MessageType['schema']['~standard']['validate']>;
  try {
    result = type.schema['~standard'].validate(freeze(json));
  } catch (error) {
    throw schemaFailure(type, error);
  }
  if (!(result instanceof Promise)) return decodedFrom(type, json, result);
  return result.then(
    (settled) => decodedFrom(type, json, settled),
    (error) => Promise.reject(schemaFailure(type, error)),
  );
}

function toJson(type: MessageType, payload: unknown): Json {
  try {
    return new JsonReader().read(payload);
  } catch (error) {
    throw new InvalidMessage(`the payload of ${type.name} is no JSON: ${contentFree(error)}`);
  }
}

/** A message with no payload may leave it out, and a model may write it as null. */
export function payloadOf({ jsonSchema }: MessageType, said: unknown): unknown {
  const { payload = {} } = said as { payload?: unknown };
  const takesNone = payload === null && jsonSchema.type === 'object' && jsonSchema.required === undefined;
  return takesNone ? {} : payload;
}

/** Checks what a participant said. A promise only if the schema gives one, or changes the payload. */
export function decode(type: MessageType, payload: unknown): Decoded | Promise<Decoded> {
  const decoded = decodeJson(type, toJson(type, payload));
  return decoded instanceof Promise || !sameJson(decoded.json, decoded.payload) ? recallable(type, decoded) : decoded;
}

/**
 * Where the schema fills in or strips members, its result is what is stored, so that a recall gives the same payload.
 * A schema that converts values gets its input stored, and converts again.
 */
async function recallable(type: MessageType, first: Decoded | Promise<Decoded>): Promise<Decoded> {
  const decoded = await first;
  if (sameJson(decoded.json, decoded.payload)) return decoded;
  try {
    const again = await decodeJson(type, toJson(type, decoded.payload));
    if (sameJson(again.json, again.payload)) return again;
  } catch {
    // The result is no valid input, so the schema converts.
  }
  if (isDeepStrictEqual(decoded.payload, (await decodeJson(type, decoded.json)).payload)) return decoded;
  throw new InvalidMessage(
    `the schema of ${type.name} converts a value and gives another result each time, so no resume could recall it`,
  );
}
