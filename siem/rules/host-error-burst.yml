title: An enforced host error
id: 4a69009e-846e-45ca-89e8-01e9c39eabe0
name: host_error
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.verdict.reason|startswith: "host_error:"
  waiting:
    record.verdict.reason: host_error:approval_unresolved
  condition: selection and not waiting
---
title: A burst of host errors
id: 3be57336-cce8-44b7-b577-3cc9d41db1d6
status: experimental
description: >-
  Interceptors or approvers are failing, so actions are denied that no policy has judged.
correlation:
  type: value_count
  rules: [host_error]
  group-by: [record.mode]
  timespan: 5m
  condition: { field: id, gte: 5 }
level: high
