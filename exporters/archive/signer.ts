import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type PublicKey, readSigningKey, type SigningKey, writeNewKey } from '../../src/archive/format/keys.js';
import type { ExporterHost } from '../../src/pipeline/contracts.js';
import { ConfigError } from '../../src/support/config.js';
import { type ArchiveConfig, isInside } from './config.js';

async function defaultKey(id: string, config: ArchiveConfig, host: ExporterHost, exists: boolean): Promise<SigningKey> {
  if (host.directory === undefined)
    throw new ConfigError(`the exporter "${id}" needs a \`key\`: no directory keeps one`);
  const path = resolve(join(host.directory, 'keys', `${encodeURIComponent(id)}.key`));
  if (config.directory && isInside(config.directory, path))
    throw new ConfigError(`the exporter "${id}" needs a \`key\` outside its folder`);
  if (existsSync(path)) return readSigningKey(path);
  if (exists)
    throw new ConfigError(
      `the archive ${config.url ?? config.directory} exists, and its key ${path} is missing: restore it, or give \`key\`. All its writers need the same key`,
    );
  const key = await writeNewKey(path);
  host.log('warn', `has made the signing key ${path}. Back it up, and give ${path}.pub to whoever verifies`);
  return key;
}

/** The key that the archive has now, and then the configured one if that is another. Rejects with `ConfigError`. */
export async function keysFor(
  id: string,
  config: ArchiveConfig,
  host: ExporterHost,
  current?: PublicKey,
): Promise<SigningKey[]> {
  const key = config.key ? readSigningKey(config.key) : await defaultKey(id, config, host, current !== undefined);
  if (!current || current.text === key.publicKey.text) return [key];
  const previous = config.previousKey ? readSigningKey(config.previousKey) : undefined;
  if (previous?.publicKey.text === current.text) return [previous, key];
  throw new ConfigError(
    `the archive ${config.url ?? config.directory} has the key ${current.label}: give that as \`key\`, or as \`previousKey\` to replace it`,
  );
}
