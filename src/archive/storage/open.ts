import { resolve } from 'node:path';
import { noteFile } from '../format/layout.js';
import { FolderStorage } from './folder.js';
import { S3Storage } from './s3.js';
import type { LockMode, Storage } from './storage.js';

export const LOCK_SETTINGS = ['compliance', 'governance', 'off'] as const;
export type LockSetting = (typeof LOCK_SETTINGS)[number];

export const isS3Url = (location: string): boolean => location.startsWith('s3:');

/**
 * Opens a folder, or `s3://BUCKET/PREFIX`. Without `objectLock`, S3 is locked as its archive's first note is, and one
 * request finds that out. Rejects with `ConfigError`.
 */
export async function openStorage(location: string, objectLock?: LockSetting): Promise<Storage> {
  if (!isS3Url(location)) return new FolderStorage(resolve(location));
  const storage = await S3Storage.open(location);
  const mode: LockMode | 'off' | undefined = objectLock ?? (await storage.lockOf(noteFile(0)))?.mode;
  storage.lockIn(mode === 'off' ? undefined : mode);
  return storage;
}
