import { randomInt } from 'node:crypto';
import { closeSync, ftruncateSync, readSync } from 'node:fs';
import { writeFully } from '../support/files.js';
import { openTemporaryFile } from '../support/temporary-file.js';

/** A slot is three words that stand for the name, and two for its value. The first is never 0. */
const SLOT_WORDS = 5;
const PAGE_WORDS = 128 * SLOT_WORDS;
const PAGE_BYTES = 4 * PAGE_WORDS;
/** 21 MB, which hold about 750,000 names. */
const PAGES_IN_MEMORY = 2 ** 13;

/** New in each process, so that nobody can choose names that share a slot or a page. */
const SEEDS = [randomInt(2 ** 31), randomInt(2 ** 31), randomInt(2 ** 31)] as const;

export type Value = readonly [number, number];

function slotFor(name: string, value: Value): Uint32Array {
  let [a, b, c] = SEEDS;
  for (let at = 0; at < name.length; at++) {
    const unit = name.charCodeAt(at);
    a = Math.imul(a ^ (a >>> 15) ^ unit, 0x5bd1e995);
    b = Math.imul(b ^ (b >>> 13) ^ unit, 0x85ebca6b);
    c = Math.imul(c ^ (c >>> 16) ^ unit, 0xc2b2ae35);
  }
  return Uint32Array.of(a | 1, b ^ (b >>> 16), c, ...value);
}

/**
 * Remembers any number of names, each by 95 bits, in bounded memory. It is a hash table of pages, which doubles when a
 * page is full. Past `PAGES_IN_MEMORY` it moves to a temporary file, where a name takes 30 to 60 bytes.
 */
export class SeenTable {
  #pages = 1;
  #memory = new Uint32Array(PAGE_WORDS);
  #fd: number | undefined;
  readonly #page = new Uint32Array(PAGE_WORDS);

  constructor(private readonly pagesInMemory = PAGES_IN_MEMORY) {}

  /** Gives the value that the name was first added with, or `undefined` if it is new. */
  add(name: string, value: Value = [0, 0]): Value | undefined {
    const slot = slotFor(name, value);
    const [a, b, c] = slot;
    for (;;) {
      const number = (b as number) % this.#pages;
      const page = this.#read(number);
      for (let at = 0; at < PAGE_WORDS; at += SLOT_WORDS) {
        if (page[at] === a && page[at + 1] === b && page[at + 2] === c)
          return [page[at + 3] as number, page[at + 4] as number];
        if (page[at] !== 0) continue;
        this.#write(slot, number * PAGE_WORDS + at);
        return undefined;
      }
      this.#double();
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  /** Valid until the next call. */
  #read(number: number): Uint32Array {
    if (this.#fd === undefined) return this.#memory.subarray(number * PAGE_WORDS, (number + 1) * PAGE_WORDS);
    readSync(this.#fd, this.#page, 0, PAGE_BYTES, number * PAGE_BYTES);
    return this.#page;
  }

  #write(words: Uint32Array, at: number): void {
    if (this.#fd === undefined) this.#memory.set(words, at);
    else writeFully(this.#fd, Buffer.from(words.buffer, words.byteOffset, words.byteLength), 4 * at);
  }

  /** Each page keeps the slots whose next bit is 0, and a new page takes the others. */
  #double(): void {
    const pages = this.#pages;
    this.#makeRoom(2 * pages);
    const halves = [new Uint32Array(PAGE_WORDS), new Uint32Array(PAGE_WORDS)] as const;
    for (let number = 0; number < pages; number++) {
      const page = this.#read(number);
      const lengths = [0, 0];
      for (const half of halves) half.fill(0);
      for (let at = 0; at < PAGE_WORDS && page[at] !== 0; at += SLOT_WORDS) {
        const side = (page[at + 1] as number) % (2 * pages) === number ? 0 : 1;
        halves[side].set(page.subarray(at, at + SLOT_WORDS), lengths[side]);
        lengths[side] = (lengths[side] as number) + SLOT_WORDS;
      }
      this.#write(halves[0], number * PAGE_WORDS);
      this.#write(halves[1], (number + pages) * PAGE_WORDS);
    }
    this.#pages = 2 * pages;
  }

  #makeRoom(pages: number): void {
    const known = this.#memory;
    if (pages > this.pagesInMemory) {
      this.#fd ??= openTemporaryFile();
      ftruncateSync(this.#fd, pages * PAGE_BYTES);
    }
    this.#memory = new Uint32Array(this.#fd === undefined ? pages * PAGE_WORDS : 0);
    this.#write(known, 0);
  }
}
