/**
 * A ledger of millions of notes must not be read whole to answer a question. So each 64 notes are copied into a page,
 * each 64 pages are listed in a page of the next level, and a reference to a page says enough to pass over it.
 */
import { type Checkpoint, sha256, VERSION } from './checkpoint.js';
import type { Group } from './events.js';
import { type Covered, joinCovers } from './merkle.js';

export const PAGE_LENGTH = 64;

/** What a group and a page have in common: consecutive leaves, and what can be said of all their entries. */
export type Extent = Covered & Pick<Group, 'first' | 'earliest' | 'latest' | 'format'>;

export interface PeriodOnPage {
  period: string;
  /** When its oldest segment on the page was stored. */
  storedAt: string;
  /** On a page of notes: the hash of the file that has the indexes of these segments, one after the other. */
  pack?: string;
}

export interface PageReference extends Extent {
  /** 1 for a page of notes. */
  level: number;
  hash: string;
  fromNote: number;
  periods: PeriodOnPage[];
}

export interface Page {
  bytes: Buffer;
  reference: PageReference;
}

export const noteCountOf = ({ level }: PageReference): number => PAGE_LENGTH ** level;
export const endOfExtent = ({ first, count }: Pick<Extent, 'first' | 'count'>): number => first + count;

export const groupsIn = (notes: readonly Checkpoint[]): Group[] =>
  notes.flatMap(({ event }) => (event.type === 'seal' ? [event.group] : []));

function bound(values: (number | null)[], pick: (...values: number[]) => number): number | null {
  return values.length === 0 || values.includes(null) ? null : pick(...(values as number[]));
}

export function joinExtents(first: number, given: readonly Extent[]): Extent {
  const parts = given.filter(({ count }) => count > 0);
  return {
    first,
    ...joinCovers(first, parts),
    earliest: bound(
      parts.map(({ earliest }) => earliest),
      Math.min,
    ),
    latest: bound(
      parts.map(({ latest }) => latest),
      Math.max,
    ),
    format: Math.min(VERSION, ...parts.map(({ format }) => format)),
  };
}

function oldestOfEachPeriod(members: readonly PeriodOnPage[]): PeriodOnPage[] {
  const oldest = new Map<string, string>();
  for (const { period, storedAt } of members) {
    const known = oldest.get(period);
    if (known === undefined || storedAt < known) oldest.set(period, storedAt);
  }
  return [...oldest].map(([period, storedAt]) => ({ period, storedAt }));
}

function pageOf(content: unknown, about: Omit<PageReference, 'hash'>): Page {
  const bytes = Buffer.from(JSON.stringify(content));
  return { bytes, reference: { ...about, hash: sha256(bytes) } };
}

/** `first` is the number of sealed entries before these notes. */
export function pageOfNotes(notes: readonly Checkpoint[], first: number): Page {
  const groups = groupsIn(notes);
  return pageOf(
    notes.map(({ note }) => note),
    {
      level: 1,
      fromNote: (notes[0] as Checkpoint).ledger,
      ...joinExtents(first, groups),
      periods: oldestOfEachPeriod(groups.flatMap(({ segments }) => segments)),
    },
  );
}

export function pageOfPages(references: readonly PageReference[]): Page {
  const { level, fromNote, first } = references[0] as PageReference;
  return pageOf(references, {
    level: level + 1,
    fromNote,
    ...joinExtents(first, references),
    periods: oldestOfEachPeriod(references.flatMap(({ periods }) => periods)),
  });
}
