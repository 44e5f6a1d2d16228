/** What our adapters are made of, for covering another framework. */
import { z } from 'zod';
import { parseConfig } from '../../support/config.js';
import { GuardedRun as Run } from '../guarded-run.js';
import { type GuardOptions, guardSchema } from '../options.js';

export type { Response } from '../guarded-run.js';
export type { ToolOptions } from '../guarded-tool-call.js';
export { JsonView } from '../json-view.js';
export type { GuardOptions } from '../options.js';
export { isStop } from '../stops.js';
export type { Piece, StreamGate, StreamOptions } from '../streaming/stream-gate.js';

const frameworkSchema = z.string().regex(/^[a-z0-9_-]+$/, 'must be lower-case letters, digits, "_" and "-"');

/** One run of an agent. Our own adapters check their options once for many runs; this checks them for each. */
export class GuardedRun extends Run {
  /** Throws `ConfigError`. */
  constructor(options: GuardOptions, framework: string) {
    super(
      parseConfig(guardSchema, options, 'GuardedRun'),
      parseConfig(frameworkSchema, framework, 'GuardedRun.framework'),
    );
  }
}
