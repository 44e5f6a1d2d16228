title: An enforced deny
id: 5b7a245d-223c-437c-b078-42a35c8b4152
name: deny
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.verdict.decision: deny
  waiting:
    record.verdict.reason: host_error:approval_unresolved
  # In SQL, "not waiting" alone would also leave out a deny that has no reason.
  no_reason:
    record.verdict.reason|exists: false
  condition: selection and (no_reason or not waiting)
---
title: A burst of denies in one session
id: d094f751-bebc-4c73-b999-6a223ff839af
status: experimental
description: >-
  An agent keeps trying what it may not do.
correlation:
  type: value_count
  rules: [deny]
  group-by: [record.session_id]
  timespan: 5m
  condition: { field: id, gte: 5 }
level: medium
