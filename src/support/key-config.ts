import { z } from 'zod';
import { parseConfig } from './config.js';
import { messageOf } from './errors.js';
import { readSecret } from './secret.js';

const KEY_CHARACTERS = 32;

/** Random bytes would be read as text, in which many of them are one and the same character. */
const keyTextSchema = z
  .string()
  .refine(
    (key) => /^[!-~]+$/.test(key) && key.length >= KEY_CHARACTERS,
    `the key must be one word of at least ${KEY_CHARACTERS} ASCII characters, as from "openssl rand -hex 32"`,
  );

/** A key for a keyed hash, as `key` or as `keyFile`. It gives the key, so that checking a config checks the key too. */
export const keySchema = z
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
  .pipe(keyTextSchema);

/** Throws `ConfigError`. */
export const readKeyFile = (keyFile: string): string => parseConfig(keySchema, { keyFile }, keyFile);
