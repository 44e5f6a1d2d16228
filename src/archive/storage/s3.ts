import type {
  HeadObjectOutput,
  ListObjectVersionsOutput,
  ObjectLockMode,
  PutObjectCommandInput,
  S3,
} from '@aws-sdk/client-s3';
import { ConfigError } from '../../support/config.js';
import { connectToS3, explainS3, statusOf } from './s3-client.js';
import {
  type Listed,
  type LockMode,
  type ObjectLock,
  type Part,
  type Storage,
  type Stored,
  type Version,
  versionsOf,
} from './storage.js';

/** A lock must still lie ahead when the store has read the request. */
const SHORTEST_LOCK_MS = 500;

const LOCK_MODES: Record<LockMode, ObjectLockMode> = { compliance: 'COMPLIANCE', governance: 'GOVERNANCE' };

const isAbsent = (error: unknown): boolean => statusOf(error) === 404 && (error as Error).name !== 'NoSuchBucket';

/** Throws `ConfigError`. */
export function parseS3Url(url: string): { bucket: string; prefix: string } {
  const [, bucket, path = ''] = /^s3:\/\/([a-z0-9][a-z0-9._-]+)(?:\/(.*))?$/.exec(url) ?? [];
  const parts = path.split('/').filter(Boolean);
  if (!bucket || parts.some((part) => /^\.\.?$|\p{Cc}/u.test(part)))
    throw new ConfigError('give S3 as s3://BUCKET/PREFIX');
  return { bucket, prefix: parts.map((part) => `${part}/`).join('') };
}

export class S3Storage implements Storage, ObjectLock {
  readonly location: string;
  readonly concurrency = 16;
  readonly folder = undefined;
  readonly #bucket: string;
  readonly #prefix: string;
  #client!: S3;
  #mode: LockMode | undefined;
  /** The store's clock, less this process's steady one. */
  #clockOffset: number | undefined;

