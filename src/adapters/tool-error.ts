import { types } from 'node:util';
import { isObject } from '../record/json.js';
import { messageOf } from '../support/errors.js';

/** How a framework hands on what a tool throws. */
export interface ErrorView {
  /** All of the error that goes further, for the interceptors. */
  show(error: unknown): unknown;
  /** What to throw, now that `passed` is what the verdict has made of `shown`. */
  restore(error: unknown, passed: unknown, shown: unknown): unknown;
}

const isNative = (error: unknown): error is Error => error instanceof Error || types.isNativeError(error);

/** A status or an error code, which holds no content. */
function isCode([name, value]: [string, unknown]): boolean {
  if (typeof value === 'string') return (name === 'name' || name === 'code') && /^\w{1,64}$/.test(value);
  return typeof value === 'boolean' || (typeof value === 'number' && Math.abs(value) < 100_000);
}

/** The error itself if it holds only its message and codes. Otherwise a copy of its class that holds no more. */
function withoutDetails(error: Error): Error {
  const members = Object.entries(error).filter(([name]) => name !== 'message');
  if (members.every(isCode) && !('cause' in error || 'errors' in error || 'toJSON' in error)) return error;
  const copy = Object.setPrototypeOf(new Error(messageOf(error)), Object.getPrototypeOf(error));
  Object.defineProperties(copy, { stack: { value: error.stack }, toJSON: { value: undefined } });
  for (const [name, value] of members.filter(isCode)) Object.defineProperty(copy, name, { value, enumerable: true });
  return copy;
}

export const asText = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));

/** An error is judged by its message, which is what a model reads. Its other members are not, so they go no further. */
export const messageOnly: ErrorView = {
  show: (error) => (isNative(error) ? messageOf(error) : error),
  restore(error, passed, shown) {
    if (passed !== shown) return new Error(asText(passed));
    return isNative(error) ? withoutDetails(error) : error;
  },
};

/** For JSON-RPC, where a client gets the `code`, the `message` and the `data` of whatever is thrown. */
export const messageAndData: ErrorView = {
  show(error) {
    if (!isObject(error)) return error;
    return error.data === undefined ? (error.message ?? null) : { message: error.message, data: error.data };
  },
  restore(error, passed, shown) {
    if (passed === shown) return error;
    const { message, data } = isObject(passed) && 'message' in passed ? passed : { message: passed, data: undefined };
    return Object.assign(new Error(asText(message)), { code: isObject(error) ? error.code : undefined, data });
  },
};
