title: A tool call is denied
id: 87581252-c383-4b5a-813d-e845194a23f0
name: tool_denied
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.interception_point: pre_tool_call
    facts.tool|exists: true
    record.verdict.decision: deny
  waiting:
    record.verdict.reason: host_error:approval_unresolved
  # In SQL, "not waiting" alone would also leave out a deny that has no reason.
  no_reason:
    record.verdict.reason|exists: false
  condition: selection and (no_reason or not waiting)
---
title: A tool call is allowed
id: c2d77ee8-2789-45c5-b0a2-247538440aab
name: tool_allowed
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.interception_point: pre_tool_call
    facts.tool|exists: true
    record.verdict.decision: [allow, transform]
  condition: selection
---
title: A denied tool is then allowed
id: 93c3234f-5288-4e1f-902e-fa0cf93ceca2
status: experimental
description: >-
  An agent may have reworded a call until it passed.
correlation:
  type: temporal_ordered
  rules: [tool_denied, tool_allowed]
  group-by: [record.session_id, facts.tool]
  timespan: 10m
level: medium
