/** Finds gaps and conflicts as entries pass. Its memory is bounded; what it cannot know for sure, it does not report. */
import {
  beginsRun,
  hashNumber,
  isDuplicate,
  isGap,
  isNumbered,
  likenessOf,
  sessionNumber,
} from '../../record/sequence.js';
import { timeOf } from '../../record/time.js';
import { validTrace } from '../../record/trace.js';
import type { Entry } from '../../record/types.js';

const MOST = { rememberedIds: 2 ** 18, sessionsInGeneration: 25_000, holes: 100_000, findingsHeld: 10_000 } as const;

/** What is remembered of an entry, to judge the next one under its number. */
const SLOT = { session: 0, sequence: 1, id: 2, content: 3, key: 4, size: 5 } as const;

export interface Finding {
  notice: 'gap' | 'conflict';
  count?: number;
  session_id: string;
  sequence: number;
  entry_id: string;
  trace_id?: string;
}

/** Consecutive numbers that have all been seen. */
interface Stretch {
  from: number;
  to: number;
  /** The entry at `from`. */
  first: Pick<Finding, 'session_id' | 'entry_id' | 'trace_id'> & { beginsRun: boolean };
  /** The time of the entry at `to`. */
  lastTime: number;
  /** When the hole before it was first seen. */
  seenAt: number;
}

interface Session {
  stretches: Stretch[];
  /** Entries up to this time may have passed unseen, or have been forgotten. */
  blindUntil: number;
}

const placeOf = ({ id, record }: Entry): Stretch['first'] => ({
  session_id: record.session_id,
  entry_id: id,
  trace_id: validTrace(record).trace_id,
  beginsRun: beginsRun(record),
});

export class SequenceWatch {
  readonly counts = { gaps: 0, conflicts: 0, unjudged: 0, untold: 0 };
  #findings: Finding[] = [];
  /** A newer entry that falls on a slot takes it. */
  readonly #slots = new Float64Array(SLOT.size * MOST.rememberedIds).fill(-1);
  /** When the young generation is full, the old one is forgotten. */
  #young = { sessions: new Map<number, Session>(), latest: -Infinity };
  #old = { sessions: new Map<number, Session>(), latest: -Infinity };
  /** The sessions that have holes. They are not forgotten. */
  readonly #suspects = new Map<number, Session>();
  #holes = 0;

  constructor(
    private readonly judgesGaps: boolean,
    private blindUntil: number,
  ) {}

  add(entry: Entry, now: number): void {
    if (!isNumbered(entry.record)) return;
    const key = sessionNumber(entry);
    this.#compare(key, entry);
    if (!this.judgesGaps) return;
    const session = this.#suspects.get(key) ?? this.#young.sessions.get(key) ?? this.#old.sessions.get(key);
    const time = timeOf(entry);
    this.#note(this.#keep(key, session ?? { stretches: [], blindUntil: this.blindUntil }, time), key, entry, time, now);
  }

  /** Gives the conflicts so far, and the gaps among the holes that were seen by this time. */
  takeFindings(seenBy: number): Finding[] {
    for (const [key, session] of this.#suspects) {
      const { stretches } = session;
      let due = 0;
      while (due + 1 < stretches.length && (stretches[due + 1] as Stretch).seenAt <= seenBy)
        this.#judge(session, stretches[due] as Stretch, stretches[++due] as Stretch);
      if (due > 0) this.#bridge(session, 0, due);
      if (stretches.length > 1) continue;
      this.#suspects.delete(key);
      this.#keep(key, session, (stretches[0] as Stretch).lastTime);
    }
    return this.#findings.splice(0);
  }

  #compare(session: number, entry: Entry): void {
    const { sequence } = entry.record;
    const at = SLOT.size * (((session % MOST.rememberedIds) + (sequence % MOST.rememberedIds)) % MOST.rememberedIds);
    const slots = this.#slots;
    const read = (member: number): number => slots[at + member] as number;
    // No pipeline keys salted identities, so there the id alone decides, and the second hash is saved.
    const likeness = entry.salted ? { id: hashNumber(entry.id), content: Number.NaN, key: 0 } : likenessOf(entry);
    if (read(SLOT.session) !== session || read(SLOT.sequence) !== sequence) {
      slots[at + SLOT.session] = session;
      slots[at + SLOT.sequence] = sequence;
      slots[at + SLOT.id] = likeness.id;
      slots[at + SLOT.content] = likeness.content;
      slots[at + SLOT.key] = likeness.key;
    } else if (!isDuplicate(likeness, { id: read(SLOT.id), content: read(SLOT.content), key: read(SLOT.key) })) {
      this.counts.conflicts++;
      this.#found('conflict', placeOf(entry), sequence);
    }
  }

  #keep(key: number, session: Session, time: number): Session {
    if (this.#young.sessions.size >= MOST.sessionsInGeneration) {
      // A sender whose clock runs ahead must not blind the watch for good.
      this.blindUntil = Math.max(this.blindUntil, Math.min(this.#old.latest, Date.now()));
      [this.#old, this.#young] = [this.#young, { sessions: new Map(), latest: -Infinity }];
    }
    this.#young.sessions.set(key, session);
    this.#young.latest = Math.max(this.#young.latest, time);
    return session;
  }

  #note(session: Session, key: number, entry: Entry, time: number, now: number): void {
    const [{ stretches }, { sequence }] = [session, entry.record];
    let next = stretches.length;
    for (let low = 0; low < next; ) {
      const middle = (low + next) >> 1;
      if ((stretches[middle] as Stretch).from > sequence) next = middle;
      else low = middle + 1;
    }
    const [before, after] = [stretches[next - 1], stretches[next]];
    if (before && sequence <= before.to) return;
    if (before?.to === sequence - 1) {
      before.to = sequence;
      before.lastTime = time;
      if (after?.from === sequence + 1) this.#bridge(session, next - 1, next);
    } else if (after?.from === sequence + 1) {
      after.from = sequence;
      after.first = placeOf(entry);
    } else {
      stretches.splice(next, 0, { from: sequence, to: sequence, first: placeOf(entry), lastTime: time, seenAt: now });
      if (stretches.length === 1) return;
      if (after && !before) after.seenAt = now;
      if (++this.#holes <= MOST.holes) this.#suspects.set(key, session);
      else {
        this.counts.unjudged++;
        this.#bridge(session, stretches.length - 2, stretches.length - 1);
      }
    }
  }

  /** Makes one of these stretches and the holes between them, so that what comes later for those opens none. */
  #bridge({ stretches }: Session, first: number, last: number): void {
    const { to, lastTime } = stretches[last] as Stretch;
    Object.assign(stretches[first] as Stretch, { to, lastTime });
    this.#holes -= stretches.splice(first + 1, last - first).length;
  }

  #judge({ blindUntil }: Session, before: Stretch, after: Stretch): void {
    if (!isGap(before.to, after.from, after.first.beginsRun)) return;
    // What is missing was made after the entry before the hole.
    if (before.lastTime <= blindUntil) this.counts.unjudged++;
    else {
      this.counts.gaps++;
      this.#found('gap', after.first, before.to + 1, after.from - before.to - 1);
    }
  }

  #found(notice: Finding['notice'], place: Stretch['first'], sequence: number, count?: number): void {
    const { session_id, entry_id, trace_id } = place;
    if (this.#findings.length < MOST.findingsHeld)
      this.#findings.push({ notice, count, session_id, sequence, entry_id, trace_id });
    else this.counts.untold++;
  }
}
