import { z } from 'zod';

/** Wrong usage or configuration. The command line exits with 2 on it. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';
}

/** A union fails once for each of its shapes; the one that the value was meant to have says the most. */
function problems(issue: z.core.$ZodIssue, parent: PropertyKey[]): string[] {
  const path = [...parent, ...issue.path];
  const where = path.map(String).join('.');
  if (issue.code === 'unrecognized_keys') return issue.keys.map((key) => `${where}: unknown key "${key}"`);
  if (issue.code === 'invalid_union') {
    const meant = issue.errors.find((issues) => issues.every((it) => it.path.length > 0 || it.code !== 'invalid_type'));
    if (meant) return meant.flatMap((inner) => problems(inner, path));
  }
  return [`${where}: ${issue.message}`];
}

/** Checks options whole. The error names each wrong key under `name`, and quotes no value: it may be a secret. */
export function parseConfig<Schema extends z.ZodType>(schema: Schema, value: unknown, name: string): z.output<Schema> {
  // Options are checked once or a few times, so compiling their schema would cost more than it saves (measured).
  const result = schema.safeParse(value, { jitless: true });
  if (result.success) return result.data;
  throw new ConfigError(result.error.issues.flatMap((issue) => problems(issue, [name])).join('\n'));
}

export function callable<Signature>(): z.ZodType<Signature, Signature> {
  return z.custom<Signature>((value) => typeof value === 'function', 'must be a function');
}

/** An object of the caller's, passed through as it is, that has these methods. */
export function withMethods<Shape>(...methods: (keyof Shape & string)[]): z.ZodType<Shape, Shape> {
  const hasAll = (value: unknown): boolean =>
    methods.every((method) => typeof (value as Shape)?.[method] === 'function');
  return z.custom<Shape>(hasAll, `must be an object with ${methods.map((method) => `${method}()`).join(', ')}`);
}

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
export const milliseconds = z.number().positive().max(MAX_TIMER_MS);
