import { isUtf8 } from 'node:buffer';
import { parseJson } from '../record/json.js';
import { BYTE, isSpace, MAX_DEPTH, scanObject } from './json-scan.js';

/** A saved record may still hold a `transform.value` as large as a context. */
const MAX_OBJECT_BYTES = 128 * 2 ** 20;
const BOM = Buffer.from('\ufeff');

/** An object and the line on which it starts, or why what starts there is none. A problem quotes nothing. */
export type Parsed = { line: number; value: unknown; problem?: undefined } | { line: number; problem: string };

/** The search for the next object, after a broken one. */
interface Skip {
  line: number;
  problem: string;
  /** The most indentation that the next object's line may have, unless that line is a whole object. */
  indent: number;
  /** How the broken object starts, up to its first colon. Its neighbours on one line start alike. */
  opening: Buffer | undefined;
  /** The last line of which something was passed over. */
  through: number;
}

/**
 * Splits a stream into JSON objects, whether they stand one a line, pretty-printed or in lists. No streaming
 * parser goes on after an error, and this one must.
 */
class Splitter {
  #bytes: Buffer = Buffer.alloc(0);
  #at = 0;
  #line = 1;
  /** Of the line, while nothing but space stands before `#at`. */
  #indent: number | undefined = 0;
  #openLists = 0;
  #skip: Skip | undefined;
  #found: Parsed[] = [];

  /** The bytes of an object that is not complete yet. */
  get pending(): number {
    return this.#bytes.length - this.#at;
  }

  /** The number of the line that comes next, if it is at the start of one and between two objects. */
  get freshLine(): number | undefined {
    return this.pending === 0 && !this.#skip && this.#indent === 0 ? this.#line : undefined;
  }

  /** For whole lines at `freshLine` that someone else has parsed. */
  passOver(lines: Buffer): void {
    for (let at = lines.indexOf(BYTE.newline); at >= 0; at = lines.indexOf(BYTE.newline, at + 1)) this.#line++;
  }

