/** Many stores answer as S3 does, and ignore a condition or a lock. So a writer tries both before it trusts one. */

import { ConfigError } from '../../support/config.js';
import { noteFile } from '../format/layout.js';
import type { S3Storage } from './s3.js';
import { statusOf } from './s3-client.js';

export const PROBE_FILE = 'probe';
const CONTENT = Buffer.from('verdictlog writes this object to check that the store honours conditions and locks.\n');

async function checkConditions(storage: S3Storage, lockedUntil: number): Promise<void> {
  const isNew = await storage.create(PROBE_FILE, CONTENT, lockedUntil);
  const isReplaced = isNew && (await storage.create(PROBE_FILE, CONTENT, lockedUntil));
  if (isReplaced || (await storage.create(PROBE_FILE, CONTENT, lockedUntil, { tag: `"${'0'.repeat(32)}"` })))
    throw new ConfigError(
      `${storage.location} does not honour conditional writes (If-None-Match and If-Match), so two writers could overwrite each other's entries: use another store`,
    );
}

/** Rejects with `ConfigError` if the store cannot keep an archive as it was asked to. */
export async function checkStore(storage: S3Storage, lockedUntil: number): Promise<void> {
  const mode = storage.lock?.mode === 'compliance' ? undefined : (await storage.lockOf(noteFile(0)))?.mode;
  if (mode && mode !== storage.lock?.mode)
    throw new ConfigError(
      `${storage.location} is locked in ${mode} mode, and what is added must be too: give that mode`,
    );
  const noLock = (cause?: unknown): ConfigError =>
    new ConfigError(
      `${storage.location} does not enforce Object Lock: use a bucket that has it enabled, or give objectLock: off`,
      { cause },
    );
  try {
    await checkConditions(storage, lockedUntil);
    if (!storage.lock || !(await storage.remove(PROBE_FILE))) return;
    // The lock of an earlier start's probe may have run out, so only a new one tells.
    await storage.put(PROBE_FILE, CONTENT, lockedUntil);
  } catch (error) {
    throw storage.lock && statusOf((error as Error).cause ?? {}) === 400 ? noLock(error) : error;
  }
  if (await storage.remove(PROBE_FILE)) throw noLock();
}
