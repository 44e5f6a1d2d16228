import { readdirSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join, parse, posix, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import { globSync } from 'tinyglobby';
import { unlessMissing } from '../../src/support/files.js';

/** The number or the date that rotation puts into a name. */
const STAMP = /^[._-]\d[\d._:TZ-]*$/;

export interface ListedFile {
  path: string;
  stats: Stats;
  /** The name under which its writer opens it. It differs from `path` once the file has been rotated. */
  livePath: string;
}

/** The names that `audit.jsonl.1`, `audit-2027-01-02.jsonl` or either with `.gz` may have had before its rotation. */
function namesBeforeRotation(path: string): string[] {
  const plain = path.replace(/\.gz$/, '');
  const { dir, base, name, ext } = parse(plain);
  const names = plain === path ? [] : [base];
  for (const { index } of base.matchAll(/[._-]\d/g)) {
    if (STAMP.test(base.slice(index))) names.push(base.slice(0, index));
    if (STAMP.test(name.slice(index))) names.push(name.slice(0, index) + ext);
  }
  return names.map((earlier) => join(dir, earlier));
}

/** A path, or a glob pattern. A path that only looks like a pattern still names its file. */
class Pattern {
  readonly #literal: string;
  readonly #base: string;
  readonly #glob: string | undefined;
  readonly #isMatch: (path: string) => boolean;

  constructor(text: string) {
    const { isGlob, base, glob } = picomatch.scan(text.replaceAll(sep, '/'));
    this.#literal = resolve(text);
    this.#base = resolve(base);
    this.#glob = isGlob ? glob : undefined;
    this.#isMatch = isGlob ? picomatch(glob) : () => false;
  }

  /** The folder in which a new file is likeliest. */
  get folder(): string {
    return this.#glob === undefined ? dirname(this.#literal) : this.#base;
  }

  matches(path: string): boolean {
    return (
      path === this.#literal ||
      (this.#glob !== undefined && this.#isMatch(relative(this.#base, path).replaceAll(sep, '/')))
    );
  }

  /** The files that match, and the files beside them. */
  candidates(): string[] {
    const folder = dirname(this.#literal);
    let names: string[];
    try {
      names = readdirSync(folder);
    } catch (error) {
      names = unlessMissing(error) ?? [];
    }
    const beside = names.map((name) => join(folder, name));
    if (this.#glob === undefined) return beside;
    const globs = [this.#glob, posix.join(posix.dirname(this.#glob), '*')];
    return [
      ...beside,
      ...globSync(globs, { cwd: this.#base, expandDirectories: false }).map((path) => join(this.#base, path)),
    ];
  }
}

/** The files that some paths or patterns name, and those that rotation has made of them. */
export class FileSet {
  readonly #included: Pattern[];
  readonly #excluded: Pattern[];

  constructor({ path, exclude }: { path: string | string[]; exclude: string[] }) {
    this.#included = [path].flat().map((text) => new Pattern(text));
    this.#excluded = exclude.map((text) => new Pattern(text));
  }

  get folders(): string[] {
    return this.#included.map(({ folder }) => folder);
  }

  has(path: string): boolean {
    return this.#livePathOf(path, new Set()) !== undefined;
  }

  /** Synchronous, so that few renames can fall between reading a folder and looking at its files. */
  list(): ListedFile[] {
    const paths = new Set(this.#included.flatMap((pattern) => pattern.candidates()));
    const files: ListedFile[] = [];
    for (const path of paths) {
      const livePath = this.#livePathOf(path, paths);
      const stats = livePath === undefined ? undefined : statSync(path, { throwIfNoEntry: false });
      if (livePath !== undefined && stats?.isFile()) files.push({ path, stats, livePath });
    }
    return files;
  }

  #isNamed(path: string): boolean {
    return this.#included.some((pattern) => pattern.matches(path)) && !this.#isExcluded(path);
  }

  #isExcluded(path: string): boolean {
    return this.#excluded.some((pattern) => pattern.matches(path));
  }

  #livePathOf(path: string, present: ReadonlySet<string>): string | undefined {
    if (this.#isExcluded(path)) return undefined;
    const earlier = /\d|\.gz$/.test(basename(path))
      ? namesBeforeRotation(path).filter((name) => this.#isNamed(name))
      : [];
    if (!this.#isNamed(path)) return earlier[0];
    // Under `*.jsonl`, `worker-1.jsonl` is a file of its own, unless there is a `worker.jsonl`.
    return earlier.find((name) => present.has(name)) ?? path;
  }
}
