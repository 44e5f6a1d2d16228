/**
 * Adds one note to the state, or says why it cannot follow. Each note is checked against the keys that the ledger itself
 * names. Whether to trust those is for `verify` to say.
 */
import { type Checkpoint, handoverIn, isSignedBy } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import { type Group, NO_PROGRESS, type Policy } from '../format/events.js';
import { publicKeyOf } from '../format/keys.js';
import { joinCovers } from '../format/merkle.js';
import { advance, believedTime, type Clock, DAY_MS, HOUR_MS, isoTime } from './clock.js';
import { withRanges } from './ranges.js';
import { claimOf, deletedIn, generationOf, joinProgress, type State, unsealedIn } from './state.js';

/** A segment is dated when its upload begins, and other writers may commit before that upload ends. */
export const LONGEST_UPLOAD_MS = HOUR_MS;

/** The state after note 0. Throws `Damage`. */
export function firstState(checkpoint: Checkpoint, name: string): State {
  const { event, origin, time, hash, note } = checkpoint;
  if (event.type !== 'create' || checkpoint.ledger !== 0 || !isSignedBy(checkpoint, publicKeyOf(event.key)))
    throw new Damage(`${name} is changed or forged: the archive's key has not signed it`);
  return {
    id: hash,
    origin,
    notes: 1,
    previous: hash,
    keys: [event.key],
    handovers: [],
    policy: event.policy,
    policyNote: note,
    periodsFrom: 0,
    holds: [],
    lastRule: 0,
    restores: [],
    sealed: { count: 0, subtrees: [] },
    deleted: {},
    progress: NO_PROGRESS,
    notBefore: time,
    lastStoredAt: time,
    corrections: [],
    clock: { time },
    open: null,
    openProgress: NO_PROGRESS,
  };
}

/** The state after a later note, or after a head. Throws `Damage`. */
export function apply(state: State, checkpoint: Checkpoint, name: string): State {
  const fault = faultOfPlace(state, checkpoint) ?? faultOfTree(state, checkpoint) ?? faultOfEvent(state, checkpoint);
  if (fault) throw new Damage(`${name} ${fault}`);
  const { event, version, time, doubt } = checkpoint;
  const clock: Clock = version < 3 ? advance(state.clock, Date.parse(time)) : { time, doubt };
  if (event.type === 'head') return { ...state, clock, open: event.open, openProgress: event.progress };
  const next = { ...state, ...changesBy(state, checkpoint), clock, notes: state.notes + 1, previous: checkpoint.hash };
  return version < 3 ? next : withTimeOf(next, clock);
}

function faultOfPlace(state: State, checkpoint: Checkpoint): string | undefined {
  if (!isSignedBy(checkpoint, publicKeyOf(state.keys.at(-1) as string)))
    return "is changed or forged: the archive's key has not signed it";
  const { origin, ledger, previous } = checkpoint;
  if (origin !== state.origin || ledger !== state.notes || previous !== state.previous)
    return 'does not follow the note before it: the ledger was reordered or replaced';
  return undefined;
}

const lastStoredIn = ({ segments }: Group): string =>
  segments
    .map(({ storedAt }) => storedAt)
    .sort()
    .at(-1) as string;

function faultOfTree(state: State, checkpoint: Checkpoint): string | undefined {
  const { event, version } = checkpoint;
  // The other notes of the earlier formats cover an open segment, of which only the last head tells.
  if (version < 3 && event.type !== 'seal' && event.type !== 'head') return undefined;
  const group = unsealedIn(state, event);
  const expected = claimOf(state, event, checkpoint);
  const isWhole = !group || group.count === group.segments.reduce((sum, { count }) => sum + count, 0);
  const isInPlace = !group || group.first === state.sealed.count;
  if (expected.size !== checkpoint.size || expected.root !== checkpoint.root || !isWhole || !isInPlace)
    return 'states another tree than its segments';
  if (version < 3)
    return group && lastStoredIn(group) < state.lastStoredAt
      ? 'dates a segment before the one that it follows'
      : undefined;
  if (String(expected.holds) !== String(checkpoint.holds) || expected.generation !== checkpoint.generation)
    return 'states other holds or restores than the ledger';
  const notBefore = Date.parse(state.notBefore);
  const isBackdated =
    (event.type !== 'clock' && believedTime(checkpoint) < notBefore) ||
    Date.parse(checkpoint.time) < believedTime(checkpoint) ||
    group?.segments.some(({ storedAt }) => group.format >= 3 && Date.parse(storedAt) < notBefore - LONGEST_UPLOAD_MS);
  return isBackdated ? 'is dated before the note that it follows' : undefined;
}

function faultOfEvent(state: State, checkpoint: Checkpoint): string | undefined {
  const { event } = checkpoint;
  if (event.type === 'create') return 'begins an archive that has begun already';
  if (event.type === 'key' && handoverIn(checkpoint)?.from.text !== state.keys.at(-1))
    return 'replaces the key, and the new key has not signed it';
  if (event.type === 'release' && !state.holds.some(({ id }) => id === event.hold))
    return 'releases a hold that is not in force';
  if (event.type === 'delete' && event.ranges.some(([from, to]) => from >= to || to > state.sealed.count))
    return 'is a receipt for a segment that was never sealed';
  if (event.type === 'restore' && event.generation <= generationOf(state)) return 'repeats an earlier restore';
  return undefined;
}

const periodsIn = ({ minimum, retention, tenants }: Policy): string => JSON.stringify([minimum, retention, tenants]);

function changesBy(state: State, { event, ledger: id, time, note }: Checkpoint): Partial<State> {
  switch (event.type) {
    case 'policy': {
      const hasSamePeriods = periodsIn(event.policy) === periodsIn(state.policy);
      const periodsFrom = hasSamePeriods ? state.periodsFrom : state.sealed.count;
      return { policy: event.policy, policyNote: note, periodsFrom, lastRule: id };
    }
    case 'key':
      return { keys: [...state.keys, event.to], handovers: [...state.handovers, note] };
    case 'hold': {
      const hold = { id, scope: event.scope, reason: event.reason, placedAt: time, note };
      return { holds: [...state.holds, hold], lastRule: id };
    }
    case 'release':
      return { holds: state.holds.filter((hold) => hold.id !== event.hold), lastRule: id };
    case 'seal':
      return {
        sealed: joinCovers(0, [state.sealed, event.group]),
        progress: joinProgress(state.progress, event.progress),
        lastStoredAt: [state.lastStoredAt, lastStoredIn(event.group)].sort()[1],
        open: null,
        openProgress: NO_PROGRESS,
      };
    case 'delete':
      return {
        deleted: { ...state.deleted, [event.period]: withRanges(deletedIn(state, event.period), event.ranges) },
      };
    case 'restore': {
      const { kept, published, generation } = event;
      return { restores: [...state.restores, { id, time, kept, published, generation }], lastRule: id };
    }
    default:
      return {};
  }
}

/** A time that is believed corrects the dates of any segments that lie well after it. */
function withTimeOf(state: State, clock: Clock): State {
  const { time, doubt } = clock;
  const notBefore = isoTime(believedTime(clock));
  if (doubt || Date.parse(state.lastStoredAt) <= Date.parse(time) + DAY_MS) return { ...state, notBefore };
  const corrections = [...state.corrections, { before: state.sealed.count, time }];
  return { ...state, notBefore, lastStoredAt: time, corrections };
}
