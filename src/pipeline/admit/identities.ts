/** Where the key for identities comes from: the options, the state directory, or this process alone. */
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { IdentityKey } from '../../record/identity-key.js';
import { ConfigError } from '../../support/config.js';
import { ignore, messageOf } from '../../support/errors.js';
import { isDiskFull, parentsOfMade, syncDirectory, writeAndSync } from '../../support/files.js';
import { keySchema, readKeyFile } from '../../support/key-config.js';
import { tryTransientLock, waitForLock } from '../../support/locks.js';
import type { Log } from '../../support/log.js';

const SAVE_AGAIN_MS = 500;

/** Gives `keep`, the text of a key, or nothing for the default. */
export const identitiesSchema = z
  .union([z.literal('keep'), keySchema], 'must be `keep`, or have a `key` or a `keyFile`')
  .optional();

export type Identities = z.output<typeof identitiesSchema>;

/** Is called for each record that needs the key. */
export type KeySource = () => IdentityKey;

const newSecret = (): string => randomBytes(32).toString('hex');

let processKey: IdentityKey | undefined;

/** The key that `identities` gives, none for `keep`, and otherwise one that lasts as long as the process. */
export function givenOrProcessKey(identities: Identities, log: Log): KeySource | undefined {
  if (identities === 'keep') return undefined;
  let key = identities === undefined ? undefined : new IdentityKey(identities);
  return () => {
    if (key) return key;
    const cause =
      'a record has identities with no salt, and they are keyed with a key that lasts only as long as this process';
    log.write(
      'warn',
      'identity_key_unsaved',
      `${cause}. To find such an entry by its context later, give \`identities\` a key`,
    );
    processKey ??= new IdentityKey(newSecret());
    key = processKey;
    return key;
  };
}

/** Writes the secret to a file of the folder, unless that exists. Processes that start together take turns. */
async function saveSecret(folder: string, name: string, secret: string): Promise<boolean> {
  const firstMade = await mkdir(folder, { recursive: true, mode: 0o700 });
  const unlock = await waitForLock(() => tryTransientLock(join(folder, '.identity.lock')));
  try {
    if (existsSync(join(folder, name))) return false;
    const draft = join(folder, '.identity.draft');
    await writeAndSync(draft, `${secret}\n`, 'w', 0o600);
    await rename(draft, join(folder, name));
  } finally {
    unlock();
  }
  // The start does not wait for these. The spool's first fsync, which any acknowledgement follows, queues behind them.
  for (const path of [folder, ...parentsOfMade(folder, firstMade)]) syncDirectory(path).catch(ignore);
  return true;
}

/** A full disk must not stop a start, since only a start delivers what fills it. The key is saved once there is room. */
function saveWhenThereIsRoom(folder: string, secret: string): void {
  const save = async (): Promise<void> => {
    // If another process has saved its key first, ours is kept too, for the entries that it has keyed.
    if (!(await saveSecret(folder, 'identity.key', secret)))
      await saveSecret(folder, `identity-${Date.now()}.key`, secret);
  };
  const tryToSave = async (isLastTry: boolean): Promise<void> => {
    clearTimeout(timer);
    process.off('beforeExit', beforeExit);
    await save().catch((error) => {
      if (isDiskFull(error) && !isLastTry) saveWhenThereIsRoom(folder, secret);
    });
  };
  // A short run, such as that of `ship`, may be over before the timer fires.
  const beforeExit = (): void => void tryToSave(true);
  const timer = setTimeout(() => tryToSave(false), SAVE_AGAIN_MS).unref();
  process.on('beforeExit', beforeExit);
}

async function keyInDirectory(directory: string, log: Log): Promise<IdentityKey> {
  const folder = resolve(directory, 'keys');
  const path = join(folder, 'identity.key');
  if (existsSync(path)) return new IdentityKey(readKeyFile(path));
  const secret = newSecret();
  try {
    await saveSecret(folder, 'identity.key', secret);
  } catch (error) {
    if (!isDiskFull(error)) throw cannotUseDirectory(directory, error);
    log.write(
      'warn',
      'identity_key_unsaved',
      `the disk is full, so the identity key is saved in ${path} once there is room`,
    );
    saveWhenThereIsRoom(folder, secret);
    return new IdentityKey(secret);
  }
  return new IdentityKey(readKeyFile(path));
}

export function cannotUseDirectory(directory: string, error: unknown): ConfigError {
  if (error instanceof ConfigError) return error;
  const fix = 'Give a writable `directory`, or `directory: false` to queue in memory where no disk lasts.';
  return new ConfigError(`cannot keep a spool in ${resolve(directory)}: ${messageOf(error)}. ${fix}`, { cause: error });
}

/** Makes the key in the directory at the first start, unless `identities` is given. Rejects with `ConfigError`. */
export async function openIdentityKey(
  { identities, directory }: { identities?: Identities; directory: string | false },
  log: Log,
): Promise<KeySource | undefined> {
  if (identities !== undefined || directory === false) return givenOrProcessKey(identities, log);
  const key = await keyInDirectory(directory, log);
  return () => key;
}
