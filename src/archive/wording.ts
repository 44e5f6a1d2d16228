/** The sentences that the commands and the report share. */
import type { Criteria } from '../query/filter.js';
import { type InSession, sessionOwnerOf } from '../record/sequence.js';
import type { Archive } from './archive.js';
import type { Verification } from './verify.js';

const NAMED_FAULTS = 20;
const FINDINGS = {
  gaps: 'Gap before',
  conflicts: 'Two different records as',
  duplicates: 'Duplicate of',
} as const;

export function scopeText(criteria: Criteria): string {
  const names = [
    'id',
    'trace',
    'session',
    'identity',
    'decision',
    'outcome',
    'shadow',
    'fact',
    'since',
    'until',
  ] as const;
  return names.flatMap((name) => [criteria[name] ?? []].flat().map((value) => `${name} ${value}`)).join(', ');
}

function sessionText(member: InSession): string {
  const owner = sessionOwnerOf(member);
  return `session ${member.record.session_id}${owner === undefined ? '' : ` of the tenant ${owner}`}`;
}

/** The first line is the verdict. */
export function statusLines(archive: Archive, { faults, unsigned, witnessed, findings }: Verification): string[] {
  if (faults.length > 0) {
    const more = faults.length > NAMED_FAULTS ? [`And ${faults.length - NAMED_FAULTS} more.`] : [];
    return ['FAILED: the archive is not what was signed.', ...faults.slice(0, NAMED_FAULTS), ...more];
  }
  const { kept, size, head, keys, policy, holds } = archive;
  const entries = kept.reduce((sum, { count }) => sum + count, 0);
  const kinds = Object.keys(FINDINGS) as (keyof typeof FINDINGS)[];
  return [
    `Verified: the archive is whole. Entries: ${entries}. Segments: ${kept.length}.`,
    `Signed at ${head.time} by ${keys.at(-1)?.label}.`,
    `Entries deleted with a receipt: ${size - entries}. Minimum retention: ${policy.minimum}. Holds: ${holds.size}.`,
    witnessed
      ? `It has only grown since each published checkpoint. The latest, of ${witnessed.time}, covers ${witnessed.size} entries.`
      : 'No published checkpoints were given, so a rollback, or a rewrite by whoever has the key, would not show.',
    ...unsigned.map((what) => `Not signed, so no part of it: ${what}. A change under way or interrupted leaves that.`),
    `In what it was sent: ${kinds.map((kind) => `${kind} ${findings[kind].count}`).join(', ')}.`,
    ...kinds.flatMap((kind) =>
      findings[kind].examples.map(
        (entry) => `${FINDINGS[kind]} sequence ${entry.record.sequence} of ${sessionText(entry)}`,
      ),
    ),
  ];
}
