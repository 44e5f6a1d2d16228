import { readdirSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join, parse, posix, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import { globSync } from 'tinyglobby';
import { codeOf } from '../../src/support/errors.js';

/** The number or the date that rotation puts into a name. */
const STAMP = /^[._-]\d[\d._:TZ-]*$/;
/** In the middle of a name, as in `agent-2.jsonl`, such a number may just as well name another writer's file. */
const SMALL_NUMBER = /^[_-]\d{1,5}$/;

export interface ListedFile {
  path: string;
  stats: Stats;
  /** The name under which its writer opens it. It differs from `path` once the file has been rotated. */
  livePath: string;
  /** Its name alone does not tell whether it is a rotated file of `livePath`, or a stranger's. */
  isDoubtful: boolean;
}

type Origin = Pick<ListedFile, 'livePath' | 'isDoubtful'>;

/** The names that `audit.jsonl.1`, `audit-2027-01-02.jsonl` or either with `.gz` may have had before its rotation. */
function originsOf(path: string): Origin[] {
  const plain = path.replace(/\.gz$/, '');
  const { dir, base, name, ext } = parse(plain);
  const origins: Origin[] = plain === path ? [] : [{ livePath: plain, isDoubtful: false }];
  for (const { index } of base.matchAll(/[._-]\d/g)) {
    if (STAMP.test(base.slice(index))) origins.push({ livePath: join(dir, base.slice(0, index)), isDoubtful: false });
    const infix = name.slice(index);
    const isDoubtful = plain === path && SMALL_NUMBER.test(infix);
    if (STAMP.test(infix)) origins.push({ livePath: join(dir, name.slice(0, index) + ext), isDoubtful });
  }
  return origins;
}

/** Gives `undefined` for a place that is not there or not open to us, so that it hides no other. */
function ifReachable<Result>(look: () => Result): Result | undefined {
  try {
    return look();
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM', 'ELOOP'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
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
    const names = ifReachable(() => readdirSync(folder)) ?? [basename(this.#literal)];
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
    return this.#originOf(path, new Set())?.isDoubtful === false;
  }

  /** Synchronous, so that few renames can fall between reading a folder and looking at its files. */
  list(): ListedFile[] {
    const paths = new Set(this.#included.flatMap((pattern) => pattern.candidates()));
    const files: ListedFile[] = [];
    for (const path of paths) {
      const origin = this.#originOf(path, paths);
      const stats = origin && ifReachable(() => statSync(path));
      if (origin && stats?.isFile()) files.push({ path, stats, ...origin });
    }
    return files;
  }

  #isNamed(path: string): boolean {
    return this.#included.some((pattern) => pattern.matches(path)) && !this.#isExcluded(path);
  }

  #isExcluded(path: string): boolean {
    return this.#excluded.some((pattern) => pattern.matches(path));
  }

  #originOf(path: string, present: ReadonlySet<string>): Origin | undefined {
    if (this.#isExcluded(path)) return undefined;
    const origins = originsOf(path).filter(({ livePath }) => this.#isNamed(livePath));
    if (!this.#isNamed(path)) return origins[0];
    // A pattern such as `*.jsonl` names rotated files too. Only the file that they came from, beside them, tells.
    const rotatedFrom = origins.find(({ livePath, isDoubtful }) => !isDoubtful && present.has(livePath));
    return rotatedFrom ?? { livePath: path, isDoubtful: false };
  }
}
