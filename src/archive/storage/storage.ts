/** Where an archive's files are. test/archive/storage-contract.ts runs against the folder and against S3. */

export type LockMode = 'compliance' | 'governance';

/** One of the contents that a name has had. A folder keeps only one. */
export interface Version {
  readonly id?: string;
  /** Changes with the content. */
  readonly tag?: string;
  /** When it was written, by the store's clock. */
  readonly writtenAt?: number;
}

export interface Listed {
  readonly name: string;
  /** Oldest first, and never empty. It has those that a delete marker hides. */
  readonly versions: readonly Version[];
}

export interface Part {
  /** Without it, the latest. */
  readonly version?: Version | undefined;
  /** Without it, the whole file. A part beyond the file's end is cut short. */
  readonly range?: readonly [from: number, to: number] | undefined;
}

export interface Stored {
  readonly bytes: Buffer;
  /** Of the whole file. */
  readonly size: number;
}

/** Each write is durable and whole when it resolves. One that rejects may have happened or not, but never in part. */
export interface Storage {
  /** The folder's path, or `s3://BUCKET/PREFIX`. */
  readonly location: string;
  /** How many requests are worth having under way at once. */
  readonly concurrency: number;
  /** Only a folder has this. */
  readonly folder: GrowingFiles | undefined;
  /** Only a store with Object Lock has this. Without it, `lockedUntil` means nothing. */
  readonly lock: ObjectLock | undefined;

  get(name: string, part?: Part): Promise<Stored | undefined>;
  /** The files whose names begin with `prefix` and come after `after`, in the order of their names. */
  list(prefix: string, after?: string): AsyncIterable<Listed>;
  /** Writes the file whether or not it exists. */
  put(name: string, bytes: Buffer, lockedUntil?: number): Promise<void>;
  /**
   * Within `exclusively`: writes the file only if it does not exist or, with `over`, only if that is its latest version.
   * Of several calls for one name, one gives true.
   */
  create(name: string, bytes: Buffer, lockedUntil?: number, over?: Version): Promise<boolean>;
  /** Removes every version. Gives false if a lock still keeps one. */
  remove(name: string): Promise<boolean>;
  /** Runs a change. A folder lets one run at a time, and a store leaves races to `create`. */
  exclusively<Result>(work: () => Promise<Result>): Promise<Result>;
  /** The time by the storage's own clock, in milliseconds. For a folder, call it within `exclusively`. */
  now(): Promise<number>;
  close(): void;
}

/** What a folder can do beyond a store of objects, and so take each batch without a new file. Call within `exclusively`. */
export interface GrowingFiles {
  /** Cuts the file to `length`, and adds the bytes. Throws `Damage` if it is shorter. */
  append(name: string, length: number, bytes: Buffer): Promise<void>;
  /** Cuts the file to `length`, and makes it read-only. Throws `Damage` if it is shorter. */
  finish(name: string, length: number): Promise<void>;
  /** Replaces the head, once `ready` has resolved. */
  replaceHead(note: string, ready?: Promise<unknown>): Promise<void>;
  /** The file system's date of the head, in milliseconds, if there is one. */
  headWrittenAt(): Promise<number | undefined>;
  /** Gives the head that date, as a tool that copies files does. */
  dateHead(time: Date): Promise<void>;
  /** Keeps back some space, unless the volume lacks it. */
  reserveSpace(): Promise<void>;
  /** Gives that space up, so that a receipt can be written on a full volume. */
  releaseSpace(): Promise<void>;
}

export interface ObjectLock {
  readonly mode: LockMode;
  /** Until when the file's first version is locked, or `undefined` if it is not. */
  lockedUntil(name: string): Promise<number | undefined>;
  /** Keeps every version of the file until then at least. */
  extend(name: string, until: number): Promise<void>;
  /** Puts a legal hold on every version of the file, or takes it off. */
  setHold(name: string, isOn: boolean): Promise<void>;
}

export async function versionsOf(storage: Storage, name: string): Promise<readonly Version[]> {
  for await (const listed of storage.list(name)) return listed.name === name ? listed.versions : [];
  return [];
}
