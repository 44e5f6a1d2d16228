/** Finds the segments whose retention has ended. */
import type { Group, Segment } from '../format/events.js';
import { endOfExtent, type PageReference } from '../format/pages.js';
import { lastEndOf } from '../format/period.js';
import type { Archive } from '../reader/archive.js';
import { groupsOf, latestGroups } from '../reader/catalog.js';
import { isDeleted, storedTime } from '../state/state.js';
import { holdsOn } from './holds.js';
import { lengthOf, periodsOf, withRetention } from './periods.js';

export interface Due {
  group: Group;
  segment: Segment;
  /** For each hold that keeps it, how many of its entries that hold covers. */
  holds: Map<number, number>;
  /** From this place up to its group, every segment of its period is deleted, or due and not held. */
  clearFrom: number;
}

export interface Deadline {
  /** What counts as the time now. */
  now: number;
  /** Stands in for the archive's default retention. A tenant's own period stays as it is. */
  olderThan?: string | undefined;
}

/** The segments that were stored longer ago than their period and the minimum, one period after the other. */
export async function* dueSegments(archive: Archive, { now, olderThan }: Deadline): AsyncGenerator<Due> {
  const { state } = archive;
  const policy = withRetention(state.policy, olderThan);
  const hasEnded = (periods: Iterable<string>, place: number, stored: { storedAt: string }): boolean => {
    const lengths = [...periods].map((period) => lengthOf(policy, period));
    if (lengths.includes(null)) return false;
    return lastEndOf([policy.minimum, ...(lengths as string[])], storedTime(state, place, stored)) <= now;
  };
  const members = [
    ...archive.pages.flatMap(({ periods }) => periods),
    ...latestGroups(archive).flatMap(({ segments }) => segments),
  ];
  for (const period of new Set(members.map((member) => member.period))) {
    let clearFrom = 0;
    const mayHaveDue = (page: PageReference): boolean => {
      const oldest = page.periods.find((member) => member.period === period);
      if (!oldest || isDeleted(state, page, oldest)) return false;
      if (hasEnded([period], page.first, oldest)) return true;
      clearFrom = endOfExtent(page);
      return false;
    };
    for await (const group of groupsOf(archive, mayHaveDue)) {
      const segment = group.segments.find((it) => it.period === period);
      if (!segment || isDeleted(state, group, segment)) continue;
      const isDue =
        hasEnded([period], group.first, segment) &&
        hasEnded(await periodsOf(archive, group, segment), group.first, segment);
      const holds = isDue ? await holdsOn(archive, group, segment, state.holds) : undefined;
      if (holds) yield { group, segment, holds, clearFrom };
      if (!holds || holds.size > 0) clearFrom = endOfExtent(group);
    }
  }
}
