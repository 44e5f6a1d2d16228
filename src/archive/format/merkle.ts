/** The Merkle tree of RFC 9162, section 2.1, held as perfect subtrees so that its leaves need not be kept. */
import { hash } from 'node:crypto';

/** Its 32 bytes as Latin-1 text, which costs half of what a `Buffer` does. */
export type Hash = string;
export const HASH_BYTES = 32;

/** The root of `size` leaves from `start`. `size` is a power of two, and divides `start`. */
export interface Subtree {
  start: number;
  size: number;
  hash: Hash;
}

export const toBase64 = (value: Hash): string => Buffer.from(value, 'latin1').toString('base64');
export const fromBase64 = (text: string): Hash => Buffer.from(text, 'base64').toString('latin1');

const pair = Buffer.alloc(65, 1);

function nodeHash(left: Hash, right: Hash): Hash {
  // A loop takes less time than two native writes (measured).
  for (let at = 0; at < HASH_BYTES; at++) {
    pair[1 + at] = left.charCodeAt(at);
    pair[1 + HASH_BYTES + at] = right.charCodeAt(at);
  }
  return hash('sha256', pair, 'binary');
}

/** It puts the leaf's prefix over the byte before `start` for a moment, so no other thread may be reading `bytes`. */
export function leafHash(bytes: Buffer, start = 0, end = bytes.length): Hash {
  if (start === 0) return hash('sha256', Buffer.concat([Buffer.of(0), bytes.subarray(0, end)]), 'binary');
  const before = bytes[start - 1] as number;
  bytes[start - 1] = 0;
  const leaf = hash('sha256', new Uint8Array(bytes.buffer, bytes.byteOffset + start - 1, end - start + 1), 'binary');
  bytes[start - 1] = before;
  return leaf;
}

/** The root over neighbouring subtrees, each smaller than the one before. */
export const rootOf = (hashes: Hash[]): Hash =>
  hashes.length === 0 ? hash('sha256', '', 'binary') : hashes.reduceRight((right, left) => nodeHash(left, right));

/** The fewest subtrees that cover the leaves from `from` up to `to`. */
export function cover(from: number, to: number): Omit<Subtree, 'hash'>[] {
  const places: Omit<Subtree, 'hash'>[] = [];
  for (let start = from, size = 1; start < to; start += size) {
    for (size = 1; start % (2 * size) === 0 && start + 2 * size <= to; ) size *= 2;
    places.push({ start, size });
  }
  return places;
}

/** Consecutive leaves, as the fewest subtrees that cover them. */
export class LeafRange {
  readonly subtrees: Subtree[] = [];

  /** `observe` sees every subtree that is added or formed. */
  constructor(
    public end = 0,
    private readonly observe?: (subtree: Subtree) => void,
  ) {}

  get hashes(): Hash[] {
    return this.subtrees.map((subtree) => subtree.hash);
  }

  add(value: Hash, size = 1): void {
    let subtree = { start: this.end, size, hash: value };
    this.end += size;
    for (;;) {
      this.observe?.(subtree);
      const left = this.subtrees.at(-1);
      if (left?.size !== subtree.size || left.start % (2 * left.size) !== 0) break;
      this.subtrees.pop();
      subtree = { start: left.start, size: 2 * left.size, hash: nodeHash(left.hash, subtree.hash) };
    }
    this.subtrees.push(subtree);
  }

  addRange({ subtrees }: LeafRange): this {
    for (const subtree of subtrees) this.add(subtree.hash, subtree.size);
    return this;
  }

  /** Adds the next `count` leaves, given the base64 hashes of their cover. */
  addCover({ count, subtrees }: Covered): this {
    for (const [at, { size }] of cover(this.end, this.end + count).entries())
      this.add(fromBase64(subtrees[at] ?? ''), size);
    return this;
  }
}

/** The ranges of leaves whose roots make up the inclusion proof of one, from its sibling upwards. */
export function pathOf(index: number, treeSize: number): [from: number, to: number][] {
  const path: [number, number][] = [];
  for (let [from, to] = [0, treeSize]; to - from > 1; ) {
    let half = 1;
    while (2 * half < to - from) half *= 2;
    const split = from + half;
    path.unshift(index < split ? [split, to] : [from, split]);
    [from, to] = index < split ? [from, split] : [split, to];
  }
  return path;
}

export function isIncluded(leaf: Hash, index: number, proof: Hash[], treeSize: number, root: Hash): boolean {
  const path = pathOf(index, treeSize);
  if (index >= treeSize || proof.length !== path.length || proof.some(({ length }) => length !== 32)) return false;
  const climb = (below: Hash, [from]: [number, number], level: number): Hash =>
    from > index ? nodeHash(below, proof[level] as Hash) : nodeHash(proof[level] as Hash, below);
  return path.reduce(climb, leaf) === root;
}

/** Calls `visit` with each of the hashes that stand one after the other in `bytes`. */
export function forEachHash(bytes: Buffer, visit: (value: Hash) => void): void {
  for (let at = 0; at < bytes.length; at += HASH_BYTES) visit(bytes.toString('latin1', at, at + HASH_BYTES));
}

/** The base64 hashes of the fewest subtrees that cover these leaves, when the first of them has the place `first`. */
export function coverOfLeaves(leaves: Buffer, first: number): string[] {
  const range = new LeafRange(first);
  forEachHash(leaves, (leaf) => range.add(leaf));
  return range.hashes.map(toBase64);
}

/** Consecutive leaves, by their number and the base64 hashes of their cover. */
export interface Covered {
  count: number;
  subtrees: string[];
}

/** The cover of parts that follow each other from the place `first`. */
export function joinCovers(first: number, parts: readonly Covered[]): Covered {
  const range = new LeafRange(first);
  for (const part of parts) range.addCover(part);
  return { count: range.end - first, subtrees: range.hashes.map(toBase64) };
}

/** The base64 root of the tree whose leaves these parts are. */
export const rootOfCovers = (parts: readonly Covered[]): string =>
  toBase64(rootOf(joinCovers(0, parts).subtrees.map(fromBase64)));
