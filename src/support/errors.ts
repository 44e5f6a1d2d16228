import { types } from 'node:util';

/** `instanceof` for something thrown, which may be a proxy that throws in turn. */
export function isError<Kind extends Error>(
  error: unknown,
  kind: abstract new (...given: never[]) => Kind,
): error is Kind {
  return !types.isProxy(error) && error instanceof kind;
}

export function messageOf(error: unknown): string {
  if (!isError(error, Error) && !types.isNativeError(error)) return typeof error === 'string' ? error : 'unknown error';
  // A connection that fails on every address of a host has a code and no message.
  return error.message || codeOf(error) || error.name;
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as NodeJS.ErrnoException | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

/** The class of something thrown by code that has seen payloads, whose message may quote them. */
export function typeOf(error: unknown): string {
  try {
    const name: unknown = (error as object).constructor.name;
    return typeof name === 'string' && /^\w{1,64}$/.test(name) ? name : 'Error';
  } catch {
    return 'Error';
  }
}

export function ignore(): void {}

/** For a result that nobody awaits: if it is a promise, its rejection must not end the process. */
export function swallowRejection(result: unknown, onRejection: (error: unknown) => void = ignore): void {
  if (types.isPromise(result)) result.catch(onRejection);
}

/** How long a destination has asked to be left alone, if the error says so. */
export function retryAfterOf(error: unknown): number | undefined {
  const waitMs = (error as { retryAfterMs?: unknown } | null | undefined)?.retryAfterMs;
  return typeof waitMs === 'number' && waitMs > 0 ? waitMs : undefined;
}
