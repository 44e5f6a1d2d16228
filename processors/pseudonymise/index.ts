import { z } from 'zod';
import type { Factory, Processor } from '../../src/pipeline/contracts.js';
import { ConfigError, parseConfig } from '../../src/support/config.js';
import { messageOf } from '../../src/support/errors.js';
import { readSecret } from '../../src/support/secret.js';
import { Pseudonyms } from './pseudonyms.js';

const KEY_BYTES = 32;

const schema = z
  .strictObject({ key: z.string().optional(), keyFile: z.string().min(1).optional() })
  .refine(({ key, keyFile }) => (key === undefined) !== (keyFile === undefined), 'give one of key and keyFile');

export type PseudonymiseOptions = z.input<typeof schema>;

function keyFrom({ key, keyFile }: z.output<typeof schema>): string {
  let text: string;
  try {
    text = (key ?? readSecret(keyFile as string)).trim();
  } catch (error) {
    throw new ConfigError(`pseudonymise.keyFile: ${messageOf(error)}`);
  }
  // Random bytes would be read as text, in which many of them are one and the same character.
  if (/^[!-~]+$/.test(text) && text.length >= KEY_BYTES) return text;
  throw new ConfigError(
    `pseudonymise: the key must be one word of at least ${KEY_BYTES} ASCII characters, as from "openssl rand -hex 32"`,
  );
}

function create(config: z.output<typeof schema>): Processor {
  const pseudonyms = new Pseudonyms(keyFrom(config));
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