  /** It sends no request yet. Rejects with `ConfigError`. */
  static async open(url: string): Promise<S3Storage> {
    const storage = new S3Storage(url);
    storage.#client = await connectToS3((date) => {
      storage.#clockOffset = date - performance.now();
    });
    return storage;
  }

  private constructor(url: string) {
    const { bucket, prefix } = parseS3Url(url);
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.location = `s3://${bucket}/${prefix}`.slice(0, -1);
  }

  get lock(): ObjectLock | undefined {
    return this.#mode && this;
  }

  get mode(): LockMode {
    return this.#mode as LockMode;
  }

  /** What is written from now on is locked in this mode. */
  lockIn(mode: LockMode | undefined): void {
    this.#mode = mode;
  }

  async get(name: string, { version, range }: Part = {}): Promise<Stored | undefined> {
    try {
      const Range = range && `bytes=${range[0]}-${range[1] - 1}`;
      const { Body, ContentRange } = await this.#client.getObject({ ...this.#at(name, version), Range });
      const body = (await Body?.transformToByteArray()) as Uint8Array;
      const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
      return { bytes, size: Number(ContentRange?.split('/')[1] ?? bytes.length) };
    } catch (error) {
      if (isAbsent(error)) return undefined;
      if (statusOf(error) !== 416) throw explainS3(error, `read ${this.location}/${name}`);
      return { bytes: Buffer.alloc(0), size: (await this.#head(name, version))?.ContentLength ?? 0 };
    }
  }

  async *list(prefix: string, after?: string): AsyncGenerator<Listed> {
    let current: { name: string; versions: Version[] } | undefined;
    for await (const page of this.#pagesOfVersions(prefix, after)) {
      for (const { Key = '', VersionId, ETag, LastModified } of page.Versions ?? []) {
        const name = Key.slice(this.#prefix.length);
        if (current && current.name !== name) yield current;
        if (current?.name !== name) current = { name, versions: [] };
        current.versions.unshift({ id: VersionId, tag: ETag, writtenAt: LastModified?.getTime() });
      }
    }
    if (current) yield current;
  }

  async put(name: string, bytes: Buffer, lockedUntil?: number): Promise<void> {
    await this.#put(name, bytes, lockedUntil, {});
  }

  create(name: string, bytes: Buffer, lockedUntil?: number, over?: Version): Promise<boolean> {
    return this.#put(name, bytes, lockedUntil, over ? { IfMatch: over.tag } : { IfNoneMatch: '*' });
  }

  async remove(name: string): Promise<boolean> {
    const { Key } = this.#at(name);
    let isGone = true;
    for await (const { Versions = [], DeleteMarkers = [] } of this.#pagesOfVersions(name)) {
      for (const { VersionId } of [...Versions, ...DeleteMarkers].filter((version) => version.Key === Key)) {
        try {
          await this.#client.deleteObject(this.#at(name, { id: VersionId }));
        } catch (error) {
          const head = statusOf(error) === 403 ? await this.#head(name, { id: VersionId }) : undefined;
          if (!head?.ObjectLockMode && head?.ObjectLockLegalHoldStatus !== 'ON')
            throw explainS3(error, `delete ${this.location}/${name}`);
          isGone = false;
        }
      }
    }
    return isGone;
  }

  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return work();
  }

  /** An answer's `Date` has whole seconds, so this machine's clock stands for the store's while they agree. */
  async now(): Promise<number> {
    if (this.#clockOffset === undefined) await this.#head('ledger');
    const byStore = Math.round(performance.now() + (this.#clockOffset ?? Date.now() - performance.now()));
    return Math.abs(Date.now() - byStore) < 5000 ? Date.now() : byStore;
  }

  close(): void {
    this.#client.destroy();
  }

  /** The lock of the file's first version, or `undefined` if there is no such file. */
  async lockOf(name: string): Promise<{ mode: LockMode | undefined; until: number | undefined } | undefined> {
    const [first] = await versionsOf(this, name);
    const head = first && (await this.#head(name, first));
    const mode = head?.ObjectLockMode?.toLowerCase() as LockMode | undefined;
    return head && { mode, until: head.ObjectLockRetainUntilDate?.getTime() };
  }

  async lockedUntil(name: string): Promise<number | undefined> {
    return (await this.lockOf(name))?.until;
  }

  async extend(name: string, until: number): Promise<void> {
    const RetainUntilDate = await this.#lockDate(until);
    if (!RetainUntilDate) return;
    for (const version of await versionsOf(this, name)) {
      const head = await this.#head(name, version);
      if (!head || Number(head.ObjectLockRetainUntilDate ?? 0) >= Number(RetainUntilDate)) continue;
      const Mode = head.ObjectLockMode === 'COMPLIANCE' ? head.ObjectLockMode : LOCK_MODES[this.mode];
      await this.#client
        .putObjectRetention({ ...this.#at(name, version), Retention: { Mode, RetainUntilDate } })
        .catch(this.#failure(`extend the lock of ${this.location}/${name}`));
    }
  }

  async setHold(name: string, isOn: boolean): Promise<void> {
    for (const version of await versionsOf(this, name)) {
      await this.#client
        .putObjectLegalHold({ ...this.#at(name, version), LegalHold: { Status: isOn ? 'ON' : 'OFF' } })
        .catch(this.#failure(`change the legal hold of ${this.location}/${name}`));
    }
  }

  #at(name: string, version?: Version): { Bucket: string; Key: string; VersionId: string | undefined } {
    return { Bucket: this.#bucket, Key: this.#prefix + name, VersionId: version?.id };
  }

  #failure(action: string): (error: unknown) => never {
    return (error) => {
      throw explainS3(error, action);
    };
  }

  /** Rounded up to the store's whole seconds. A time that has passed needs no lock, and the store would refuse it. */
  async #lockDate(until: number | undefined): Promise<Date | undefined> {
    if (!this.#mode || until === undefined || until < (await this.now()) + SHORTEST_LOCK_MS) return undefined;
    return new Date(Math.ceil(until / 1000) * 1000);
  }

  #head(name: string, version?: Version): Promise<HeadObjectOutput | undefined> {
    return this.#client.headObject(this.#at(name, version)).catch((error) => {
      if (isAbsent(error)) return undefined;
      throw explainS3(error, `read ${this.location}/${name}`);
    });
  }

  async *#pagesOfVersions(prefix: string, after?: string): AsyncGenerator<ListObjectVersionsOutput> {
    let KeyMarker = after === undefined ? undefined : this.#prefix + after;
    let VersionIdMarker: string | undefined;
    for (;;) {
      const page = await this.#client
        .listObjectVersions({ Bucket: this.#bucket, Prefix: this.#prefix + prefix, KeyMarker, VersionIdMarker })
        .catch(this.#failure(`list ${this.location}`));
      yield page;
      if (!page.IsTruncated) return;
      KeyMarker = page.NextKeyMarker;
      VersionIdMarker = page.NextVersionIdMarker;
    }
  }

  async #put(
    name: string,
    Body: Buffer,
    lockedUntil: number | undefined,
    condition: Pick<PutObjectCommandInput, 'IfMatch' | 'IfNoneMatch'>,
  ): Promise<boolean> {
    const ObjectLockRetainUntilDate = await this.#lockDate(lockedUntil);
    const lock = ObjectLockRetainUntilDate && { ObjectLockMode: LOCK_MODES[this.mode], ObjectLockRetainUntilDate };
    try {
      await this.#client.putObject({ ...this.#at(name), Body, ...lock, ...condition });
      return true;
    } catch (error) {
      // 409 says that another conditional write was under way, and 404 that a delete marker has come over the version.
      const isLost = [409, 412].includes(statusOf(error) ?? 0) || isAbsent(error);
      if (isLost && (condition.IfMatch || condition.IfNoneMatch)) return false;
      throw explainS3(error, `write ${this.location}/${name}`);
    }
  }
}
