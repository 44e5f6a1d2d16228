import { z } from 'zod';
import type { Factory, Processor } from '../../src/pipeline/contracts.js';
import { parseConfig } from '../../src/support/config.js';
import { messageOf } from '../../src/support/errors.js';
import { readSecret } from '../../src/support/secret.js';
import { Pseudonyms } from './pseudonyms.js';

const KEY_BYTES = 32;

/** Gives the key, so that checking a config checks the key too. */
const schema = z
  .strictObject({ key: z.string().optional(), keyFile: z.string().min(1).optional() })
  .refine(({ key, keyFile }) => (key === undefined) !== (keyFile === undefined), 'give one of key and keyFile')
  .transform(({ key, keyFile }, context) => {
    try {
      return (key ?? readSecret(keyFile as string)).trim();
    } catch (error) {
      context.addIssue({ code: 'custom', path: ['keyFile'], message: messageOf(error) });
      return z.NEVER;
    }
  })
  // Random bytes would be read as text, in which many of them are one and the same character.
  .refine(
    (key) => /^[!-~]+$/.test(key) && key.length >= KEY_BYTES,
    `the key must be one word of at least ${KEY_BYTES} ASCII characters, as from "openssl rand -hex 32"`,
  );

export type PseudonymiseOptions = z.input<typeof schema>;

function create(key: string): Processor {
  const pseudonyms = new Pseudonyms(key);
  return ({ entries, spans, notices }) => ({
    entries: entries.map((entry) => pseudonyms.entry(entry)),
    spans: spans.map((span) => pseudonyms.span(span)),
    notices: notices?.map((notice) => pseudonyms.notice(notice)),
  });
}

export const factory: Factory<Processor, typeof schema> = { type: 'pseudonymise', schema, create };

/** Replaces identities, and the ids of sessions and people, with a keyed hash. Throws `ConfigError`. */
export function pseudonymise(options: PseudonymiseOptions): Processor {
  return create(parseConfig(schema, options, 'pseudonymise'));
}
