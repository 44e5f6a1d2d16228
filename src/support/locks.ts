/**
 * The kernel's exclusive locks, which end when their process dies. A lock is always on a file of its own, because on
 * Windows it bars even its owner's other handles from reading the file.
 */
import { closeSync, constants, fstatSync, openSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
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
 * The builds of fs-native-extensions, which `npm run build` copies here. That package's own loader computes the path,
 * which hides the file from the tools that trace or bundle a deployment. It also refuses Alpine, although the Linux
 * builds use only calls that musl has.
 */
function addonFor(platform: string): URL {
  switch (platform) {
    case 'darwin-arm64':
      return new URL('./locks.generated.darwin-arm64.node', import.meta.url);
    case 'darwin-x64':
      return new URL('./locks.generated.darwin-x64.node', import.meta.url);
    case 'linux-arm64':
      return new URL('./locks.generated.linux-arm64.node', import.meta.url);
    case 'linux-x64':
      return new URL('./locks.generated.linux-x64.node', import.meta.url);
    case 'win32-arm64':
      return new URL('./locks.generated.win32-arm64.node', import.meta.url);
    case 'win32-x64':
      return new URL('./locks.generated.win32-x64.node', import.meta.url);
    default:
      throw new Error(`it has no build for ${platform}`);
  }
}

function loadAddon(): Addon {
  const loaded = { exports: {} };
  process.dlopen(loaded, fileURLToPath(addonFor(`${process.platform}-${process.arch}`).href));
  return loaded.exports as Addon;
}

/** Loads on first use, since only disks need it. Throws `LocksUnavailable`. */
function lockAddon(): Addon {
  try {
    addon ??= loadAddon();
    return addon;
  } catch (cause) {
    const fix = 'In a bundler, mark verdictlog as external, or give the pipeline `directory: false`';
    throw new LocksUnavailable(`file locks need a native addon, which does not load. ${fix}`, {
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
