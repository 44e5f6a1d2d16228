import { z } from 'zod';
import { pointsSchema } from '../../intercept/registration.js';
import { allow, deny, type Interceptor, transform, type Verdict } from '../../intercept/verdict.js';
import type { Json } from '../../record/json.js';
import { parseConfig } from '../../support/config.js';
import { Masking } from './masking.js';
import { KINDS, Scanner } from './scanner.js';
import { userPattern } from './user-pattern.js';

const redactSchema = z
  .strictObject({
    /** The built-in kinds to look for. */
    kinds: z.array(z.enum(KINDS)).default([...KINDS]),
    /** Kinds of your own. Each name appears in masks and records. */
    patterns: z
      .record(
        z.string().regex(/^[A-Za-z][\w-]{0,63}$/),
        z.instanceof(RegExp, { error: 'must be a regular expression' }),
        'give each pattern a name of letters, digits, "_" and "-", as in { order: /ORD-\\d+/ }',
      )
      .default({}),
    action: z.enum(['mask', 'deny']).default('mask'),
    /** By default, every point that takes a transform. */
    points: pointsSchema.default([
      'input',
      'pre_model_call',
      'post_model_call',
      'pre_tool_call',
      'post_tool_call',
      'output',
    ]),
  })
  .refine(({ kinds, patterns }) => kinds.length + Object.keys(patterns).length > 0, 'give a kind or a pattern');

export type RedactOptions = z.input<typeof redactSchema>;

/** Masks sensitive values anywhere in a target, or denies it. The record names only their kinds. Throws `ConfigError`. */
export function redact(options: RedactOptions = {}): Interceptor {
  const { kinds, patterns, action, points } = parseConfig(redactSchema, options, 'redact');
  const userPatterns = Object.entries(patterns).map(([kind, pattern]) => userPattern(kind, pattern));
  const scanner = new Scanner(new Set(kinds), userPatterns);

  const intercept: Interceptor['intercept'] = ({ interception_point, target }): Verdict => {
    if (!points.includes(interception_point)) return allow();
    const masking = new Masking(scanner);
    const masked = masking.value(target as Json);
    if (masking.kinds.size === 0) return allow();
    const found = [...masking.kinds].sort().join();
    // A longer path would put keys of the content in the record.
    return action === 'deny' ? deny(`found:${found}`) : transform('$target', masked, `redacted:${found}`);
  };
  if (userPatterns.some(({ isAnchored }) => isAnchored)) return { points, intercept };
  return {
    points,
    intercept,
    settledPrefix: (text) => scanner.lastSplit(text),
    cleanPrefix(text) {
      const split = scanner.lastSplit(text);
      return scanner.find(text.slice(0, split))[0]?.start ?? split;
    },
  };
}
