import { sha256 } from '../format/checkpoint.js';
import { Damage, Missing } from '../format/damage.js';
import type { Cache } from '../storage/cache.js';
import { type Part, type Storage, type Stored, type Version, versionsOf } from '../storage/storage.js';

/** Says what is wrong with what was read, as the rest of a sentence that begins with the file's name. */
export type Check = (stored: Stored) => string | undefined;

/**
 * Reads an archive's files by what they must contain. Object Lock does not stop a delete marker or a newer version
 * from hiding an object, so when the latest version is not the signed one, it looks for one that is.
 */
export class CheckedFiles {
  /** Hears of each file whose signed version lies under a delete marker or a newer version. */
  onHidden: ((name: string) => void) | undefined;

  constructor(
    readonly storage: Storage,
    private readonly cache?: Cache,
  ) {}

  /** Throws `Damage`. */
  async read(name: string, check: Check, range?: Part['range']): Promise<Buffer> {
    const latest = await this.storage.get(name, { range });
    let fault = latest && check(latest);
    if (latest && !fault) return latest.bytes;
    for (const version of this.storage.folder ? [] : await versionsOf(this.storage, name)) {
      const stored = await this.storage.get(name, { range, version });
      if (!stored) continue;
      const faultOfVersion = check(stored);
      fault ??= faultOfVersion;
      if (faultOfVersion) continue;
      this.onHidden?.(name);
      return stored.bytes;
    }
    throw fault ? new Damage(`${name} ${fault}`) : new Missing(name);
  }

  /** As `read`, for content that is known by its hash, and so may come from the cache. */
  async readHashed(name: string, hash: string, check?: Check, range?: Part['range']): Promise<Buffer> {
    const cached = await this.cache?.get(hash);
    if (cached && sha256(cached) === hash) return cached;
    const checkAll: Check = (stored) =>
      check?.(stored) ??
      (sha256(stored.bytes) === hash ? undefined : 'is not what was signed: it was changed, cut or swapped');
    const bytes = await this.read(name, checkAll, range);
    await this.cache?.put(hash, bytes);
    return bytes;
  }

  /** One version of a note, which the caller checks. A version never changes, so it may come from the cache. */
  async readNote(name: string, version: Version = {}): Promise<string | undefined> {
    const key = version.tag && `${this.storage.location}/${name} ${version.id} ${version.tag}`;
    const cached = key && (await this.cache?.get(key));
    // Its hash follows it, since a copy that a crash has cut would pass for a damaged archive.
    const [note = '', hash] = cached ? cached.toString().split('\0') : [];
    if (hash && hash === sha256(note)) return note;
    const fetched = (await this.storage.get(name, { version }))?.bytes.toString();
    if (key && fetched) await this.cache?.put(key, Buffer.from(`${fetched}\0${sha256(fetched)}`));
    return fetched;
  }
}
