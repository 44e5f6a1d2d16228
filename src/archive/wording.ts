/** The sentences that the commands and the report share. */
import type { Criteria } from '../query/filter.js';
import { type InSession, sessionOwnerOf } from '../record/sequence.js';
import type { Scope } from './format/events.js';
import type { Archive } from './reader/archive.js';
import { FINDING_KINDS } from './verify/findings.js';
import type { Tally, Verification } from './verify/verify.js';

const FINDINGS = {
  gaps: 'Gap before',
  conflicts: 'Two different records as',
  duplicates: 'Duplicate of',
} as const;

const FILTERS = [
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

export function scopeText(criteria: Criteria): string {
  return FILTERS.flatMap((name) => [criteria[name] ?? []].flat().map((value) => `${name} ${value}`)).join(', ');
}

export const holdText = (scope: Scope): string => scopeText(scope) || 'every entry';

export function sessionText(member: InSession): string {
  const owner = sessionOwnerOf(member);
  return `session ${member.record.session_id}${owner === undefined ? '' : ` of the tenant ${owner}`}`;
}

function linesOf({ count, first }: Tally, sentence: (text: string) => string): string[] {
  return [...first.map(sentence), ...(count > first.length ? [`And ${count - first.length} more.`] : [])];
}

/** What is worth knowing of a whole archive, and is no fault. */
function remarks({ state }: Archive, { unsigned, hidden, lapsedNotes, clockSetBack }: Verification): string[] {
  return [
    ...state.restores.map(
      ({ id, time, kept, published }) =>
        `Restore ${id}, of ${time}, kept ${kept.size} entries and ${kept.notes} notes, where ${published.size} and ${published.notes} were published.`,
    ),
    ...linesOf(clockSetBack, (text) => `Its clock was set back by ${text}.`),
    ...linesOf(
      hidden,
      (name) => `Hidden by a delete marker or a newer version, and read from the signed one: ${name}.`,
    ),
    ...(lapsedNotes > 0
      ? [`${lapsedNotes} notes were removed after their locks had ended, and were read from their pages.`]
      : []),
    ...linesOf(
      unsigned,
      (what) => `Not signed, so no part of it: ${what}. A change under way or interrupted leaves that.`,
    ),
  ];
}

/** The first line is the verdict. */
export function statusLines(archive: Archive, verification: Verification): string[] {
  const { faults, entries, segments, witnessed, findings } = verification;
  if (faults.count > 0) return ['FAILED: the archive is not what was signed.', ...linesOf(faults, (fault) => fault)];
  const { size, checkpoint, keys, state } = archive;
  return [
    `Verified: the archive is whole. Entries: ${entries - findings.duplicates.count}. Segments: ${segments}.`,
    `Signed at ${checkpoint.time} by ${keys.at(-1)?.label}.`,
    `Entries deleted with a receipt: ${size - entries}. Minimum retention: ${state.policy.minimum}. Holds: ${state.holds.length}.`,
    witnessed
      ? `It has only grown since each published checkpoint${state.restores.length > 0 ? ' that no restore has lost' : ''}. The latest, of ${witnessed.time}, covers ${witnessed.size} entries.`
      : 'No published checkpoints were given, so a rollback, or a rewrite by whoever has the key, would not show.',
    ...remarks(archive, verification),
    `In what it was sent: ${FINDING_KINDS.map((kind) => `${kind} ${findings[kind].count}`).join(', ')}.`,
    ...FINDING_KINDS.flatMap((kind) =>
      findings[kind].examples.map(
        (entry) => `${FINDINGS[kind]} sequence ${entry.record.sequence} of ${sessionText(entry)}`,
      ),
    ),
  ];
}
