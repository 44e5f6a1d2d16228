import { type FSWatcher, watch } from 'node:fs';
import { join } from 'node:path';

const MOST_FOLDERS = 64;

/** Tells at once of files that come, go or are renamed. It is only a hint, since not every file system gives events. */
export class FolderWatch {
  readonly #watchers = new Map<string, FSWatcher>();

  constructor(private readonly onRename: (path: string) => void) {}

  /** Watches these folders from now on, and no others. */
  follow(folders: readonly string[]): void {
    const wanted = [...new Set(folders)].slice(0, MOST_FOLDERS);
    for (const folder of this.#watchers.keys()) if (!wanted.includes(folder)) this.#stop(folder);
    for (const folder of wanted) if (!this.#watchers.has(folder)) this.#start(folder);
  }

  #start(folder: string): void {
    try {
      const watcher = watch(folder, { persistent: false }, (event, name) => {
        if (event === 'rename' && name) this.onRename(join(folder, name));
      });
      this.#watchers.set(
        folder,
        watcher.on('error', () => this.#stop(folder)),
      );
    } catch {
      // The folder may not exist yet. Polling finds its files all the same.
    }
  }

  #stop(folder: string): void {
    this.#watchers.get(folder)?.close();
    this.#watchers.delete(folder);
  }
}
