/**
 * The kernel's exclusive locks, which end when their process dies. A lock is always on a file of its own, because on
 * Windows it bars even its owner's other handles from reading the file.
 */
import { closeSync, constants, fstatSync, openSync, rmSync } from 'node:fs';
import module from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigError } from './config.js';
import { codeOf } from './errors.js';

export type Unlock = () => void;

interface Addon {
  /** Throws with the code EAGAIN if another descriptor has the lock. */
  tryLock(fd: number, offset: number, length: number, exclusive: boolean): void;
}

export class LocksUnavailable extends ConfigError {}

const POLL_MS = 2;

let addon: Addon | undefined;

/**
 * The package's own loader computes the path, which hides the file from tools that trace a deployment. It also refuses
 * Alpine, although the Linux builds use only calls that musl has. So each build is named here.
 */
function loadAddon(): Addon {
  const require = module.createRequire(import.meta.url ?? __filename);
  switch (`${process.platform}-${process.arch}`) {
    case 'linux-x64':
      return require('fs-native-extensions/prebuilds/linux-x64/fs-native-extensions.node');
    case 'linux-arm64':
      return require('fs-native-extensions/prebuilds/linux-arm64/fs-native-extensions.node');
    case 'darwin-x64':
      return require('fs-native-extensions/prebuilds/darwin-x64/fs-native-extensions.node');
    case 'darwin-arm64':
      return require('fs-native-extensions/prebuilds/darwin-arm64/fs-native-extensions.node');
    case 'win32-x64':
      return require('fs-native-extensions/prebuilds/win32-x64/fs-native-extensions.node');
    case 'win32-arm64':
      return require('fs-native-extensions/prebuilds/win32-arm64/fs-native-extensions.node');
    default:
      throw new Error('it has no build for this platform');
  }
}

/** Loads on first use, since only disks need it. Throws `LocksUnavailable`. */
function lockAddon(): Addon {
  try {
    addon ??= loadAddon();
    return addon;
  } catch (cause) {
    const fix = 'In a bundler, mark verdictlog as external, or give the pipeline `directory: false`';
    throw new LocksUnavailable(`file locks need the addon of fs-native-extensions, which does not load. ${fix}`, {
      cause,
    });
  }
}

/** Gives the descriptor that has the lock, or `undefined` if another has it, in any process. */
function openLocked(path: string): number | undefined {
  const { tryLock } = lockAddon();
  const fd = openSync(path, constants.O_RDWR | constants.O_CREAT);
  try {
    tryLock(fd, 0, 0, true);
    return fd;
  } catch (error) {
    closeSync(fd);
    if (codeOf(error) === 'EAGAIN') return undefined;
    throw error;
  }
}

/** Takes the lock unless it is held. The file stays. */
export function tryLock(path: string): Unlock | undefined {
  const fd = openLocked(path);
  return fd === undefined ? undefined : () => closeSync(fd);
}

/** Takes the lock unless it is held. The file is removed with the lock, for places that belong to the user. */
export function tryTransientLock(path: string): Unlock | undefined {
  for (;;) {
    const fd = openLocked(path);
    if (fd === undefined) return undefined;
    // A lock on a file that its last holder has just removed would exclude nobody.
    if (fstatSync(fd).nlink > 0) {
      return () => {
        try {
          rmSync(path, { force: true });
        } finally {
          closeSync(fd);
        }
      };
    }
    closeSync(fd);
  }
}

/** Tries until it has the lock, or the signal aborts. */
export async function waitForLock(take: () => Unlock | undefined, signal?: AbortSignal): Promise<Unlock> {
  for (;;) {
    const unlock = take();
    if (unlock) return unlock;
    await sleep(POLL_MS, undefined, { signal });
  }
}