  feed(chunks: Buffer[], isLast: boolean): Parsed[] {
    this.#bytes = Buffer.concat([this.#bytes.subarray(this.#at), ...chunks]);
    this.#at = 0;
    while (this.#at < this.#bytes.length && this.#step(isLast));
    if (isLast && this.#skip) this.#endSkip(this.#skip, this.#openLists > 0 ? ', and the rest of its list' : '');
    else if (isLast && this.#openLists > 0) this.#refuse('the list is not closed: the file may be cut');
    return this.#found.splice(0);
  }

  /** False if it needs more bytes. */
  #step(isLast: boolean): boolean {
    const byte = this.#bytes[this.#at];
    if (isSpace(byte)) {
      this.#at++;
      if (byte === BYTE.newline) [this.#line, this.#indent] = [this.#line + 1, 0];
      else if (this.#indent !== undefined) this.#indent++;
      return true;
    }
    if (this.#indent === 0 && byte === BOM[0]) {
      // It also stands inside files that were joined.
      if (this.pending < BOM.length && !isLast) return false;
      if (BOM.equals(this.#bytes.subarray(this.#at, this.#at + BOM.length))) {
        this.#at += BOM.length;
        return true;
      }
    }
    if (this.#skip) return this.#search(this.#skip, isLast);
    if (byte === BYTE.openObject) return this.#wholeLine() || this.#object(isLast);
    if (byte === BYTE.openList) this.#openLists++;
    else if (byte === BYTE.closeList && this.#openLists > 0) this.#openLists--;
    else if (byte !== BYTE.comma) return this.#other(isLast);
    this.#advance(this.#at + 1);
    return true;
  }

  /** The usual case, in which a line is one object, needs no scan. */
  #wholeLine(): boolean {
    if (this.#indent === undefined) return false;
    let end = this.#lineEnd();
    while (isSpace(this.#bytes[end - 1]) || this.#bytes[end - 1] === BYTE.comma) end--;
    if (this.#bytes[end - 1] !== BYTE.closeObject || end - this.#at > MAX_OBJECT_BYTES || !this.#take(end))
      return false;
    [this.#at, this.#indent] = [end, undefined];
    return true;
  }

  #object(isLast: boolean): boolean {
    const { state, end } = scanObject(this.#bytes, this.#at);
    const tooLarge = end - this.#at > MAX_OBJECT_BYTES;
    if (state === 'open' && !isLast && !tooLarge) return false;
    if (state === 'closed' && !tooLarge && this.#take(end)) {
      this.#advance(end);
      return true;
    }
    let problem = isUtf8(this.#bytes.subarray(this.#at, end))
      ? 'the record is not valid JSON'
      : 'the record is not UTF-8';
    if (state === 'open') problem = 'the record is not closed';
    if (state === 'deep') problem = `the record is nested deeper than ${MAX_DEPTH} levels`;
    if (tooLarge) problem = `the record is larger than ${MAX_OBJECT_BYTES} bytes`;
    const opening = /^\{ ?"\w+":/.exec(this.#bytes.toString('latin1', this.#at, this.#at + 64))?.[0];
    this.#startSkip(problem, this.#indent ?? Infinity, opening);
    return true;
  }

  /** Something that is no object: in a list, one item; elsewhere, the rest of the line. */
  #other(isLast: boolean): boolean {
    const problem = 'the record must be a JSON object';
    if (this.#openLists === 0) {
      this.#startSkip(problem, -1);
      return true;
    }
    let end = this.#at + 1;
    while (end < this.#bytes.length && !',]\n'.includes(String.fromCharCode(this.#bytes[end] as number))) end++;
    if (end === this.#bytes.length && !isLast && this.pending < MAX_OBJECT_BYTES) return false;
    this.#refuse(problem);
    this.#advance(end);
    return true;
  }

  #startSkip(problem: string, indent: number, opening?: string): void {
    this.#skip = {
      line: this.#line,
      problem,
      indent,
      opening: opening ? Buffer.from(opening) : undefined,
      through: this.#line,
    };
    this.#advance(this.#at + 1);
  }

  /** An indent of -1 skips one line only. False if it needs more bytes. */
  #search(skip: Skip, isLast: boolean): boolean {
    const [byte, end] = [this.#bytes[this.#at], this.#lineEnd()];
    if (end === this.#bytes.length && !isLast && this.pending < MAX_OBJECT_BYTES) return false;
    if (this.#indent !== undefined) {
      const opens = byte === BYTE.openObject || byte === BYTE.openList;
      const isWhole = opens && parseJson(this.#bytes.toString('utf8', this.#at, end)) !== undefined;
      const closes = byte === BYTE.closeList && this.#openLists > 0 && this.#indent < skip.indent;
      if (skip.indent < 0 || closes || (opens && this.#indent <= skip.indent) || isWhole) return this.#endSkip(skip);
    }
    const found =
      skip.opening && this.#line === skip.line ? this.#bytes.subarray(this.#at, end).indexOf(skip.opening) : -1;
    skip.through = this.#line;
    this.#advance(found < 0 ? end : this.#at + found);
    return found < 0 || this.#endSkip(skip);
  }

  #endSkip({ line, problem, through }: Skip, more = ''): true {
    const skipped = through > line ? `; lines ${line} to ${through} are skipped` : more && `; it is skipped${more}`;
    this.#found.push({ line, problem: problem + skipped });
    this.#skip = undefined;
    return true;
  }

  #take(end: number): boolean {
    const text = this.#bytes.toString('utf8', this.#at, end);
    const value = parseJson(text);
    if (value === undefined || (text.includes('\ufffd') && !isUtf8(this.#bytes.subarray(this.#at, end)))) return false;
    this.#found.push({ line: this.#line, value });
    return true;
  }

  #refuse(problem: string): void {
    this.#found.push({ line: this.#line, problem });
  }

  #lineEnd(): number {
    const end = this.#bytes.indexOf(BYTE.newline, this.#at);
    return end < 0 ? this.#bytes.length : end;
  }

  #advance(to: number): void {
    const passed = this.#bytes.subarray(this.#at, to);
    for (let at = passed.indexOf(BYTE.newline); at >= 0; at = passed.indexOf(BYTE.newline, at + 1)) this.#line++;
    [this.#at, this.#indent] = [to, undefined];
  }
}

/** The objects of UTF-8 text that is all there. */
export function parseObjects(bytes: Buffer): Parsed[] {
  return new Splitter().feed([bytes], true);
}

/** Some bytes of a stream. With `done`, they are whole lines that `parseObjects` has read with no problem. */
export interface Piece<Done> {
  bytes: Buffer;
  done?: Done | undefined;
}

/**
 * Yields the objects of a UTF-8 stream in batches, as they arrive. A piece that is done is given back with the number of
 * its first line, unless it turns out to lie inside an object.
 */
export async function* readPieces<Done>(
  pieces: AsyncIterable<Piece<Done>>,
): AsyncGenerator<Parsed[] | { done: Done; firstLine: number }> {
  const splitter = new Splitter();
  let [chunks, size, isFirst]: [Buffer[], number, boolean] = [[], 0, true];
  for await (const { bytes, done } of pieces) {
    if (isFirst && bytes.subarray(0, 4).includes(0)) {
      yield [{ line: 1, problem: 'the file is not UTF-8 text; if it is UTF-16 or compressed, convert it first' }];
      return;
    }
    isFirst = false;
    const firstLine = splitter.freshLine;
    if (done !== undefined && firstLine !== undefined) {
      splitter.passOver(bytes);
      yield { done, firstLine };
      continue;
    }
    chunks.push(bytes);
    size += bytes.length;
    // A large object is scanned again only when its bytes have doubled, which keeps the work linear.
    if (splitter.pending > 2 ** 16 && size < splitter.pending) continue;
    yield splitter.feed(chunks, false);
    [chunks, size] = [[], 0];
  }
  yield splitter.feed(chunks, true);
}

export async function* asPieces(source: AsyncIterable<Buffer>): AsyncGenerator<Piece<never>> {
  for await (const bytes of source) yield { bytes };
}

/** Yields the objects of a UTF-8 stream in batches, as they arrive. */
export function readObjects(source: AsyncIterable<Buffer>): AsyncGenerator<Parsed[]> {
  return readPieces(asPieces(source)) as AsyncGenerator<Parsed[]>;
}
