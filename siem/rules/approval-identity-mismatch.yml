title: An approval was for something else
id: b4bab64a-a1f8-4ea2-ae10-e88bf540c88a
name: approval_identity_mismatch
status: experimental
description: >-
  A resolver answered with the identity of another context, which may be a replayed approval.
logsource:
  product: verdictlog
detection:
  selection:
    record.mode: enforce
    record.verdict.reason: host_error:approval_identity_mismatch
  condition: selection
level: high
