import { z } from 'zod';
import { INTERCEPTION_POINTS, type InterceptionPoint } from '../record/types.js';
import { ConfigError, callable, parseConfig } from '../support/config.js';
import { triedBy } from './shadow.js';
import type { Interceptor } from './verdict.js';

/** An interceptor as an emitter keeps it. What it says about itself is read once, when it is registered. */
export interface Registration {
  interceptor: Interceptor;
  name: string | undefined;
  points: ReadonlySet<InterceptionPoint>;
  /** Its verdicts are recorded, and count as allows. */
  isShadow: boolean;
}

export const pointsSchema = z.array(z.enum(INTERCEPTION_POINTS)).min(1);

const declarationSchema = z
  .object({
    points: pointsSchema.default([...INTERCEPTION_POINTS]),
    cleanPrefix: callable().optional(),
    settledPrefix: callable().optional(),
  })
  .refine(({ cleanPrefix, settledPrefix }) => cleanPrefix || !settledPrefix, 'settledPrefix needs cleanPrefix');

/** Throws `ConfigError`, which names the function that was `called`. */
export function registrationOf(given: Interceptor, name: string | undefined, called: string): Registration {
  if (typeof given?.intercept !== 'function') throw new ConfigError(`${called}: give an object with intercept()`);
  if (name !== undefined && typeof name !== 'string') throw new ConfigError(`${called}: the name must be a string`);
  const { cleanPrefix, settledPrefix } = given;
  const { points } = parseConfig(declarationSchema, { points: given.points, cleanPrefix, settledPrefix }, called);
  const tried = triedBy.get(given);
  return { interceptor: tried ?? given, name, points: new Set(points), isShadow: tried !== undefined };
}
