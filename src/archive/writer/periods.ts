/** How long an archive's policy keeps what. */
import { ConfigError } from '../../support/config.js';
import { headingReaderFor } from '../format/block-index.js';
import { DEFAULT_PERIOD, type Group, type Policy, type Segment } from '../format/events.js';
import { isShorter } from '../format/period.js';
import type { Archive } from '../reader/archive.js';
import { blocksOf, forEachEntry } from '../reader/blocks.js';

/** Throws `ConfigError`. */
export function checkPeriods({ minimum, retention, tenants }: Policy): void {
  for (const period of [retention ?? minimum, ...tenants.map(([, own]) => own)]) {
    if (isShorter(period, minimum))
      throw new ConfigError(`a retention of ${period} is under the archive's minimum of ${minimum}`);
  }
}

/** The policy with `--older-than` in place of its default retention. */
export const withRetention = (policy: Policy, olderThan: string | undefined): Policy => ({
  ...policy,
  retention: olderThan ?? policy.retention,
});

/** Every period that the policy names. */
export const allPeriods = ({ minimum, retention, tenants }: Policy): string[] => [
  minimum,
  retention ?? minimum,
  ...tenants.map(([, period]) => period),
];

/** How long the policy keeps a segment with this `period`. Null is for ever. */
export const lengthOf = (policy: Policy, period: string): string | null =>
  period === DEFAULT_PERIOD ? policy.retention : period;

/**
 * The periods that a segment must be kept for. Its own is enough unless the policy has changed since it was stored,
 * since some of its tenants may then have another.
 */
export async function periodsOf(archive: Archive, group: Group, segment: Segment): Promise<Set<string>> {
  const { policy, periodsFrom } = archive.state;
  const periods = new Set([segment.period]);
  const couldDiffer = policy.tenants.length > 0 || segment.period !== DEFAULT_PERIOD;
  if (group.first >= periodsFrom || !couldDiffer) return periods;
  const byTenant = new Map<string | undefined, string>(policy.tenants);
  for await (const block of blocksOf(archive, group, segment))
    forEachEntry(block, headingReaderFor, ({ facts }) => periods.add(byTenant.get(facts.tenant) ?? DEFAULT_PERIOD));
  return periods;
}
