import { noteFile } from '../archive/format/layout.js';
import { loadArchive } from '../archive/reader/load.js';
import { FolderStorage } from '../archive/storage/folder.js';
import { isS3Url, type LockSetting, openStorage } from '../archive/storage/open.js';
import { S3Storage } from '../archive/storage/s3.js';
import { checkStore } from '../archive/storage/s3-probe.js';
import { type Copied, copyArchive } from '../archive/writer/copy.js';
import { ledgerLock } from '../archive/writer/object-locks.js';
import { ConfigError } from '../support/config.js';
import { counted, EXIT, printLines } from './output.js';
import { showProgress } from './progress.js';

export async function copy(from: string, to: string, { objectLock }: { objectLock?: LockSetting }): Promise<number> {
  if (!isS3Url(to) && objectLock && objectLock !== 'off') throw new ConfigError('--object-lock needs a target on S3');
  const source = await openStorage(from);
  const target = await openStorage(to, objectLock);
  if (source.location === target.location) throw new ConfigError('give two different places');
  const { policy } = (await loadArchive(source)).state;
  if (target instanceof FolderStorage) await target.makeFolder();
  if (target instanceof S3Storage) {
    if (!objectLock && !(await target.lockOf(noteFile(0))))
      throw new ConfigError(
        'for the first copy to S3, give --object-lock compliance, governance or off. Compliance cannot be undone',
      );
    await checkStore(target, ledgerLock(policy, await target.now()).given);
  }
  const copied: Copied = { files: 0, bytes: 0 };
  const amount = (): string => `${counted(copied.files, 'file')} (${(copied.bytes / 1e6).toFixed(1)} MB)`;
  const hideProgress = showProgress(() => ({ fraction: undefined, text: `${amount()} copied` }));
  const { checkpoint } = await copyArchive(source, target, copied).finally(hideProgress);
  await printLines([`Copied ${amount()}. ${target.location} has the archive as it was at ${checkpoint.time}.`]);
  return EXIT.done;
}
