title: An approval skipped interceptors
id: a51fb104-12d2-4e4a-b1d3-ef3fe1399754
name: approval_skipped_interceptors
status: experimental
description: >-
  An approved action ran without the interceptors that are registered after the one that escalated.
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.resolved_by: approval
    record.fold_truncated: true
    record.verdict.decision: [allow, transform]
  condition: selection
level: medium
