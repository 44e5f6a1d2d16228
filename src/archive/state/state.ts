/** What an archive's notes add up to. It is plain data, which a summary stores as JSON, and it lists no segments. */
import { type Claim, VERSION } from '../format/checkpoint.js';
import type { Event, EventOf, Group, Policy, Progress, Scope } from '../format/events.js';
import { type Covered, rootOfCovers } from '../format/merkle.js';
import { type Extent, endOfExtent } from '../format/pages.js';
import type { Clock } from './clock.js';
import { contains, type Range } from './ranges.js';

export const DEFAULT_POLICY: Policy = { minimum: '6mo', retention: null, tenants: [], published: [] };

/** A batch comes again only from a spool that was being delivered at a crash, so few are worth remembering. */
const REMEMBERED_SPOOLS = 64;

export interface Hold {
  /** The number of its note in the ledger. */
  id: number;
  scope: Scope;
  reason: string;
  placedAt: string;
  note: string;
}

export type Restore = Omit<EventOf<'restore'>, 'type'> & { id: number; time: string };

/** The part of the state that follows from the ledger alone. */
export interface LedgerState {
  /** The hash of note 0. */
  id: string;
  origin: string;
  /** How many notes there are, and the hash of the last. */
  notes: number;
  previous: string;
  /** The public keys, oldest first, and the notes by which each handed over to the next. */
  keys: string[];
  handovers: string[];
  policy: Policy;
  policyNote: string;
  /** The segments before this place were sorted by the periods of an earlier policy. */
  periodsFrom: number;
  holds: Hold[];
  /** The number of the last note that has changed what may be deleted. */
  lastRule: number;
  restores: Restore[];
  sealed: Covered;
  /** For each period, the places in which all its segments have a receipt. */
  deleted: Record<string, Range[]>;
  progress: Progress;
  /** No later note may be dated before this. */
  notBefore: string;
  lastStoredAt: string;
  /** A clock was ahead, and has come back: the entries before each place were stored by that time at the latest. */
  corrections: { before: number; time: string }[];
}

export interface State extends LedgerState {
  clock: Clock;
  /** The group that still grows, and what it has added to `progress`. Only a head states them. */
  open: Group | null;
  openProgress: Progress;
}

export const ledgerStateOf = ({ clock, open, openProgress, ...ledgerState }: State): LedgerState => ledgerState;

export const sizeOf = ({ sealed, open }: State): number => sealed.count + (open?.count ?? 0);

export const generationOf = ({ restores }: State): number => restores.at(-1)?.generation ?? 0;

export const deletedIn = (state: State, period: string): Range[] => state.deleted[period] ?? [];

/** Whether all of the period's segments in a group or on a page have a receipt. */
export const isDeleted = (state: State, extent: Extent, { period }: { period: string }): boolean =>
  contains(deletedIn(state, period), extent.first, endOfExtent(extent));

/** In milliseconds, the time from which a segment's retention counts. `place` is that of its group. */
export function storedTime({ corrections }: State, place: number, { storedAt }: { storedAt: string }): number {
  const bounds = corrections.filter(({ before }) => place < before).map(({ time }) => Date.parse(time));
  return Math.min(Date.parse(storedAt), ...bounds);
}

/** Each list has the spool or the partition that moved last at its end. */
export function joinProgress(earlier: Progress, later: Progress): Progress {
  const join = (known: [string, number][], added: [string, number][]): [string, number][] => {
    const joined = new Map(known);
    for (const [name, number] of added) {
      const highest = Math.max(number, joined.get(name) ?? 0);
      joined.delete(name);
      joined.set(name, highest);
    }
    return [...joined];
  };
  return {
    positions: join(earlier.positions, later.positions).slice(-REMEMBERED_SPOOLS),
    offsets: join(earlier.offsets, later.offsets),
  };
}

export const progressOf = (state: State): Progress => joinProgress(state.progress, state.openProgress);

/** The entries that a note covers beyond the sealed ones. */
export function unsealedIn(state: State, event: Event): Group | null {
  if (event.type === 'seal') return event.group;
  return event.type === 'head' ? event.open : state.open;
}

/** What the next note must state. */
export function claimOf(state: State, event: Event, clock: Clock): Claim {
  const group = unsealedIn(state, event);
  const holds = state.holds.map(({ id }) => id).filter((id) => event.type !== 'release' || id !== event.hold);
  if (event.type === 'hold') holds.push(state.notes);
  const generation = event.type === 'restore' ? event.generation : generationOf(state);
  return {
    origin: state.origin,
    size: state.sealed.count + (group?.count ?? 0),
    root: rootOfCovers(group ? [state.sealed, group] : [state.sealed]),
    version: VERSION,
    ...clock,
    archive: state.id,
    generation: generation || undefined,
    ledger: state.notes,
    previous: state.previous,
    holds: holds.length > 0 ? holds : undefined,
    event,
  };
}
