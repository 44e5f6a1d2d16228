import type { z } from 'zod';
import { type Factory, type Processor, trust } from '../../src/pipeline/contracts.js';
import { parseConfig } from '../../src/support/config.js';
import { keySchema as schema } from '../../src/support/key-config.js';
import { Pseudonyms } from './pseudonyms.js';

export type PseudonymiseOptions = z.input<typeof schema>;

function create(key: string): Processor {
  const pseudonyms = new Pseudonyms(key);
  return trust(({ entries, spans, notices }) => ({
    entries: entries.map((entry) => pseudonyms.entry(entry)),
    spans: spans.map((span) => pseudonyms.span(span)),
    notices: notices?.map((notice) => pseudonyms.notice(notice)),
  }));
}

export const factory: Factory<Processor, typeof schema> = { type: 'pseudonymise', schema, create };

/** Replaces identities, and the ids of sessions and people, with a keyed hash. Throws `ConfigError`. */
export function pseudonymise(options: PseudonymiseOptions): Processor {
  return create(parseConfig(schema, options, 'pseudonymise'));
}
