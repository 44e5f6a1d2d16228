import type { Notice } from '../../record/notice.js';
import type { Outcome } from '../../record/outcome.js';
import { shadowVerdictsOf } from '../../record/shadow.js';
import type { Entry } from '../../record/types.js';

/** What neither standard has a field for. Its keys are fixed, so that no record can add a field to an index. */
export function detailsOf({ record, facts }: Entry, outcome: Outcome): object {
  const { verdict } = record;
  const shadows = shadowVerdictsOf(record);
  return {
    outcome,
    decision: verdict.decision,
    mode: record.mode,
    shadow: shadows.length > 0 ? shadows : undefined,
    session_id: record.session_id,
    resolved_by: record.resolved_by,
    fold_truncated: record.fold_truncated,
    transform_path: verdict.transform?.path,
    warnings: verdict.warnings?.map(({ reason }) => reason ?? ''),
    labels: verdict.result_labels,
    input_identity: record.input_identity ?? undefined,
    // Nearly always the same, and then left out.
    enforced_identity: (record.enforced_identity !== record.input_identity && record.enforced_identity) || undefined,
    facts,
  };
}

export function noticeDetails({ id: _, observed_at: __, ...details }: Notice): object {
  return details;
}
